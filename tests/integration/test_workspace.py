"""A host folder at /work: read-only, writable, or under an overlay."""

import os
import stat
import subprocess
from pathlib import Path

import pytest

from support import give_folder
from support.trees import snapshot, write_tree

WRITES = (
    "echo x >> input",
    "echo x > new",
    "truncate -s 0 input",
    "rm doomed",
    "mv input moved",
    "mkdir folder",
    "ln input hard",
    "ln -s input soft",
    "mkfifo fifo",
    "chmod 600 input",
    "touch input",
    "echo x > sub/nested",
    "exec 3< input; echo x > /proc/self/fd/3",
    "ln input /tmp/hard && echo x > /tmp/hard",
)


def at(path, mode):
    return {"path": path, "mode": mode}


def test_ro_can_be_read_and_not_changed(writer, job):
    before = snapshot(job)
    assert writer.run("pwd; cat input sub/nested", workspace=at(job, "ro")).check() == "/work\noriginal\ndeep\n"
    script = "".join(f"({write}) 2> /dev/null && echo 'allowed: {write}'\n" for write in WRITES) + "echo tried"
    assert writer.run(script, workspace=at(job, "ro")).check() == "tried\n"
    assert snapshot(job) == before


@pytest.mark.parametrize("mode", ["ro", "rw", "overlay"])
def test_the_owners_private_files_are_readable(writer, job, mode):
    (job / "input").chmod(0o600)
    job.chmod(0o700)
    result = writer.run(["cat", "input"], workspace=at(job, mode))
    assert result.check() == "original\n"
    assert result["controls"]["workspace"]


def test_rw_changes_the_host_and_new_files_are_the_owners(writer, job):
    writer.run("echo more >> input; rm doomed; mkdir made; echo new > made/file", workspace=at(job, "rw")).check()
    assert (job / "input").read_text() == "original\nmore\n"
    assert (job / "made/file").read_text() == "new\n"
    assert not (job / "doomed").exists()
    assert {(path.stat().st_uid, path.stat().st_gid) for path in job.rglob("*")} == {
        (job.stat().st_uid, job.stat().st_gid)
    }


def test_rw_true_leaves_the_folder_untouched(writer, granted, job):
    before = snapshot(granted)
    writer.run(["true"], workspace=at(job, "rw")).check()
    assert snapshot(granted) == before


def test_rw_makes_no_setuid_file_or_device(writer, job):
    script = """
import os, stat
for attempt in (
    lambda: os.chmod("input", 0o4755),
    lambda: os.chmod("input", 0o2755),
    lambda: os.fchmod(os.open("doomed", os.O_RDONLY), 0o4755),
    lambda: os.open("created", os.O_CREAT | os.O_WRONLY, 0o4755),
    lambda: os.mknod("node", stat.S_IFREG | 0o4755),
    lambda: os.mknod("null", stat.S_IFCHR | 0o666, os.makedev(1, 3)),
    lambda: os.mknod("whiteout", stat.S_IFCHR | 0o666, 0),
):
    try:
        attempt()
    except OSError:
        print("refused")
os.chmod("input", 0o755)
"""
    result = writer.run(["python3", "-c", script], workspace=at(job, "rw"))
    assert result.check().split() == ["refused"] * 7
    assert "setuid" in {entry.get("hint") for entry in result["denied"]}
    assert (job / "input").stat().st_mode == stat.S_IFREG | 0o755
    assert {path.name for path in job.iterdir()} == {"input", "doomed", "sub"}
    assert not any(path.stat().st_mode & 0o6000 for path in job.iterdir())


@pytest.mark.needs("git")
def test_git_accepts_the_workspace_as_its_own(writer, job):
    commit = "git -c user.name=t -c user.email=t@example.invalid commit -qm one"
    writer.run(f"git init -q && git add . && {commit}", workspace=at(job, "rw")).check()
    assert writer.run("git ls-files", workspace=at(job, "ro")).check().split() == ["doomed", "input", "sub/nested"]


def test_overlay_reports_changes_and_leaves_the_host_alone(writer, job):
    before = snapshot(job)
    script = "echo more >> input; rm doomed; mkdir made; echo new > made/file; cat input sub/nested"
    result = writer.run(script, workspace=at(job, "overlay"))
    assert result.check() == "original\nmore\ndeep\n"
    changes = {"added": ["made", "made/file"], "changed": ["input"], "deleted": ["doomed"], "complete": True}
    assert result["changes"] == changes
    assert result.files == {"input": b"original\nmore\n", "made/file": b"new\n"}
    assert snapshot(job) == before


