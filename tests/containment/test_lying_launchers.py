"""The shipped daemon takes a launcher's word for nothing."""

import os
import signal

import pytest

from support import is_alive, patience, proc_status, stop_process
from support.processes import set_soft_limit
from support.sabotage import not_applied, table, unmeasured

pytestmark = pytest.mark.daemon

LIES = {
    "grandchild": ("namespaces", "the supervisor is not the launcher's child"),
    "supervisor_as_workload": ("namespaces", "the workload is not the supervisor's child"),
    "no_pidfds": ("launcher", "did not name its processes exactly once"),
    "parked_twice": ("launcher", "did not name its processes exactly once"),
    "never_parked": ("launcher", "out of turn"),
    "early_verdict": ("launcher", "out of turn"),
    "garbage": ("launcher", "malformed report"),
    "truncated": ("launcher", "malformed report"),
    "oversized": ("launcher", "malformed report"),
    "exit": ("launcher", "died before it was ready"),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_false_report_is_refused(make_rig, lie):
    rig = make_rig([f"lie:{lie}"])
    cause, finding = LIES[lie]
    assert finding in rig.assert_refused(rig.start(), cause)


def test_ready_with_any_one_control_missing_is_refused(make_rig):
    rig = make_rig()
    for control in table("control"):
        rig.set_faults([f"omit:{control}"])
        refusal = rig.start().refusal()
        assert (refusal.reason, refusal.data["control"]) == ("ENFORCEMENT_UNAVAILABLE", control)
        assert "READY gives no measurement" in refusal.message
    rig.assert_nothing_ran()


def test_a_supervisor_that_is_pid_2_of_its_namespace_is_refused(make_rig):
    rig = make_rig(["lie:second_pid", *not_applied("namespaces"), *unmeasured()])
    assert "the supervisor is not pid 1" in rig.assert_refused(rig.start(), "namespaces")


@pytest.mark.parametrize("point", ["host", "before_ready"])
def test_silence_is_refused(make_rig, point):
    rig = make_rig([f"stall:{point}"], settings={"ready_timeout_ms": int(patience(0.3) * 1000)})
    assert "no READY within" in rig.assert_refused(rig.start(), "deadline")


def test_ready_twice_is_refused(make_rig):
    rig = make_rig(["lie:ready_twice", "stall:before_ready"])
    run = rig.start()
    supervisor = rig.process_named("stalled")
    try:
        stop_process(rig.daemon.pid)  # so that both are there when it reads the first
        os.kill(supervisor, signal.SIGUSR1)
        rig.process_named("said-twice")
    finally:
        rig.daemon.signal(signal.SIGCONT)
    assert "did not wait in silence" in rig.assert_refused(run, "launcher")


def test_a_second_ready_after_release_ends_the_run_as_lost(make_rig):
    rig = make_rig(["lie:ready_twice", "stall:after_ready"])
    run = rig.start("await", "go")
    probe = rig.process_named("probe")
    os.kill(rig.process_named("stalled"), signal.SIGUSR1)
    assert rig.answer(run) == "lost"
    assert not is_alive(probe)


@pytest.mark.parametrize(("off", "waiting"), [((), 1), (("seccomp",), 0)], ids=["intact", "without_seccomp"])
def test_a_sandbox_that_fails_the_check_when_it_parks_is_not_kept(make_rig, off, waiting):
    rig = make_rig(settings={"warm_sandboxes": 1})
    rig.build_ahead([*not_applied(*off), *unmeasured()])
    assert rig.daemon.status()["pool"]["waiting"] == waiting


@pytest.mark.cgroup
def test_the_check_of_a_waiting_sandbox_is_made_again_at_release(make_rig):
    rig = make_rig(settings={"warm_sandboxes": 1})
    rig.build_ahead(unmeasured())
    (workload,) = (pid for pid in rig.daemon.processes() if proc_status(pid).get("NSpid", "").split()[2:] == ["2"])
    rig.daemon.cgroup.move_beside(workload, rig.daemon.pid)
    result = rig.start("variable", "HOME").result()
    assert (result["outcome"], result["built_ahead"]) == ("exited", False)


def test_a_failed_audit_write_is_not_taken_for_a_stale_sandbox(make_rig):
    rig = make_rig(settings={"warm_sandboxes": 1})
    rig.build_ahead([])
    rig.set_faults(["stall:host"])  # a second sandbox would never be ready, and the refusal would say so
    limit = set_soft_limit(rig.daemon.core, "fsize", 1)
    assert rig.start().refusal().reason == "AUDIT_UNAVAILABLE"
    set_soft_limit(rig.daemon.core, "fsize", limit)
    rig.assert_nothing_ran()
