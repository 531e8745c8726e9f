"""What a judge needs of a run's files and streams: a real file as stdin, a cut stderr, a read-only /work."""

import base64
import errno
import hashlib
import json
import os

import pytest

from support import MIB, give_folder
from support.schemas import validator

MAP = "import mmap, os; print(len(mmap.mmap(0, 0, prot=mmap.PROT_READ)), os.lseek(0, 0, os.SEEK_CUR))"
DATA = os.urandom(200_000)


@pytest.fixture(params=["run", pytest.param("session", marks=pytest.mark.cgroup)])
def runner(request, client):
    return client.open() if request.param == "session" else client


@pytest.mark.parametrize("path", ["in/1", "/work/in/1"])
def test_a_file_as_stdin_can_be_mapped_and_its_digest_is_in_the_receipt(runner, path):
    result = runner.run(["python3", "-c", MAP], files={"in/1": DATA}, stdin_file=path, cwd="/tmp")
    assert result.check() == f"{len(DATA)} 0\n"
    validator("result").validate(dict(result))
    predicate = json.loads(base64.b64decode(result["receipt"]["payload"]))["predicate"]
    assert predicate["stdin_file"] == {"sha256": hashlib.sha256(DATA).hexdigest(), "bytes": len(DATA)}


def test_the_digest_is_there_after_a_timeout_and_for_an_empty_file(client):
    result = client.run(["sleep", "9"], files={"in": ""}, stdin_file="in", limits={"wall_ms": 50})
    assert (result["outcome"], result["stdin_file"]["sha256"]) == ("wall_timeout", hashlib.sha256().hexdigest())


@pytest.mark.parametrize(
    ("path", "errnum"), [("absent", errno.ENOENT), ("/tmp", errno.EISDIR), ("/dev/zero", errno.ESPIPE)]
)
def test_what_is_no_regular_file_keeps_the_program_from_starting(client, path, errnum):
    result = client.run("echo started", stdin_file=path)
    assert (result["exec_step"], result["exec_errno"], "stdin_file" in result) == ("stdin", errnum, False)


def test_a_file_too_large_to_hash_for_free_keeps_the_program_from_starting(make_daemon, folder):
    client = make_daemon(grant={"read": [str(folder)]}).connect()

    def run(size):
        (folder / "in").touch(0o644)
        os.truncate(folder / "in", size)
        mounts = [{"path": str(folder / "in"), "target": "/in"}]
        return client.run("true", stdin_file="/in", mounts=mounts, limits={"cpu_ms": 100})

    result = run(256 * MIB + 1)
    assert (result["outcome"], result.get("exec_step"), result["exec_errno"]) == ("exec_failed", "stdin", errno.EFBIG)
    result = run(256 * MIB)
    assert result["exit_code"] == 0 or result["exec_errno"] == errno.ETIME  # on a slow machine


def test_a_task_has_one_stdin(client):
    assert "one stdin" in client.refused("true", stdin_file="a", stdin="b").message


@pytest.mark.parametrize("limit", [0, 1000])
def test_stderr_is_cut_and_the_run_goes_on_with_all_of_its_output_limit(runner, limit):
    result = runner.run(
        f"head -c {3 * MIB} /dev/zero >&2; echo 1234", limits={"stderr_bytes": limit, "output_bytes": 5}
    )
    assert (result.check(), len(result.stderr), result["output_truncated"]) == ("1234\n", limit, False)
    assert result["stderr_dropped_bytes"] == 3 * MIB - limit
    assert runner.run("echo 12345", limits={"stderr_bytes": limit, "output_bytes": 5})["outcome"] == "output_limit"


def test_a_limit_on_stderr_is_no_way_round_a_ceiling_or_the_size_of_a_result(make_daemon, client):
    narrow = make_daemon(grant={"limits": {"output_bytes": 100}}).connect()
    assert narrow.refused("true", limits={"stderr_bytes": 101}).reason == "SCOPE_DENIED"
    assert "one result can hold" in client.refused("true", limits={"stderr_bytes": 21 * MIB}).message


ATTEMPTS = ["touch new", "echo x >>given", "rm given", "chmod 777 given", "mkdir sub/new", "echo x >/dev/stdin"]


@pytest.mark.parametrize("where", ["scratch", "moved", "host"])
def test_a_read_only_workspace_takes_files(make_daemon, daemon_uid, folder, where):
    (folder / "old").write_text("old\n")
    if daemon_uid is not None:
        give_folder(folder, daemon_uid)
    client = make_daemon(uid=daemon_uid, grant={"read": [str(folder)]}).connect()
    scope = {"workspace": {"mode": "ro"} | ({"path": str(folder)} if where == "host" else {})}
    scope |= {"workspace_at": "/app"} if where == "moved" else {}
    script = "".join(f"({attempt}) 2>/dev/null && echo '{attempt}'\n" for attempt in ATTEMPTS)
    script += "ls /proc/self/fd | wc -l; cat - sub/file; touch /tmp/x && ls"
    for _ in range(2):  # the second may be built ahead
        result = client.run(
            script, files={"given": "a\n", "sub/file": "b\n"}, stdin_file="given", collect=["given"], **scope
        )
        assert result.check().split() == ["4", "a", "b", "given", *["old"] * (where == "host"), "sub"]
        assert (result["controls"]["workspace"]["mode"], result.files) == ("ro", {"given": b"a\n"})
    assert os.listdir(folder) == ["old"]


@pytest.mark.parametrize("work", ["/work", "/app"])
def test_a_read_only_workspace_takes_no_file_that_a_mount_would_cover(make_daemon, folder, work):
    client = make_daemon(grant={"read": [str(folder)]}).connect()
    scope = {"workspace": {"mode": "ro"}, "mounts": [{"path": str(folder), "target": f"{work}/data"}]}
    scope |= {"workspace_at": work} if work != "/work" else {}
    for name in ("data/x", "data"):
        assert f"the mount at {work}/data" in client.refused("true", files={"a": "", name: ""}, **scope).message
    assert client.run("cat data2/x", files={"data2/x": "x"}, **scope).check() == "x"


@pytest.mark.parametrize("rule", ["hide", "protect"])
def test_no_file_vanishes_beneath_a_guarded_folder_of_a_read_only_workspace(make_daemon, folder, rule):
    (folder / "sub").mkdir()
    client = make_daemon(grant={"read": [str(folder)]}).connect()
    scope = {"workspace": {"mode": "ro", "path": str(folder)}, rule: ["sub"]}
    result = client.run("cat sub/x", files={"sub/x": "x"}, **scope)
    assert result.stdout == b"x" or (result.get("exec_step"), result["exec_errno"]) == ("files", errno.EROFS)


def test_an_empty_read_only_workspace_needs_no_files_and_is_only_for_runs(client):
    assert b"Read-only" in client.run("touch new", workspace={"mode": "ro"}).stderr
    assert client.run("wc -c", workspace={"mode": "ro"}, stdin_file="/etc/passwd")["stdin_file"]["bytes"] > 0
    assert "only a run" in client.act_refused("open", scope={"workspace": {"mode": "ro"}}).message
