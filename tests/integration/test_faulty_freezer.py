"""A session's freezer ends up as it should, whatever fails or crosses. tests/sabotage/faulty_host.c has the fault."""

import contextlib
import ctypes
import os
import signal

import pytest

from support import CGROUP_VERSION, is_alive, proc_status, wait_until

pytestmark = pytest.mark.cgroup
PTRACE_SEIZE = 0x4206
RETRIES = 6  # more than the core's own requests could bring about


@pytest.fixture
def daemon(faulty_daemon):
    faulty_daemon.env = {"FREEZER_FAULT": faulty_daemon.folder / "freezer-fault"}
    return faulty_daemon.start()


@pytest.fixture
def session(client):
    return client.open()


def start_sleeper(daemon, session):
    session.run("sleep 600 &").check()
    return wait_until(
        lambda: next((pid for pid in daemon.processes() if proc_status(pid).get("Name") == "sleep"), None),
        "the sleeper",
    )


def send(session, action):
    return session.client.send("session", session.client.action(action, session=session.id))


@contextlib.contextmanager
def failing_freezer(daemon):
    daemon.env["FREEZER_FAULT"].touch()
    try:
        yield
    finally:
        daemon.env["FREEZER_FAULT"].unlink()


def wait_retries(daemon, write):
    wait_until(lambda: daemon.log().count(f"{write} failed") >= RETRIES, f"the {write} to be tried again")


@contextlib.contextmanager
def unreaped(pid):
    """Once it is dead it stays until its tracer has waited for it, and so does the init of its namespace."""
    if ctypes.CDLL(None).ptrace(PTRACE_SEIZE, pid, None, None) < 0:
        pytest.skip("needs to trace a sandbox's process")
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def test_a_pause_is_not_answered_until_it_could_be_written(daemon, client, session):
    session.hold()
    with failing_freezer(daemon):
        pause = send(session, "pause")
        wait_retries(daemon, "freeze")
        client.call("hello")
        assert pause not in client.answers
    assert client.wait(pause)["state"] == "paused"
    assert daemon.is_frozen()


def test_a_pause_that_is_overtaken_by_a_resume_does_not_hold_up_the_next(daemon, client, session):
    session.hold()
    with failing_freezer(daemon):
        pause = send(session, "pause")
        daemon.wait_log("freeze failed")
        session.act("resume")
        assert client.wait(pause)["state"] == "running"
        again = send(session, "pause")
        wait_until(lambda: "freeze failed" in daemon.log().partition("thaw failed")[2], "the second freeze")
    assert client.wait(again)["state"] == "paused"
    assert daemon.is_frozen()


def test_a_resume_is_written_until_it_holds(daemon, session):
    held = session.hold()
    session.act("pause")
    with failing_freezer(daemon):
        session.act("resume")
        wait_retries(daemon, "thaw")
    held.write(eof=True)
    held.result().check()


@pytest.mark.skipif(CGROUP_VERSION != "v1", reason="only on cgroup v1 must a process be thawed to die")
def test_the_thaw_of_a_killed_session_is_written_until_it_holds(daemon, client, session):
    start_sleeper(daemon, session)
    session.act("pause")
    with failing_freezer(daemon):
        close = send(session, "close")
        wait_retries(daemon, "thaw")
    assert client.wait(close)["reason"] == "closed"


def test_a_session_that_is_dying_is_not_frozen(daemon, session):
    session.act("pause")
    session.act("resume")
    sleeper = start_sleeper(daemon, session)
    init = proc_status(sleeper)["PPid"]
    supervisor = int(proc_status(init)["PPid"])
    thaws = daemon.log().count("thaw written")
    with unreaped(sleeper):
        os.kill(supervisor, signal.SIGKILL)
        wait_until(lambda: not is_alive(sleeper), "the sleeper to die")
        wait_until(lambda: daemon.log().count("thaw written") > thaws, "the monitor to kill it too")
        session.act("pause")
        assert not daemon.is_frozen()
    daemon.wait_log("ended: lost")


def test_the_freezer_of_a_session_that_was_never_paused_is_left_alone(daemon, session):
    session.close()
    assert "thaw" not in daemon.log()


def test_a_command_after_a_resume_runs_though_the_monitor_has_yet_to_hear_of_it(daemon, client, session):
    """The monitor takes one message from each channel in turn, so a command can overtake its session's."""
    session.act("pause")
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        for ttl_ms in range(600_000, 600_020):
            session.act("extend", ttl_ms=ttl_ms)
        session.act("resume")
        command = session.start(["echo", "ran"])
        client.call("hello")
    finally:
        os.kill(daemon.pid, signal.SIGCONT)
    assert command.result().check() == "ran\n"
