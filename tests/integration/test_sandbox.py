"""What a program finds inside a default sandbox, under a root daemon and an ordinary user's."""

import os
import socket
from pathlib import Path

import pytest

from support import CGROUP_VERSION, MIB, proc_status

CONTROLS = {
    *("parent_death", "namespaces", "network", "root", "rlimits", "identity", "capabilities", "no_new_privs"),
    *("landlock", "seccomp", "environment", "descriptors", "deadline"),
}


@pytest.fixture
def daemon(make_daemon, daemon_uid):
    return make_daemon(uid=daemon_uid, env={"DAEMON_SECRET": "canary"})


def test_the_result_reports_every_control_with_its_measurements(daemon, client):
    result = client.run(["true"])
    measured = {name for name, values in result["controls"].items() if values}
    assert measured >= (CONTROLS if daemon.no_cgroup else CONTROLS | {"cgroup"})
    assert result["cgroup"] == client.hello["cgroup"] == (CGROUP_VERSION or "none")


def test_identity_and_places(client):
    output = client.run("id -u; id -g; id -un; uname -n; pwd; echo $HOME $LANG $$").check()
    assert output.split() == ["1000", "1000", "sandbox", "sandbox", "/work", "/home/sandbox", "C.UTF-8", "2"]


def test_the_workload_as_the_host_sees_it(daemon, client):
    run = client.hold()
    run.write("echoed")
    run.wait_output(b"echoed")  # until then cat may have a library or a locale open
    workload = daemon.sandbox_of("cat").workload
    status = proc_status(workload)
    assert {int(status[name], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert int(status["SigBlk"], 16) == int(status["SigIgn"], 16) == 0
    assert "0" not in status["Uid"].split() + status["Gid"].split() + status["Groups"].split()
    assert sorted(os.listdir(f"/proc/{workload}/fd")) == ["0", "1", "2"]
    for kind in ("user", "pid", "ipc", "uts", "mnt", "cgroup", "net"):
        assert os.readlink(f"/proc/{workload}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")


def test_the_environment_is_a_fixed_base_and_the_signed_variables(client):
    output = client.run(["env"], env={"GREETING": "a b=c", "LANG": "C"}).check()
    assert "canary" not in output
    assert {"GREETING=a b=c", "LANG=C", "HOME=/home/sandbox"} <= set(output.splitlines())
    assert output.count("LANG=") == 1


def test_arguments_reach_the_program_with_no_shell_between(client):
    arguments = ["", "a b", "$HOME", "*", "'\"\\", "é"]
    assert client.run(["printf", "%s\\n", *arguments]).check().splitlines() == arguments


def test_the_host_is_out_of_sight_and_the_system_read_only(daemon, client, folder):
    (folder / "canary").write_text("x")
    for path in (folder / "canary", daemon.socket, daemon.config_dir):
        assert client.run(["test", "-e", path])["exit_code"] == 1
    mounts = [line.split() for line in client.run(["cat", "/proc/mounts"]).check().splitlines()]
    assert {fields[3].split(",")[0] for fields in mounts if fields[1] in ("/", "/usr")} == {"ro"}
    assert client.run("echo /proc/[0-9]*").check() in ("/proc/1 /proc/2\n", "/proc/2\n")


def test_the_hosts_loopback_is_out_of_reach(client):
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = client.run(["bash", "-c", f"exec 3<> /dev/tcp/127.0.0.1/{server.getsockname()[1]}"])
    assert result["exit_code"] == 1
    assert b"Connection refused" in result.stderr


def test_resource_limits_are_those_asked_for(client):
    limits = {"open_files": 77, "stack_bytes": 2 * MIB, "file_bytes": MIB, "address_space_bytes": 300 * MIB}
    script = "for flag in n s f v c; do ulimit -H$flag; done"
    output = client.run(["bash", "-c", script], limits=limits).check()
    assert output.split() == ["77", "2048", "1024", "307200", "0"]


@pytest.mark.root
def test_live_sandboxes_of_a_root_daemon_have_distinct_ids_from_its_range(make_daemon):
    first = 1_900_000_000
    daemon = make_daemon(settings={"uid_range": {"first": first, "count": 100}})
    client = daemon.connect()
    client.hold()
    client.start(["sleep", "999"])
    one, two = (proc_status(daemon.sandbox_of(program).workload) for program in ("cat", "sleep"))
    for field in ("Uid", "Gid"):
        ids = {int(status[field].split()[0]) for status in (one, two)}
        assert len(ids) == 2
        assert ids <= set(range(first, first + 100))


def test_the_supervisor_shows_no_other_network(client):
    tables = client.run("cut -d: -sf1 /proc/1/net/dev; cat /proc/1/net/unix").check()
    assert tables.split()[0] == "lo"
    assert "sallyport/uid" not in tables
    assert client.socket.getpeername() not in tables


@pytest.mark.root
def test_the_daemons_raised_priority_is_not_inherited(make_daemon):
    assert make_daemon(prefix=["nice", "-n", "-25"]).connect().run(["nice"]).check() == "0\n"


def test_the_processors_are_described(client):
    path = "/sys/devices/system/cpu/possible"
    assert client.run(["cat", path]).check() == Path(path).read_text()


@pytest.mark.skipif(not Path("/proc/keys").exists(), reason="needs a kernel with keyrings")
def test_the_kernel_keys_of_the_daemons_user_are_not_listed(make_daemon, ordinary_uid):
    assert (
        make_daemon(uid=ordinary_uid).connect().run(["stat", "-c%F", "/proc/keys"]).check()
        == "character special file\n"
    )


@pytest.mark.root
def test_the_next_run_waits_for_an_id_that_the_last_is_giving_up(make_daemon):
    ids = {"first": 0x72000000 + os.getpid(), "count": 1}
    client = make_daemon(settings={"uid_range": ids, "max_running": 1, "warm_sandboxes": 0}).connect()
    for run in [client.start(["true"]) for _ in range(20)]:
        assert run.result()["controls"]["identity"]["host_uid"] == ids["first"]
