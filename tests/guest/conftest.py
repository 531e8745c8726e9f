"""These tests add users and change the machine's services, so they run only in a guest made by tests/guest/run."""

from pathlib import Path

import pytest
from machine import Service, add_user


def pytest_runtest_setup():
    if "systemd.unit=guest.service" not in Path("/proc/cmdline").read_text().split():
        pytest.skip("runs only in a guest; see tests/guest/run --help")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name != "test_pool.py")  # see its comment


def fresh(service):
    service.reset()
    yield service
    print(service.journal())  # shown on failure


@pytest.fixture
def system():
    """The system's service as the package leaves it: no key, the socket listening, the daemon not yet started."""
    yield from fresh(Service())


@pytest.fixture(params=["system", "user"])
def service(request):
    """The same, and then an ordinary user's."""
    yield from fresh(Service(add_user("alice") if request.param == "user" else None))
