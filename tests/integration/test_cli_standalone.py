"""`--standalone` and `doctor`: a private daemon that needs no set-up and leaves nothing behind."""

import json
import os
import shutil
import signal
import stat
import time
from pathlib import Path

import pytest

from support import CGROUP_VERSION, IS_ROOT
from support.host import give_folder
from support.processes import descendants, is_alive
from support.programs import programs, start_cli
from support.waiting import patience, wait_until

CGROUP_FLAGS = [] if CGROUP_VERSION else ["--no-cgroup"]
STANDALONE = ["run", "--standalone", *CGROUP_FLAGS]


def private_folder(client):
    """The folder of the daemon that this client started."""
    commands = (Path(f"/proc/{pid}/cmdline").read_text().split("\0") for pid in descendants(client.pid))
    arguments = next(command for command in commands if "--socket" in command)
    return Path(arguments[arguments.index("--socket") + 1]).parent


def test_it_needs_no_set_up(cli):
    done = cli(*STANDALONE, "--", "sh", "-c", "cat; exit 3", input="hello")
    assert (done.returncode, done.stdout, done.stderr) == (3, "hello", "")


def test_it_grants_what_the_flags_ask(cli, folder):
    for name in ("work", "data"):
        (folder / name).mkdir()
    (folder / "data/input").write_text("copied")
    flags = ["--workspace", "work", "--mount", "data:/data", "--timeout", "24h", "--memory", "8G", "--syscalls=debug"]
    done = cli(*STANDALONE, *flags, "cp", "/data/input", "output", cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    assert (folder / "work/output").read_text() == "copied"


def test_an_overlays_changes_are_reported_and_saved(cli, folder):
    work = folder / "work"
    work.mkdir()
    for name in ("edited", "removed"):
        (work / name).write_text("old")
    script = "echo new > edited; echo new > fresh; rm removed"
    done = cli(*STANDALONE, "--workspace", "work:overlay", "--out", "out", "sh", "-c", script, cwd=folder)
    assert done.stderr == "sallyport: overlay: 1 added (fresh), 1 changed (edited), 1 deleted (removed)\n"
    assert {path.name: path.read_text() for path in work.iterdir()} == {"edited": "old", "removed": "old"}
    assert {path.name: path.read_text() for path in (folder / "out").iterdir()} == {"edited": "new\n", "fresh": "new\n"}


@pytest.mark.parametrize(
    ("number", "status"), [(None, 0), (signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_nothing_is_left_however_the_client_ends(number, status):
    with start_cli(*STANDALONE, "sh", "-c", "echo ready; exec cat", start_new_session=True) as process:
        assert process.stdout.readline() == b"ready\n"
        family, private = descendants(process.pid), private_folder(process)
        assert stat.S_IMODE(private.stat().st_mode) == 0o700
        assert [path.name for path in (private / "config").rglob("*.*") if "PRIVATE" in path.read_text()] == []
        if number:
            os.killpg(process.pid, number)  # as a terminal would
        else:
            process.stdin.close()
        assert process.wait(patience()) == status
    if number == signal.SIGKILL:
        wait_until(lambda: not any(map(is_alive, family)), "the private daemon to end")
    assert not any(map(is_alive, family))
    assert not private.exists()


@pytest.mark.parametrize("command", [[*STANDALONE, "cat"], ["mcp", "--standalone", *CGROUP_FLAGS]])
def test_nothing_is_left_if_the_client_is_killed_as_it_starts(folder, command):
    for pause_ms in (0, 0, 0, 0, 0, 1, 2, 4, 8):
        with start_cli(*command, env={"XDG_RUNTIME_DIR": folder, "TMPDIR": folder}, start_new_session=True) as process:
            while not os.listdir(folder):
                assert process.poll() is None
            if pause_ms:
                time.sleep(pause_ms / 1000)
            os.killpg(process.pid, signal.SIGKILL)
        wait_until(lambda: not os.listdir(folder), "the folder to go")


def test_its_folder_is_outside_what_is_mounted(folder):
    (folder / "tmp").mkdir()
    env = {"TMPDIR": folder / "tmp", "XDG_RUNTIME_DIR": folder}
    command = ["run", "--standalone", "--no-cgroup", "--workspace", folder, "sh", "-c", "find . | xargs; exec cat"]
    with start_cli(*command, env=env) as process:
        assert process.stdout.readline() == b". ./tmp\n"
        assert folder not in private_folder(process).parents


def test_a_daemon_that_fails_to_start_is_quoted(cli, folder):
    shutil.copy(programs().cli, folder)
    assert "needs sallyportd" in cli(*STANDALONE, "true", program=folder / "sallyport").stderr
    (folder / "sallyportd").write_text("#!/bin/sh\necho 'out of luck' >&2; exit 1\n")
    (folder / "sallyportd").chmod(0o755)
    (folder / "tmp").mkdir()
    env = {"XDG_RUNTIME_DIR": folder / "tmp"}
    done = cli(*STANDALONE, "true", program=folder / "sallyport", env=env)
    assert (done.returncode, done.stderr) == (125, "sallyport: the private daemon did not start: out of luck\n")
    assert list((folder / "tmp").iterdir()) == []


@pytest.mark.skipif(not IS_ROOT, reason="needs root, to become a user who has no cgroup")
def test_a_user_with_no_cgroup_is_told_the_way_on(cli, folder, ordinary_uid):
    give_folder(folder, ordinary_uid)
    options = {"uid": ordinary_uid, "cwd": folder, "env": {"XDG_RUNTIME_DIR": None, "DBUS_SESSION_BUS_ADDRESS": None}}
    refused = cli("run", "--standalone", "true", **options)
    assert refused.returncode == 125
    assert "--no-cgroup" in refused.stderr
    findings = cli("doctor", "--json", **options)
    assert (findings.returncode, json.loads(findings.stdout)["failure"]["control"]) == (1, "cgroup")
    accepted = cli("run", "--standalone", "--no-cgroup", "--json", "true", **options)
    assert (accepted.returncode, json.loads(accepted.stdout)["cgroup"]) == (0, "none")


def test_doctor_prints_every_measured_control(cli):
    findings = json.loads(cli("doctor", "--json", *CGROUP_FLAGS).stdout)
    assert findings["ok"] is True
    assert findings["host"]["kernel"] == os.uname().release
    assert findings["host"]["landlock_abi"] >= 4
    assert {"namespaces", "landlock", "seccomp"} <= set(findings["controls"])
    done = cli("doctor", *CGROUP_FLAGS)
    assert done.returncode == 0
    assert [line.split()[1] for line in done.stdout.splitlines() if line.startswith("  ok ")] == [*findings["controls"]]


def test_doctor_can_examine_a_running_daemon(daemon):
    assert daemon.cli("doctor", "--socket", daemon.socket, *CGROUP_FLAGS).returncode == 0
    assert daemon.status()["outcomes"]["exited"] == 1


@pytest.mark.root
@pytest.mark.skipif(" cgroup2 " not in Path("/proc/mounts").read_text(), reason="needs a cgroup2 mount to imitate")
def test_on_cgroup_v2_systemd_is_asked_for_a_scope_first(cli, folder):
    """The host's look is made up in a mount namespace, and both programs are scripts that record their call."""
    shutil.copy(programs().cli, folder)
    for name in ("systemd-run", "sallyportd"):
        (folder / name).write_text(f'#!/bin/sh\necho {name} "$@" >> {folder}/calls; exit 1\n')
        (folder / name).chmod(0o755)
    script = """mount --bind -o ro "$(findmnt -nft cgroup2 -o TARGET)" /sys/fs/cgroup &&
        mount -t tmpfs none /run && mkdir -p /run/systemd/system"""
    prefix = ["unshare", "--mount", "sh", "-c", script + ' && exec "$@"', "sh"]
    env = {"PATH": f"{folder}:{os.environ['PATH']}"}
    assert cli("run", "--standalone", "true", program=folder / "sallyport", prefix=prefix, env=env).returncode == 125
    scoped, direct = (folder / "calls").read_text().splitlines()
    assert scoped == f"systemd-run --system --scope --quiet --collect -p Delegate=yes -- {folder}/{direct}"
