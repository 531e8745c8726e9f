"""What the units' restrictions must leave working, since every sandbox inherits them."""

import socket
import tempfile
from pathlib import Path

import pytest
from machine import add_user

from support import REPOSITORY, give_folder, proc_status

pytestmark = pytest.mark.xdist_group("machine")
LONG = {"wall_ms": 600_000}
CAP_SYS_MODULE = 16


def make_job(parent, owner):
    job = Path(tempfile.mkdtemp(dir=parent))  # 0700
    (job / "input").write_text("original\n")
    give_folder(job, owner)
    return job


def test_the_restrictions_are_in_force(system):
    with system.connect():
        status = proc_status(int(system.show("MainPID")))
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert not int(status["CapBnd"], 16) >> CAP_SYS_MODULE & 1


def test_folders_in_home_and_tmp_are_the_hosts_own(service):
    alice = add_user("alice")
    owners = [alice.pw_uid] if service.user else [alice.pw_uid, 0]
    jobs = [make_job(parent, owner) for parent in (alice.pw_dir, "/tmp") for owner in owners]
    with service.connect({"write": jobs, "write_root_owned": True}) as client:
        for job in jobs:
            client.run("cp input copy", workspace={"path": job, "mode": "rw"}).check()
            assert (job / "copy").stat().st_uid == job.stat().st_uid
            result = client.run("echo new >> input", workspace={"path": job, "mode": "overlay"})
            assert result.files == {"input": b"original\nnew\n"}
            assert client.run("cat /job/input", mounts=[{"path": job, "target": "/job"}]).check() == "original\n"


def test_terminals_devices_and_reports_of_denials_work(service):
    with service.connect({"syscalls": ["debug"]}) as client:
        for name in ("python-pty", "awk-text-devices", "dev-stdio-reopen"):
            script = (REPOSITORY / f"tests/workloads/{name}.sh").read_text()
            assert client.run(script, limits=LONG).check().endswith("ok\n")
        client.run(["setarch", "-R", "true"], syscalls="debug").check()
        assert "chroot" in [denial.get("syscall") for denial in client.run(["/usr/sbin/chroot", "/"])["denied"]]


def test_granted_ports_and_hosts_are_reached(service):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        host = f"127.0.0.1:{port}"
        with service.connect({"ports": {"connect": [port]}, "hosts": [host]}) as client:
            direct = f"echo > /dev/tcp/127.0.0.1/{port}"
            client.run(["bash", "-c", direct], network={"mode": "ports", "connect": [port]}).check()
            tunnel = f"exec 3<>/dev/tcp/127.0.0.1/3128; printf 'CONNECT {host} HTTP/1.1\\r\\n\\r\\n' >&3; head -1 <&3"
            assert " 200 " in client.run(["bash", "-c", tunnel], network={"mode": "proxy", "hosts": [host]}).check()


def test_the_highest_default_ceilings_can_be_had(service):
    with service.connect() as client:
        limits = {"open_files": 16384, "stack_bytes": 1 << 30, "processes": 1024}
        assert client.run("ulimit -n; ulimit -s", limits=limits).check() == "16384\n1048576\n"
