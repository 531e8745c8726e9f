"""Files given to a task, and files collected from it."""

import os

import pytest

from support import MIB, SLOWDOWN, b64
from support.trees import snapshot

TREE = "mkdir -p out/deep/er; for f in a.txt b.png out/c.png out/deep/d.png out/deep/er/e.txt; do echo $f > $f; done"


def omissions(result):
    return {entry["path"]: entry["reason"] for entry in result["omitted"]}


def test_files_go_in_and_come_back_exactly(client):
    files = {"empty": b"", "a b/é/binary": os.urandom(3 * MIB), "-rf": b"\r\n\0"}
    result = client.run(["true"], files=files, collect=["**"])
    assert result.files == files
    assert result["omitted"] == []


def test_the_executable_bit_travels_both_ways(client):
    files = {"tool": {"data": b64("#!/bin/sh\necho ran\n"), "executable": True}, "plain": "x"}
    result = client.run(["./tool"], files=files, collect=["*"])
    assert result.check() == "ran\n"
    assert {name: file["executable"] for name, file in result["files"].items()} == {"tool": True, "plain": False}


@pytest.mark.needs("cc")
def test_one_request_compiles_and_the_next_runs_the_binary(client):
    source = '#include <stdio.h>\nint main(void) { puts("42"); }'
    built = client.run(["cc", "main.c", "-o", "main"], files={"main.c": source}, collect=["main"])
    built.check()
    assert client.run(["./main"], files=built["files"]).check() == "42\n"


def test_names_that_would_leave_the_working_folder(client):
    for name in ("../up", "/tmp/absolute", "a/../../up", "", ".", "folder/", "nul\0"):
        assert client.refused("true", files={name: "x"}).reason == "INVALID_REQUEST", name
    for pattern in ("../*", "/etc/*", ""):
        assert client.refused("true", collect=[pattern]).reason == "INVALID_REQUEST", pattern


def test_files_that_cannot_be_written_fail_the_run_before_it_starts(client):
    result = client.run("echo ran", files={"big": bytes(MIB)}, limits={"scratch_bytes": 64 * 1024})
    assert (result["outcome"], result["exec_step"], result.stdout) == ("exec_failed", "files", b"")


def test_files_are_not_written_through_a_workspaces_symlinks(writer, granted, job):
    outside = granted.parent / "outside"
    (job / "folder").symlink_to(outside)
    (job / "file").symlink_to(outside / "canary")
    before = snapshot(outside)
    for name in ("folder/canary", "file"):
        result = writer.run(["true"], files={name: "overwritten"}, workspace={"path": job, "mode": "rw"})
        assert result["outcome"] in ("exited", "exec_failed")
    assert snapshot(outside) == before


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["*.png"], "b.png"),
        (["out/*.png"], "out/c.png"),
        (["**/*.png"], "b.png out/c.png out/deep/d.png"),
        (["out/deep"], "out/deep/d.png out/deep/er/e.txt"),
        (["a.txt", "*.txt", "?.png"], "a.txt b.png"),
    ],
    ids=str,
)
def test_patterns(client, patterns, expected):
    assert client.run(TREE, collect=patterns).files == {name: f"{name}\n".encode() for name in expected.split()}


def test_a_pattern_that_matches_nothing_is_named(client):
    assert omissions(client.run(TREE, collect=["a.txt", "*.jpg"])) == {"*.jpg": "no_match"}


def test_only_regular_files_are_collected_and_no_link_is_followed(client):
    script = "echo x > kept; ln -s kept link; ln -s /etc folder; ln -s /proc/self/exe exe; mkfifo fifo"
    result = client.run(script, collect=["**", "folder/passwd"])
    assert result.files == {"kept": b"x\n"}
    expected = {"link": "symlink", "folder": "symlink", "exe": "symlink", "fifo": "not_regular"}
    assert expected.items() <= omissions(result).items()


def test_a_name_that_is_not_utf8_is_left_out(client):
    result = client.run(r"""echo x > "$(printf 'bad\377')"; echo x > "$(printf 'new\nline')" """, collect=["*"])
    assert "bad_name" in omissions(result).values()
    assert len(result.files) + result["omitted_count"] == 2


def test_collection_is_bounded_in_bytes(client):
    script = "head -c 600 /dev/zero | tee a > b; truncate -s 200M sparse; echo x > z"
    result = client.run(script, collect=["*"], limits={"collect_bytes": 1000})
    assert sorted(map(len, result.files.values())) == [2, 600]
    assert list(omissions(result).values()) == ["collect_bytes"] * 2


def test_collection_is_bounded_in_count_and_so_is_its_list_of_omissions(client):
    result = client.run("seq 5000 | xargs touch", collect=["*"], limits={"collect_files": 10})
    assert (len(result.files), result["omitted_count"]) == (10, 4990)
    assert set(omissions(result).values()) == {"collect_files"}
    assert len(result["omitted"]) < 4990


def test_collection_is_bounded_in_depth(client):
    deep = "d/" * 500
    result = client.run(f"mkdir -p {deep}; echo x > {deep}bottom; echo x > top", collect=["**"])
    assert list(result.files) == ["top"]
    assert set(omissions(result).values()) == {"too_deep"}


@pytest.mark.parametrize(
    ("ending", "limits", "outcome"),
    [
        ("sleep 999", {"wall_ms": int(500 * SLOWDOWN)}, "wall_timeout"),
        ("while :; do :; done", {"cpu_ms": int(200 * SLOWDOWN)}, "cpu_timeout"),
        ("kill -SEGV $$", {}, "signaled"),
        ("yes", {"output_bytes": 10}, "output_limit"),
        pytest.param("tail /dev/zero", {"memory_bytes": 32 * MIB}, "memory_limit", marks=pytest.mark.cgroup),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_collection_works_after_a_kill(client, ending, limits, outcome):
    result = client.run(f"echo partial > log; {ending}", collect=["log"], limits=limits)
    assert (result["outcome"], result.files) == (outcome, {"log": b"partial\n"})


def test_collection_is_not_held_to_the_programs_own_limits(client):
    limits = {"processes": 1, "open_files": 8, "output_bytes": 0}
    name = "a/b/c/d/e/f/g/h/i/j/file"
    assert client.run(["true"], files={name: "x"}, collect=["**"], limits=limits).files == {name: b"x"}


def test_files_land_in_their_own_folders_in_any_order(client):
    names = ["a/1", "a/2", "ab/1", "a/b/1", "a/3", "1", "2", "b/1", "a/b/2"]
    result = client.run(["cat", *names], files={name: f"{name} " for name in names}, limits={"open_files": 8})
    assert result.check().split() == names
