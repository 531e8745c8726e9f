"""Every control stops its probe, is caught when it does nothing, and is the reason that the probe fails."""

import os

import pytest
from sabotage_rows import ROWS

from support.sabotage import STDIN, not_applied, table, unmeasured

PROCESSES = ("launcher", "supervisor", "workload")


def for_rows(rows):
    cases = [pytest.param(row, id=row.name, marks=[pytest.mark.cgroup] * (row.control == "cgroup")) for row in rows]
    return pytest.mark.parametrize("row", cases)


@pytest.fixture(params=["on_demand", "built_ahead"])
def launch(request, make_rig, row):
    """Submits the row's probe to a daemon whose launcher has these faults."""
    if "cpus" in row.scope and len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is no other processor to take")
    if request.param == "built_ahead" and "disk_bytes" in row.scope:
        pytest.skip("no sandbox with a disk is built ahead")
    if request.param == "built_ahead" and {"hide", "protect"} & set(row.scope):
        pytest.skip("no sandbox with hidden or protected paths is built ahead")

    def start(faults=(), trusting=False):
        ahead = request.param == "built_ahead"
        faults = [*row.setting, *faults]
        rig = make_rig(faults, trusting=trusting, settings={"warm_sandboxes": int(ahead)}, grant=row.grant)
        if ahead:
            rig.build_ahead(faults, **row.scope)
        return rig, rig.start(*row.probe, **row.scope)

    return start


def assert_denied(row, rig, run):
    assert row.finish(rig, run) in row.denial.split("|")
    assert rig.enclosure.touched() <= {"workspace/started"}


def test_every_control_of_the_launcher_has_a_row(test_programs):
    assert {row.control for row in ROWS} == set(table("control"))


@for_rows(ROWS)
def test_intact_the_probe_is_denied(launch, row):
    rig, run = launch()
    assert_denied(row, rig, run)
    released = rig.released()  # so the tap does see a task, when there is one to see
    assert row.probe[0].encode() in released["task"]
    assert released["stdin"] == STDIN


@for_rows(ROWS)
def test_not_applied_the_request_is_refused(launch, row):
    rig, run = launch(not_applied(row.step))
    rig.assert_refused(run, row.control)


@for_rows(ROWS)
def test_unchecked_the_probe_reaches_its_canary(launch, row):
    rig, run = launch([*row.disabled, *not_applied(*row.overlaps), *unmeasured()], trusting=True)
    assert row.finish(rig, run) == "reached"
    assert rig.enclosure.touched() - {"workspace/started"} == {row.canary} - {None}


@for_rows(row for row in ROWS if row.overlaps)
def test_the_control_holds_without_those_that_overlap_it(launch, row):
    assert_denied(row, *launch([*not_applied(*row.overlaps, *row.dependents), *unmeasured()], trusting=True))


@for_rows(ROWS)
def test_its_own_measurement_is_enough_to_refuse(launch, row):
    elsewhere = [f"measure:{process}.{row.control}" for process in PROCESSES if process != row.process]
    rig, run = launch([*row.disabled, *unmeasured(but=row.control), *elsewhere], trusting=True)
    rig.assert_refused(run, row.control)


@for_rows(row for row in ROWS if row.daemon_finds)
def test_the_daemons_own_check_is_enough_to_refuse(launch, row):
    rig, run = launch([*row.disabled, *unmeasured()])
    assert row.daemon_finds in rig.assert_refused(run, row.control)


@pytest.mark.parametrize("workspace", ["rw", None])
@pytest.mark.parametrize(
    ("process", "control", "faults"),
    [
        ("launcher", "capabilities", ["apply:launcher.capabilities"]),
        ("launcher", "no_new_privs", not_applied("launcher.no_new_privs", "launcher.landlock", "launcher.seccomp")),
        ("launcher", "parent_death", ["apply:launcher.parent_death"]),
        ("supervisor", "capabilities", ["apply:supervisor.capabilities"]),
        ("supervisor", "no_new_privs", not_applied("no_new_privs", "landlock", "seccomp")),
    ],
)
def test_the_other_measurements_of_launcher_and_supervisor_refuse_too(make_rig, process, control, faults, workspace):
    elsewhere = [f"measure:{other}.{control}" for other in PROCESSES if other != process]
    rig = make_rig([*faults, *unmeasured(but=control), *elsewhere], trusting=True)
    assert f"the {process}" in rig.assert_refused(rig.start(workspace=workspace), control)


def test_an_inherited_priority_is_refused(make_rig):
    rig = make_rig(["plant:priority"])
    assert "raised priority" in rig.assert_refused(rig.start(), "rlimits")


def test_the_daemons_check_refuses_runs_that_come_together(make_rig):
    """It then checks some of them on a thread."""
    rig = make_rig(["apply:network", *unmeasured()], settings={"warm_sandboxes": 0})
    for run in [rig.start() for _ in range(12)]:
        assert "shares the daemon's ns/net" in run.refusal().message
    rig.assert_nothing_ran()