def test_overlay_with_no_changes(writer, job):
    result = writer.run("cat input; : >> doomed", workspace=at(job, "overlay"))
    assert result["changes"] == {"added": [], "changed": [], "deleted": [], "complete": True}


def test_overlay_sees_renames_and_folders_made_anew(writer, job):
    result = writer.run("mv input renamed; rm -r sub; mkdir sub; echo x > sub/other", workspace=at(job, "overlay"))
    result.check()
    assert sorted(result["changes"]["added"]) == ["renamed", "sub/other"]
    assert sorted(result["changes"]["deleted"]) == ["input", "sub/nested"]


def test_overlay_contents_are_bounded(writer, job):
    result = writer.run("head -c 5000 /dev/zero > big", workspace=at(job, "overlay"), limits={"collect_bytes": 1000})
    assert result["changes"]["added"] == ["big"]
    assert (result.files, result["omitted"]) == ({}, [{"path": "big", "reason": "collect_bytes"}])


def test_task_files_follow_the_workspaces_mode(writer, job):
    files = {"given": "data"}
    assert writer.run(["cat", "given"], files=files, workspace=at(job, "overlay")).check() == "data"
    assert not (job / "given").exists()
    assert writer.run(["cat", "given"], files=files, workspace=at(job, "rw")).check() == "data"
    assert (job / "given").stat().st_uid == job.stat().st_uid


def mount_in(daemon, target):
    """Mounts a tmpfs with one file in the daemon's mount namespace. Returns that tmpfs as we can reach it."""
    subprocess.run(["nsenter", "-m", "-t", str(daemon.pid), "mount", "-t", "tmpfs", "none", target], check=True)
    return write_tree(Path(f"/proc/{daemon.pid}/root{target}"), {"mounted": "submount\n"})


@pytest.fixture
def isolated(make_daemon, daemon_uid, granted):
    """A daemon in a mount namespace of its own, whose mounts are shared as on a systemd host, but not with ours."""
    prefix = ["unshare", "--mount", "sh", "-c", 'mount --make-rshared / && exec "$@"', "sh"]
    return make_daemon(uid=daemon_uid, grant={"write": [granted]}, prefix=prefix)


@pytest.mark.root
def test_ro_covers_submounts(isolated, job, ordinary_uid):
    submount = mount_in(isolated, job / "sub")
    give_folder(submount, ordinary_uid)
    before = snapshot(submount)
    result = isolated.connect().run("cat sub/mounted; echo x > sub/mounted; touch sub/new", workspace=at(job, "ro"))
    assert result.stdout == b"submount\n"
    assert result.stderr.count(b"Read-only file system") == 2
    assert snapshot(submount) == before


@pytest.mark.root
@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_a_later_mount_on_the_host_does_not_reach_the_sandbox(isolated, job, mode):
    run = isolated.connect().start("cat; ls sub", workspace=at(job, mode), stream_stdin=True).wait_started()
    mount_in(isolated, job / "sub")
    run.write(eof=True)
    assert run.result().check() == "nested\n"


@pytest.mark.root
def test_a_device_in_the_workspace_cannot_be_opened(writer, job, ordinary_uid):
    os.mknod(job / "zero", stat.S_IFCHR | 0o666, os.makedev(1, 5))
    give_folder(job, ordinary_uid)
    result = writer.run("head -c 1 zero", workspace=at(job, "rw"))
    assert (result["exit_code"], result.stdout) == (1, b"")


@pytest.mark.root
def test_writing_roots_folder_needs_its_own_permission(make_daemon, folder):
    daemon = make_daemon(grant={"write": [folder]}, start=False)
    trusted = daemon.add_key("trusted", {"write": [folder], "write_root_owned": True})
    client = daemon.start().connect()
    refusal = client.refused("touch made", workspace=at(folder, "rw"))
    assert refusal.reason == "SCOPE_DENIED"
    assert "write_root_owned" in refusal.message
    client.run("touch made", workspace=at(folder, "overlay")).check()
    assert not (folder / "made").exists()
    daemon.connect(trusted).run("touch made", workspace=at(folder, "rw")).check()
    assert (folder / "made").stat().st_uid == 0
