"""The sabotage matrix in a session: at its opening, and in a command that comes after an intact one."""

import dataclasses
import os
import signal
import time

import pytest
from sabotage_rows import COMMAND_STEPS, ROWS, SEALED

from support import Refusal, is_alive, proc_status, wait_until
from support.cgroups import CGROUP_VERSION
from support.sabotage import STDIN, not_applied, only_in, unmeasured

pytestmark = pytest.mark.cgroup

TAP = "2:tap:command"
# Only a run can have a sealed workspace, or a used network namespace.
OPENED = [row for row in ROWS if row.name not in ("workspace-sealed", "network-reused")]
# A session's launcher relays no stream, and each command's relay is confined as the supervisor is.
PROBED = [row for row in OPENED if row.process != "launcher" and row.control != "parent_death"]
# The init's exec drops every variable. What a command does for itself has tests of its own, below.
INHERITED = [row for row in PROBED if row.control not in ("environment", "cgroup", "deadline", "descriptors")]


def for_each(name, rows):
    cases = [
        pytest.param(row, id=row.name, marks=[pytest.mark.long] * getattr(row, "is_stored", False)) for row in rows
    ]
    return pytest.mark.parametrize(name, cases)


def setting(row):
    """A supervisor that obeys needs orders, and the first command gives none."""
    return only_in(2, row.setting) if row.process == "supervisor" else row.setting


def open_for(rig, row):
    return rig.open(**{name: value for name, value in row.scope.items() if name != "limits"})


def second_command(rig, row):
    """Runs one harmless command to its end, and then submits the row's probe."""
    session = open_for(rig, row)
    rig.start("variable", "HOME", session=session.id).result().check()
    (rig.enclosure.workspace / "started").unlink(missing_ok=True)
    return session, rig.start(*row.probe, limits=row.scope.get("limits"), session=session.id)


def assert_opening_refused(rig, row):
    with pytest.raises(Refusal) as caught:
        open_for(rig, row)
    refusal = caught.value
    assert (refusal.reason, refusal.data.get("control")) == ("ENFORCEMENT_UNAVAILABLE", row.control), refusal.message
    assert rig.client.act("list")["sessions"] == []
    rig.assert_nothing_ran()
    return refusal.message


def assert_command_refused(rig, run, control, session=None):
    """Given the session, it also sees that the next command runs."""
    refusal = run.refusal()
    assert (refusal.reason, refusal.data.get("control")) == ("ENFORCEMENT_UNAVAILABLE", control), refusal.message
    assert rig.enclosure.touched() == set()
    if session:
        assert rig.answer(rig.start("variable", "HOME", session=session.id)) == "reached"
    released = rig.released()
    assert (released["command_task"], released["command_stdin"]) == (b"", b"")
    return refusal.message


def test_no_session_has_a_sealed_workspace(make_rig):
    with pytest.raises(Refusal, match="only a run"):
        make_rig().open(**SEALED)


@for_each("row", OPENED)
def test_not_applied_the_opening_is_refused(make_rig, row):
    assert_opening_refused(make_rig([*row.setting, *not_applied(row.step)], grant=row.grant), row)


@for_each("row", [row for row in ROWS if row.daemon_finds])
def test_the_daemons_own_check_is_enough_to_refuse_the_opening(make_rig, row):
    rig = make_rig([*row.setting, *row.disabled, *unmeasured()], grant=row.grant)
    assert row.daemon_finds in assert_opening_refused(rig, row)


@for_each("row", PROBED)
def test_intact_the_probe_is_denied_in_a_later_command(make_rig, row):
    rig = make_rig(setting(row), grant=row.grant)
    assert row.finish(rig, second_command(rig, row)[1]) in row.denial.split("|")
    assert rig.enclosure.touched() <= {"workspace/started"}


@for_each("row", INHERITED)
def test_a_later_command_finds_what_the_opening_let_through(make_rig, row):
    blind = [*unmeasured(but=row.control), *only_in(0, unmeasured()), *only_in(1, unmeasured())]
    rig = make_rig(
        [*setting(row), *row.disabled, *not_applied(*row.overlaps), *blind, TAP], trusting=True, grant=row.grant
    )
    assert_command_refused(rig, second_command(rig, row)[1], row.control)


