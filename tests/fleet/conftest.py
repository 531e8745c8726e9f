import contextlib

import pytest
from fleets import NATS_SERVER, Fleet
from network import Nats, Wire


@pytest.fixture
def fleet():
    if not NATS_SERVER:
        pytest.skip("needs nats-server")
    with Fleet() as made:
        yield made
        for program in made.programs:
            print(f"{program.log_path.name}:\n{program.log()[-1500:]}")  # shown on failure


@pytest.fixture
def gateway(fleet):
    """Of two hosts with one place each."""
    return fleet.start(max_running=1)


@pytest.fixture
def client(gateway):
    return gateway.connect()


@pytest.fixture
def nats(fleet):
    """Connects to the first server."""
    return lambda: fleet.cleanup.enter_context(contextlib.closing(Nats(fleet.servers[0])))


@pytest.fixture
def wire(fleet):
    return fleet.cleanup.enter_context(contextlib.closing(Wire(fleet.add_server())))
