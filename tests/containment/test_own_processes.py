"""Launcher and supervisor are confined too, and that takes nothing from a workload."""

import os

import pytest

from support import compile_probe, give_folder, proc_status, unb64, wait_until
from support.processes import open_descriptors
from support.sabotage import table

TRACE_ME = r"""
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static void trace_me(const char *who)
{
    dprintf(1, "%s %s\n", who, ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 ? "ok" : errno == EPERM ? "EPERM" : "failed");
}

int main(void)
{
    int status, done[2];

    if (fork() == 0) {
        trace_me("child");
        trace_me("again");
        execl("/bin/true", "true", NULL);
    }
    pid_t child = wait(&status);
    dprintf(1, "child %s\n", WIFSTOPPED(status) && ptrace(PTRACE_DETACH, child, 0, 0) == 0 ? "traced" : "untraced");

    if (pipe(done) < 0)
        return 1;
    if (fork() == 0) {
        if (fork() != 0)
            _exit(0);
        while (getppid() != 1)
            usleep(1000);
        trace_me("orphan");
        execl("/bin/echo", "echo", "orphan went on", NULL);
    }
    close(done[1]);
    if (read(done[0], &status, 1) != 0)
        return 1;

    trace_me("first");
    execl("/bin/echo", "echo", "first went on", NULL);
}
"""

# As a container's manager does: runs a command under a filter whose listener stays open in the parent.
HOLD_LISTENER = r"""
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog program = { 1, &allow };
    int status;

    if (count < 2 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program) < 0)
        return 1;
    if (fork() == 0)
        return execvp(arguments[1], arguments + 1);
    return wait(&status) < 0 || status != 0;
}
"""


@pytest.fixture(params=["no_folder", "workspace"])
def scope(request, folder, ordinary_uid):
    give_folder(folder, ordinary_uid)
    return {"workspace": {"path": folder, "mode": "rw"}} if request.param == "workspace" else {}


def ids_of(pid):
    status = proc_status(pid)
    return {int(number) for field in ("Uid", "Gid", "Groups") for number in status[field].split()}


def assert_confined(pid):
    status = proc_status(pid)
    assert status["NoNewPrivs"] == "1"
    assert int(status["Seccomp_filters"]) == int(proc_status(os.getpid())["Seccomp_filters"]) + 1


@pytest.mark.root
def test_no_process_of_a_parked_sandbox_is_root(make_daemon, folder, scope):
    daemon = make_daemon(settings={"warm_sandboxes": 1}, grant={"write": [folder]})
    daemon.connect().run(["true"], **scope).check()
    wait_until(lambda: daemon.status()["pool"]["waiting"] == 1, "a sandbox to park")

    def parked():
        found = [pid for pid in daemon.processes() if proc_status(pid).get("Name") == "sallyport-launc"]
        return found if len(found) == 3 else None

    launcher, supervisor, workload = wait_until(parked, "the first sandbox to go")
    (own_id,) = ids_of(workload)
    assert own_id != 0
    for pid in (launcher, supervisor):
        assert ids_of(pid) == {own_id}
        assert_confined(pid)
    search_only = 1 << 2  # CAP_DAC_READ_SEARCH
    assert int(proc_status(launcher)["CapPrm"], 16) == (search_only if scope else 0)


def test_no_process_of_a_running_sandbox_is_root(make_daemon, daemon_uid, folder, scope):
    daemon = make_daemon(uid=daemon_uid, grant={"write": [folder]})
    daemon.connect().start(["sleep", "60"], **scope)
    sandbox = daemon.sandbox_of("sleep")
    assert 0 not in ids_of(sandbox.workload)
    for pid in (sandbox.launcher, sandbox.supervisor):
        assert ids_of(pid) == ids_of(sandbox.workload)
        assert int(proc_status(pid)["CapPrm"], 16) == 0
        assert_confined(pid)


@pytest.mark.root
def test_the_launcher_keeps_no_file_of_the_host_open(make_daemon, folder, scope):
    daemon = make_daemon(grant={"write": [folder]})
    daemon.connect().start(["sleep", "60"], **scope)
    held = open_descriptors(daemon.sandbox_of("sleep").launcher).values()
    assert held
    assert [target for target in held if target.startswith("/")] == []


def test_the_result_holds_their_measurements(make_daemon, daemon_uid, folder, scope):
    controls = make_daemon(uid=daemon_uid, grant={"write": [folder]}).connect().run(["true"], **scope)["controls"]
    assert controls["identity"]["launcher_uid"] == controls["identity"]["host_uid"]
    assert controls["identity"]["launcher_dumpable"] is False
    expected = {"capabilities": 0, "no_new_privs": True, "parent_death": "SIGKILL"}
    for control, value in (expected | {"landlock": "EACCES", "seccomp": "ENOSYS"}).items():
        assert (controls[control]["launcher"], controls[control]["supervisor"]) == (value, value)


@pytest.mark.root
def test_a_folder_that_only_root_can_reach_is_still_confirmed(make_daemon, folder, ordinary_uid):
    inner = folder / "inner"
    inner.mkdir()
    give_folder(inner, ordinary_uid)
    folder.chmod(0o700)
    client = make_daemon(grant={"write": [inner]}).connect()
    client.run(["touch", "made"], workspace={"path": inner, "mode": "rw"}).check()
    assert (inner / "made").exists()


def test_the_supervisor_can_still_walk_a_large_tree(client):
    """Enough names for libc to map memory and to ask how much there is."""
    script = "seq 30000 | xargs touch; echo found > wanted"
    result = client.run(["sh", "-c", script], collect=["wanted"])
    assert unb64(result["files"]["wanted"]["data"]) == b"found\n"


@pytest.mark.needs("cc")
def test_traceme_succeeds_whoever_the_parent_is(make_daemon, probe):
    client = make_daemon(grant={"syscalls": ["debug"]}).connect()
    result = client.run(["./trace"], files={"trace": probe(TRACE_ME)}, syscalls="debug")
    assert result.check().splitlines() == [
        *("child ok", "again EPERM", "child traced"),
        *("orphan ok", "orphan went on", "first ok", "first went on"),
    ]
    assert result["denied"] == []


@pytest.mark.needs("cc")
def test_without_a_listener_a_debugger_still_traces_its_child(make_daemon, probe):
    # On cgroup v2 the daemon would have to be alone in its cgroup.
    daemon = make_daemon(grant={"syscalls": ["debug"]}, prefix=[compile_probe(HOLD_LISTENER)], no_cgroup=True)
    result = daemon.connect().run(["./trace"], files={"trace": probe(TRACE_ME)}, syscalls="debug")
    assert result.check().splitlines() == [
        *("child ok", "again EPERM", "child traced"),
        *("orphan EPERM", "orphan went on", "first EPERM", "first went on"),
    ]


def test_a_message_out_of_turn_is_blamed_on_no_control(make_rig):
    rig = make_rig(["lie:workload_out_of_turn"])
    refusal = rig.start(workspace=None).refusal()
    assert refusal.reason == "ENFORCEMENT_UNAVAILABLE"
    assert refusal.data.get("control") not in table("control")
    assert "waiting for the sandbox to be built: Protocol error" in refusal.message
    rig.assert_nothing_ran()
