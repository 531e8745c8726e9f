"""Client.run: the arguments of subprocess.run, the whole scope, and what comes back."""

import hashlib
import inspect
import os
import pickle
import socket
import subprocess
from datetime import timedelta

import pytest

import sallyport
from sallyport import units
from support import MIB, give_folder


def test_reads_like_subprocess_run(client):
    options = {"input": "a\r\nb\n", "text": True, "env": {"N": "é"}, "cwd": "/tmp", "capture_output": True}
    script = 'cat; pwd; echo "$N" >&2; exit 3'
    ours = client.run(script, shell=True, **options)
    theirs = subprocess.run(script, shell=True, check=False, **options)
    assert (ours.returncode, ours.stdout, ours.stderr) == (theirs.returncode, theirs.stdout, theirs.stderr)
    assert (ours.outcome, ours.exit_code, ours.stdout_bytes) == ("exited", 3, b"a\r\nb\n/tmp\n")
    assert ours.usage.wall_seconds > 0
    assert ours.usage.rss_peak_bytes == ours.fields["usage"]["rss_peak_bytes"] > 0
    assert len(ours.usage) == 3
    assert client.run(["printf", r"\377"]).stdout == b"\xff"
    assert client.run(["printf", r"\377"], text=True).stdout == "\ufffd"
    assert client.run("cat", input="é", encoding="latin-1").stdout_bytes == b"\xe9"


def test_every_ending_has_a_returncode_and_check_explains_it(client):
    endings = [
        (["sh", "-c", "echo oops >&2; exit 2"], {}, 2, "exited with 2; stderr ends with 'oops'"),
        (["sh", "-c", "kill -TERM $$"], {}, -15, "signal 15"),
        (["sleep", "60"], {"timeout": 0.05}, -9, "timeout= raises"),
        (["yes"], {"output_limit": "1K"}, -9, "output_limit= raises"),
        (["no-such-program"], {}, 127, "No such file"),
        (["true"], {"cwd": "absent"}, 126, "cwd"),
    ]
    for args, options, returncode, words in endings:
        with pytest.raises(subprocess.CalledProcessError, match=words) as failed:
            client.run(args, check=True, **options)
        copy = pickle.loads(pickle.dumps(failed.value))
        assert copy.returncode == copy.result.returncode == returncode
        copy.result.verify()


def test_every_limit_reaches_the_daemon(client):
    asked = {"timeout": "1m30s", "cpu_time": 2.5, "memory": "256M", "processes": 7, "output_limit": "1.5K"}
    asked |= {"collect_limit": 0, "collect_files": 3, "file_size": "2MiB", "scratch": "8mb", "open_files": 99}
    result = client.run(["true"], **asked, stack="1M", address_space="1G", check=True)
    assert result.fields["limits"] == {
        "wall_ms": 90_000,
        "cpu_ms": 2500,
        "memory_bytes": 256 * MIB,
        "processes": 7,
        "output_bytes": 1536,
        "collect_bytes": 0,
        "collect_files": 3,
        "file_bytes": 2 * MIB,
        "scratch_bytes": 8 * MIB,
        "open_files": 99,
        "stack_bytes": MIB,
        "address_space_bytes": 1024 * MIB,
    }


def test_spellings():
    durations = [0.1, "0.1", "100ms", " .1 S ", timedelta(milliseconds=100), 0.09901]
    assert {units.duration_ms("t", each) for each in durations} == {100}
    assert {units.size_bytes("s", each) for each in (2048, "2048", "2048 bytes", "2k", "2KiB", "2 KB")} == {2048}
    for bad in ("", "soon", "1m30", "-1s", "1 s x", -1, True, float("nan"), float("inf"), b"1"):
        with pytest.raises(ValueError, match=r"^t: .* is not a duration"):
            units.duration_ms("t", bad)
    for bad in ("", "M", "1X", "1M1K", "-1", -1, 1.5, True):
        with pytest.raises(ValueError, match=r"^s: "):
            units.size_bytes("s", bad)


def test_mistakes_are_named(client, folder):
    mistakes = [
        ({"memory": "lots"}, ValueError, "memory"),
        ({"env": {"N": 1}}, TypeError, r"env\['N'\]"),
        ({"env": {"N": "a\0"}}, ValueError, "NUL"),
        ({"cwd": "\udcff"}, ValueError, "UTF-8"),
        ({"input": 5}, TypeError, "input"),
        ({"files": {"a": 5}}, TypeError, "files"),
        ({"files": {"a": folder}}, ValueError, "regular file"),
        ({"workspace": ""}, ValueError, "empty"),
        ({"workspace_mode": "rw"}, ValueError, "needs a workspace"),
        ({"workspace_mode": "overlay"}, ValueError, "needs a workspace"),
        ({"allow": ["a.test:1"], "bind_ports": [1]}, ValueError, "different network modes"),
        ({"stdin": sallyport.PIPE}, ValueError, "needs start"),
        ({"timeuot": 1}, TypeError, "timeuot"),
        ({"files": {"../a": b""}}, sallyport.InvalidRequest, "task.files"),
        ({"files": {"a": bytes(19 * MIB)}}, sallyport.TooLarge, "mount large files"),
        ({"workspace": folder}, sallyport.ScopeDenied, "SCOPE_DENIED"),
    ]
    for options, kind, words in mistakes:
        with pytest.raises(kind, match=words):
            client.run(["true"], **options)
    assert client.status()["outcomes"] == {}
    assert "memory" in inspect.signature(client.run).parameters


