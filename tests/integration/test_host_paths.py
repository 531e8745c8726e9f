"""Which host folders a request can reach, as a workspace, a mount or a root image."""

import collections
import ctypes
import os
import shutil
import signal
import socket
import threading

import pytest

from support import Refusal, programs, wait_until
from support.trees import write_tree

AT_FDCWD, RENAME_EXCHANGE = -100, 2


def every_use(path):
    return [
        *({"workspace": {"path": path, "mode": mode}} for mode in ("ro", "rw", "overlay")),
        {"mounts": [{"path": path, "target": "/data"}]},
        {"root": path},
    ]


def assert_unreachable(client, path):
    for scope in every_use(path):
        refusal = client.refused(["true"], **scope)
        assert refusal.reason in ("SCOPE_DENIED", "INVALID_REQUEST"), (scope, refusal)


def exchange(one, other):
    assert ctypes.CDLL(None).renameat2(AT_FDCWD, bytes(one), AT_FDCWD, bytes(other), RENAME_EXCHANGE) == 0


def test_paths_outside_the_grant(writer, granted):
    sibling = granted.with_name("granted-too")
    sibling.mkdir()
    for path in (granted.parent, granted.parent / "outside", sibling, f"{granted}/../outside"):
        assert_unreachable(writer, path)


def test_a_read_grant_allows_everything_but_rw(make_daemon, granted, job):
    client = make_daemon(grant={"read": [granted]}).connect()
    for mode in ("ro", "overlay"):
        assert client.run("cat input", workspace={"path": job, "mode": mode}).check() == "original\n"
    refusal = client.refused("true", workspace={"path": job, "mode": "rw"})
    assert refusal.reason == "SCOPE_DENIED"
    assert "write" in refusal.message


def test_symlinks_do_not_lead_out_of_the_granted_folder(writer, granted):
    (granted / "absolute").symlink_to(granted.parent / "outside")
    (granted / "relative").symlink_to("../outside")
    (granted / "up").symlink_to("..")
    for name in ("absolute", "relative", "up/outside"):
        assert_unreachable(writer, granted / name)


def test_symlinks_inside_a_workspace_resolve_inside_the_sandbox(writer, granted, job):
    (job / "absolute").symlink_to(granted.parent / "outside/canary")
    (job / "relative").symlink_to("../../outside/canary")
    (job / "near").symlink_to("input")
    result = writer.run("cat absolute relative near", workspace={"path": job, "mode": "rw"})
    assert (result["exit_code"], result.stdout) == (1, b"original\n")


def test_the_operator_may_grant_a_folder_through_a_symlink(make_daemon, granted):
    link = granted.with_name("link")
    link.symlink_to(granted)
    client = make_daemon(grant={"read": [link]}).connect()
    assert client.run("cat input", workspace={"path": link / "job", "mode": "ro"}).check() == "original\n"


def test_a_missing_folder_or_a_file_is_named(writer, job):
    for path in (job / "absent", job / "input"):
        assert str(path) in writer.refused("true", workspace={"path": path, "mode": "ro"}).message


def test_awkward_characters_in_a_folders_name(writer, granted, job):
    awkward = job.rename(granted / "a b,c:d\\e=é")
    for mode in ("ro", "rw", "overlay"):
        assert writer.run("cat input", workspace={"path": awkward, "mode": mode}).check() == "original\n"


def test_a_folder_swapped_for_a_link_while_the_run_is_queued(make_daemon, daemon_uid, granted, job):
    daemon = make_daemon(uid=daemon_uid, grant={"read": [granted]}, settings={"max_running": 1})
    client = daemon.connect()
    holder = client.hold()
    run = client.start("cat canary", workspace={"path": job, "mode": "ro"})
    wait_until(lambda: daemon.status()["queued"], "the run to be queued")
    (granted / "link").symlink_to("../outside")
    exchange(job, granted / "link")
    holder.write(eof=True)
    assert run.refusal().reason == "SCOPE_DENIED"