def test_the_tap_sees_the_task_of_a_command_that_is_released(make_rig):
    rig = make_rig([TAP])
    row = dataclasses.replace(ROWS[0], scope={"limits": {"wall_ms": 300}})
    assert second_command(rig, row)[1].result()["outcome"] == "wall_timeout"
    released = rig.released()
    assert b"/usr/local/probe\0" in released["command_task"]
    assert released["command_stdin"] == STDIN


@for_each("step", COMMAND_STEPS)
def test_left_out_for_one_command_that_command_is_refused(make_rig, step):
    rig = make_rig([*only_in(2, [step.fault]), TAP])
    session, run = second_command(rig, ROWS[0])
    assert_command_refused(rig, run, step.control, session)


@for_each("step", [step for step in COMMAND_STEPS if step.own_finds])
def test_a_commands_own_measurement_is_enough_to_refuse(make_rig, step):
    rig = make_rig([*only_in(2, [step.fault, *unmeasured(but=step.control)]), TAP], trusting=True)
    assert step.own_finds in assert_command_refused(rig, second_command(rig, ROWS[0])[1], step.control)


@for_each("step", [step for step in COMMAND_STEPS if step.daemon_finds])
def test_the_daemons_own_check_is_enough_to_refuse_a_command(make_rig, step):
    rig = make_rig([*only_in(2, [step.fault, *unmeasured()]), TAP])
    assert step.daemon_finds in assert_command_refused(rig, second_command(rig, ROWS[0])[1], step.control)


@pytest.mark.skipif(CGROUP_VERSION != "v1", reason="only on cgroup v1 is the freezer a hierarchy of its own")
def test_a_command_that_a_pause_would_miss_is_refused(make_rig):
    rig = make_rig([*only_in(2, ["break:freezer"]), TAP])
    session, run = second_command(rig, ROWS[0])
    assert "not in its session's cgroup" in assert_command_refused(rig, run, "cgroup", session)


@pytest.mark.skipif(CGROUP_VERSION != "v1", reason="only on cgroup v1 does a command join its cgroups one by one")
def test_a_command_that_is_frozen_while_it_joins_its_cgroups_is_killed(make_rig):
    rig = make_rig(only_in(1, ["stall:watch", "stall:in_freezer"]), settings={"ready_timeout_ms": 60_000})
    session = rig.open()
    run = rig.start(session=session.id)

    def stalled():
        return [pid for pid in rig.daemon.processes() if proc_status(pid).get("Name") == "stalled"]

    wait_until(lambda: len(stalled()) == 2, "the command's supervisor and its workload to stall")
    supervisor, workload = sorted(stalled(), key=lambda pid: len(proc_status(pid)["NSpid"].split()))
    session.act("pause")
    assert run.refusal().reason == "SESSION_PAUSED"
    os.kill(supervisor, signal.SIGUSR1)
    wait_until(lambda: not is_alive(workload), "the frozen workload to die")


def test_a_command_that_is_killed_before_the_monitor_has_seen_it_is_refused_as_disturbed(make_rig):
    rig = make_rig(only_in(1, ["stall:watch"]), settings={"ready_timeout_ms": 60_000})
    session = rig.open()
    before = set(rig.daemon.processes())
    run = rig.start(session=session.id)

    def with_status(wanted):
        return [pid for pid in set(rig.daemon.processes()) - before if wanted(proc_status(pid))]

    (supervisor,) = wait_until(lambda: with_status(lambda status: status.get("Name") == "stalled"), "the supervisor")
    depth = len(proc_status(supervisor)["NSpid"].split())
    (workload,) = wait_until(lambda: with_status(lambda status: len(status.get("NSpid", "").split()) > depth), "it")
    os.kill(rig.daemon.pid, signal.SIGSTOP)
    try:
        os.kill(supervisor, signal.SIGUSR1)
        time.sleep(0.5)  # for its READY; an earlier kill must give the same answer
        os.kill(workload, signal.SIGKILL)
        wait_until(lambda: not is_alive(workload), "the workload to die")
    finally:
        os.kill(rig.daemon.pid, signal.SIGCONT)
    assert run.refusal().reason == "SESSION_DISTURBED"


@for_each("row", [row for row in ROWS if row.name in ("cgroup", "rlimits", "deadline")])
def test_unchecked_one_commands_probe_passes_its_limit(make_rig, row):
    rig = make_rig(only_in(2, [*row.disabled, *unmeasured()]), trusting=True)
    assert row.finish(rig, second_command(rig, row)[1]) == "reached"
    assert row.canary in rig.enclosure.touched()