def test_input_and_output_larger_than_a_message_allows_are_streamed(client):
    data = os.urandom(2 * MIB + 1)
    result = client.run(["cat"], input=data, output_limit="100M")
    assert hashlib.sha256(result.stdout).hexdigest() == result.verify().digests["stdin"]
    assert result.stdout == data
    unread = client.run(["head", "-c", "1"], input=data)
    assert unread.stdout == data[:1]
    unread.verify()


def test_files_go_in_and_come_out(client, folder):
    (folder / "make").write_text("#!/bin/sh\nmkdir out; cat a b >out/ab; cp make out/; ln -s /etc/passwd out/link")
    (folder / "make").chmod(0o755)
    first = client.run(["./make"], files={"make": folder / "make", "a": "é", "b": b"\xff"}, collect="out", check=True)
    assert first.files["out/ab"] == "é".encode() + b"\xff"
    assert first.omitted == [{"path": "out/link", "reason": "symlink"}]
    assert client.run("test -x out/make && ! test -x out/ab", shell=True, files=first.files).returncode == 0
    assert sorted(first.save_files(folder / "new/er")) == [folder / "new/er/out/ab", folder / "new/er/out/make"]
    assert os.access(folder / "new/er/out/make", os.X_OK)
    assert (folder / "new/er/out/ab").read_bytes() == first.files["out/ab"]


def test_saving_writes_through_no_link_and_replaces_only_if_asked(client, folder):
    result = client.run("echo new >a", shell=True, collect=["a"])
    out, outside = folder / "out", folder / "outside"
    out.mkdir()
    outside.mkdir()
    (outside / "canary").write_text("old")
    for make_link in (os.symlink, os.link):
        make_link(outside / "canary", out / "a")
        with pytest.raises(FileExistsError, match="out/a"):
            result.save_files(out)
        result.save_files(out, overwrite=True)
        assert (out / "a").read_text() == "new\n"
        (out / "a").unlink()
    (out / "link").symlink_to(outside)
    for name in ("link/canary", "../outside/canary", f"{outside}/canary", "", "./a"):
        result.files = {name: sallyport.File(b"new")}
        with pytest.raises(NotADirectoryError if name.startswith("link") else ValueError):
            result.save_files(out, overwrite=True)
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("canary", "old")]
    assert os.listdir(out) == ["link"]


def test_host_folders(make_daemon, connect, folder, ordinary_uid, monkeypatch):
    for name in ("work", "data"):
        (folder / name).mkdir()
        (folder / name / "file").write_text(name)
    give_folder(folder, ordinary_uid)
    client = connect(make_daemon(grant={"write": [folder / "work"], "read": [folder], "syscalls": ["debug"]}))
    monkeypatch.chdir(folder)
    client.run(["cp", "/mnt/in/file", "copy"], workspace="work", mounts={"data": "/mnt/in"}, check=True)
    assert (folder / "work/copy").read_text() == "data"
    assert client.run(["cat", folder / "data/file"], mounts=["data"]).stdout == b"data"
    assert client.run(["rm", "copy"], workspace="work", workspace_mode="ro").returncode == 1
    result = client.run("rm copy; echo >file; echo >new", shell=True, workspace="work", workspace_mode="overlay")
    assert result.changes == (["new"], ["file"], ["copy"], True)
    assert client.run(["true"], syscalls="debug").fields["controls"]["seccomp"]["profile"] == "debug"
    assert client.run(["true"], root="data").fields["controls"]["root"]["system"] == "image"


def test_network_modes(make_daemon, connect):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        client = connect(
            make_daemon(grant={"hosts": [f"127.0.0.1:{port}"], "ports": {"connect": [port], "bind": [port]}})
        )
        dial = ["bash", "-c", f"echo hello >/dev/tcp/127.0.0.1/{port}"]
        network = client.run(dial, connect_ports=[port], bind_ports=[port], check=True).fields["network"]
        with server.accept()[0] as peer:
            assert peer.recv(9) == b"hello\n"
        assert (network["connect"], network["bind"]) == ([port], [port])
        result = client.run(["true"], allow=f"127.0.0.1:{port}", check=True)
        assert result.verify().predicate["network"]["mode"] == "proxy"


def test_a_moved_workspace_and_mounts_of_each_kind(make_daemon, connect, folder, ordinary_uid, monkeypatch):
    for name in ("project", "cache"):
        (folder / name).mkdir()
    (folder / "settings").write_text("set\n")
    (folder / "link").symlink_to("settings")
    give_folder(folder, ordinary_uid)
    monkeypatch.chdir(folder / "project")
    client = connect(make_daemon(grant={"write": [folder]}))
    folders = {"workspace": ".", "workspace_at": ".", "mounts": ["../link"], "writable_mounts": {"../cache": "/cache"}}
    result = client.run("pwd; cp ../link /cache/copy", shell=True, text=True, check=True, **folders)
    assert (result.stdout, (folder / "cache/copy").read_text()) == (f"{folder}/project\n", "set\n")
