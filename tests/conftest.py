"""Fixtures and markers for every Python test. The markers are described in pytest.ini."""

import contextlib
import os
import signal

import pytest

pytest.register_assert_rewrite("support")

import support  # noqa: E402 (only modules imported after the line above explain their failed assertions)
from support.host import is_installed  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the long tests, and the long versions of others")
    parser.addoption("--daemon-only", action="store_true", help="run only the tests worth repeating on another daemon")


def pytest_configure():
    os.umask(0o022)  # daemons and sandboxes under other uids read what the tests write
    # nohup and a shell's & leave these ignored. Unlike that, a handler is not passed on to the programs under test.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if item.get_closest_marker("long") and not config.getoption("long"):
            return False
        faces_daemon = item.get_closest_marker("daemon") and not item.get_closest_marker("release_only")
        return faces_daemon or not config.getoption("daemon_only")

    for item in items:
        if "make_daemon" in item.fixturenames:
            item.add_marker("daemon")
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and not support.IS_ROOT:
        pytest.skip("needs root")
    if item.get_closest_marker("cgroup") and support.CGROUP_VERSION is None:
        pytest.skip("needs a cgroup to delegate: root on cgroup v1, or systemd on v2")
    for marker in item.iter_markers("needs"):
        if missing := [program for program in marker.args if not is_installed(program)]:
            pytest.skip(f"needs {', '.join(missing)}")


@pytest.fixture
def long(request):
    """Whether --long was given, for tests that have a short and a long version."""
    return request.config.getoption("long")


@pytest.fixture
def folder():
    """An empty folder with a short path, which every user can enter."""
    path = support.make_folder()
    yield path
    support.remove_folder(path)


@pytest.fixture
def make_daemon():
    """Takes the options of support.Daemon, and `start=False`. Each daemon is stopped and checked after the test."""
    with contextlib.ExitStack() as cleanup:

        def make(start=True, **options):
            daemon = support.Daemon(**options)
            cleanup.callback(daemon.close)
            cleanup.callback(lambda: print(f"sallyportd's log:\n{daemon.log()[-4000:]}"))  # shown on failure
            return daemon.start() if start else daemon

        yield make


@pytest.fixture
def daemon(make_daemon):
    """A running daemon with default settings and one key without a grant."""
    return make_daemon()


@pytest.fixture
def client(daemon):
    return daemon.connect()


@pytest.fixture
def cli():
    """Runs `sallyport` with no daemon or key to find. `daemon.cli` runs it against that daemon."""
    return support.run_cli


@pytest.fixture
def ordinary_uid():
    """The `uid` option that gives a daemon without root: None when we are such a user ourselves."""
    return support.ORDINARY_UID if support.IS_ROOT else None


@pytest.fixture(params=[pytest.param("root", marks=pytest.mark.root), "user"])
def daemon_uid(request, ordinary_uid):
    """Runs a test twice: with the `uid` option for a root daemon, and for an ordinary user's."""
    return None if request.param == "root" else ordinary_uid


@pytest.fixture
def probe():
    """Compiles C source (text or a Path) and gives an entry for `files`: run(["./p"], files={"p": probe(SOURCE)})."""

    def entry(source, *flags):
        return {"data": support.b64(support.compile_probe(source, *flags).read_bytes()), "executable": True}

    return entry
