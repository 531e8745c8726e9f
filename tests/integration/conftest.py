"""Fixtures for the tests that mount host folders."""

import pytest

from support import give_folder
from support.trees import write_tree


@pytest.fixture
def granted(folder, ordinary_uid):
    """An ordinary user's folder that holds `job/`, with a few files. `outside/`, beside it, holds a canary."""
    write_tree(folder / "outside", {"canary": "outside"})
    write_tree(folder / "granted/job", {"input": "original\n", "doomed": "x\n", "sub/nested": "deep\n"})
    give_folder(folder, ordinary_uid)
    return folder / "granted"


@pytest.fixture
def job(granted):
    return granted / "job"


@pytest.fixture
def writer(make_daemon, daemon_uid, granted):
    """A client that may write `granted`: of a root daemon, then of its owner's."""
    return make_daemon(uid=daemon_uid, grant={"write": [granted]}).connect()