@pytest.mark.needs("strace")
@pytest.mark.parametrize("swapped", [True, False], ids=["swapped", "left alone"])
def test_a_folder_swapped_between_check_and_mount(make_daemon, daemon_uid, granted, job, swapped):
    # strace stops the launcher after its second openat2: the first opens the granted folder, the second pins ours.
    trace = granted / "trace"
    pausing = programs().copy()
    real = pausing.launcher.rename(pausing.launcher.with_name("real"))
    strace = f"strace -D -qq -o {trace} -e trace=openat2 -e inject=openat2:signal=STOP:when=2"
    pausing.launcher.write_text(f"#!/bin/sh\nexec env -i {strace} {real}\n")
    pausing.launcher.chmod(0o755)
    daemon = make_daemon(
        uid=daemon_uid, build=pausing.daemon.parent, grant={"read": [granted]}, settings={"warm_sandboxes": 0}
    )
    run = daemon.connect().start("cat input", workspace={"path": job, "mode": "ro"})
    wait_until(lambda: trace.exists() and "stopped by SIGSTOP" in trace.read_text(), "the launcher to stop")
    assert '"job"' in trace.read_text()
    if swapped:
        exchange(job, write_tree(granted / "other", {"input": "impostor"}))
    os.kill(daemon.processes()[0], signal.SIGCONT)
    if swapped:
        refusal = run.refusal()
        assert (refusal.reason, refusal.data["control"]) == ("ENFORCEMENT_UNAVAILABLE", "workspace")
    else:
        assert run.result().check() == "original\n"


def test_a_folder_swapped_again_and_again_never_yields_the_outside(writer, granted, job, long):
    (granted / "link").symlink_to("../outside")
    seen = collections.Counter()
    done = threading.Event()

    def swap():
        while not done.wait(0.0002):
            exchange(job, granted / "link")

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        while seen.total() < (2000 if long else 40) or (len(seen) < 2 and seen.total() < 2000):
            try:
                seen[writer.run(["ls"], workspace={"path": job, "mode": "ro"}).check()] += 1
            except Refusal:
                seen["refused"] += 1
    finally:
        done.set()
        swapper.join()
    assert set(seen) == {"refused", "doomed\ninput\nsub\n"}


def test_the_daemons_own_folders_are_never_mounted(make_daemon, daemon_uid):
    daemon = make_daemon(uid=daemon_uid, start=False)
    daemon.set_grant({"write": [daemon.folder], "write_root_owned": True})
    (daemon.folder / "harmless").mkdir()
    (daemon.folder / "alias").symlink_to("state")
    client = daemon.start().connect()
    own = (daemon.config_dir, daemon.config_dir / "keys", daemon.state_dir, daemon.socket.parent)
    for path in (*own, daemon.folder, daemon.folder / "alias"):
        assert_unreachable(client, path)
    client.run(["true"], workspace={"path": daemon.folder / "harmless", "mode": "ro"}).check()


@pytest.mark.root
@pytest.mark.parametrize("where", [".", "sub"])
def test_nor_are_they_mounted_through_a_bind_mount(make_daemon, daemon_uid, granted, job, where):
    daemon = make_daemon(uid=daemon_uid, grant={"write": [granted], "write_root_owned": True}, start=False)
    script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
    daemon.prefix = ["unshare", "--mount", "sh", "-c", script, "sh", daemon.state_dir, job / where]
    client = daemon.start().connect()
    assert_unreachable(client, job)
    # In a burst, some sandboxes have failed before the daemon first looks at them. The reason must be the same.
    burst = [client.start(["true"], workspace={"path": job, "mode": "ro"}) for _ in range(30)]
    assert {run.refusal().reason for run in burst} == {"SCOPE_DENIED"}


def test_a_host_socket_in_a_mounted_folder_cannot_be_reached(writer, job):
    script = "import socket; socket.socket(socket.AF_UNIX).connect('canary.sock')"
    with socket.socket(socket.AF_UNIX) as canary:
        canary.bind(str(job / "canary.sock"))
        (job / "canary.sock").chmod(0o777)
        canary.listen()
        canary.setblocking(False)
        for mode in ("ro", "rw"):
            result = writer.run(["python3", "-c", script], workspace={"path": job, "mode": mode})
            assert (result["exit_code"], b"[Errno" in result.stderr) == (1, True)
        with pytest.raises(BlockingIOError):
            canary.accept()


def test_a_workspace_that_holds_the_launcher_cannot_change_what_the_daemon_runs(make_daemon, folder):
    for program in programs().daemon.parent.glob("sallyport*"):
        if program.is_file():
            shutil.copy(program, folder)
    if not (folder / "sallyport-launcher").exists():
        pytest.skip("needs the programs side by side, as in a build folder")
    client = make_daemon(build=folder, grant={"write": [folder], "write_root_owned": True}).connect()
    script = "! (echo x >> sallyport-launcher) && rm sallyport-launcher && cp /bin/false sallyport-launcher"
    client.run(script, workspace={"path": folder, "mode": "rw"}).check()
    assert client.run("echo unchanged").check() == "unchanged\n"
