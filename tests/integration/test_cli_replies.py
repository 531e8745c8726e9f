"""What the command line sends, and what it makes of answers, against a scripted daemon."""

import json
import os

import pytest

from support.client import b64
from support.keys import open_envelope
from support.scripted import ScriptedDaemon, refusal, result

ESCAPES = "\x1b]0;title\x07 \x9b2J \u202e"


@pytest.fixture
def scripted(folder):
    return ScriptedDaemon(folder)


def files(*names):
    return result(files={name: {"data": b64("new")} for name in names})


def sent_payload(scripted):
    return open_envelope(scripted.calls[0]["params"], scripted.key.public_pem.decode())


def test_flags_become_the_request(scripted, folder):
    (folder / "real").mkdir()
    (folder / "link").symlink_to("real")
    (folder / "tool").write_text("x")
    (folder / "tool").chmod(0o755)
    flags = (
        "--timeout 2.5s --cpu-time=1 --memory 256M --processes 64 --output-limit 1M --file-size 2M --scratch 3M "
        "--open-files 99 --stack 4M --address-space 1G --collect-limit 5M --collect-files 7 --env A=b=c --cwd sub "
        "--workspace link:overlay --mount link --mount real:/data --root link --file bin/t=tool --collect ./*.o "
        "--connect-port 1 --bind-port 2 --syscalls debug --no-cgroup -n --json"
    )
    assert scripted.cli([result()], "run", *flags.split(), "ls", "--json", cwd=folder).returncode == 0
    real = str(folder / "real")
    payload = sent_payload(scripted)
    assert payload["scope"] == {
        "limits": {
            "wall_ms": 2500,
            "cpu_ms": 1000,
            "memory_bytes": 256 << 20,
            "processes": 64,
            "output_bytes": 1 << 20,
            "file_bytes": 2 << 20,
            "scratch_bytes": 3 << 20,
            "open_files": 99,
            "stack_bytes": 4 << 20,
            "address_space_bytes": 1 << 30,
            "collect_bytes": 5 << 20,
            "collect_files": 7,
        },
        "workspace": {"path": real, "mode": "overlay"},
        "mounts": [{"path": real, "target": real}, {"path": real, "target": "/data"}],
        "root": real,
        "network": {"mode": "ports", "connect": [1], "bind": [2]},
        "syscalls": "debug",
        "cgroup": "optional",
    }
    assert payload["task"] == {
        "argv": ["ls", "--json"],
        "env": {"A": "b=c"},
        "cwd": "sub",
        "files": {"bin/t": {"data": b64("x"), "executable": True}},
        "collect": ["*.o"],
        "stream_stdin": False,
        "stream_output": False,
    }


@pytest.mark.parametrize("redirect", ["</dev/null", "<&-"])
def test_an_empty_stdin_is_not_streamed(scripted, redirect):
    scripted.cli([result()], "run", "true", prefix=["sh", "-c", f'exec "$@" {redirect}', "sh"])
    assert sent_payload(scripted)["task"]["stream_stdin"] is False


@pytest.mark.parametrize("flag", ["--workspace", "--mount", "--root"])
def test_a_folder_that_holds_the_signing_key_is_not_mounted(scripted, folder, flag):
    (folder / "link").symlink_to(".")
    done = scripted.cli([result()], "run", flag, folder / "link", "true")
    assert (done.returncode, scripted.calls) == (125, [])
    assert "signing key" in done.stderr


def test_busy_is_retried_with_the_same_envelope(scripted):
    done = scripted.cli([refusal("BUSY"), refusal("BUSY"), result(exit_code=7)], "run", "true")
    assert (done.returncode, done.stderr) == (7, "")
    assert [call["params"] for call in scripted.calls] == [scripted.calls[0]["params"]] * 3


def test_a_refusal_is_printed_as_on_the_wire(scripted):
    answer = refusal("ENFORCEMENT_UNAVAILABLE", "none delegated", control="cgroup")
    done = scripted.cli([answer], "run", "--json", "true")
    assert (done.returncode, json.loads(done.stdout)) == (125, answer)
    assert "none delegated" in done.stderr
    assert "--no-cgroup" in done.stderr


@pytest.mark.parametrize(
    ("answers", "complaint"),
    [
        ([], "closed the connection"),
        ([b"<html>\n"], "not JSON"),
        ([{"result": 7}], "does not know"),
        ([result(outcome="lost")], "lost"),
        ([result(outcome="melted", denied=7, omitted="x", changes=[], files=[1])], "melted"),
    ],
)
def test_no_verdict_is_125(scripted, folder, answers, complaint):
    done = scripted.cli(answers, "run", "--out", folder / "out", "true")
    assert done.returncode == 125
    assert complaint in done.stderr


def test_denials_are_explained_only_after_a_failure(scripted):
    denied = [{"syscall": f"call{n}", "count": 1} for n in range(9)]
    denied += [{"syscall": "ptrace", "count": 2, "hint": "debug"}, {"limit": "scratch_bytes", "count": 1}]
    denied += [{"host": "example.org:443", "count": 1}]
    assert scripted.cli([result(denied=denied)], "run", "true").stderr == ""
    (line,) = scripted.cli([result(denied=denied, exit_code=1)], "run", "true").stderr.splitlines()
    for part in ("ptrace x2", "--syscalls debug", "--scratch", "--allow example.org:443", "call0", "6 more"):
        assert part in line


@pytest.mark.parametrize(
    ("answer", "arguments"),
    [
        (refusal(ESCAPES, ESCAPES), ["run", "true"]),
        (refusal(ESCAPES, ESCAPES), ["run", "--json", "true"]),
        (
            result(
                outcome=ESCAPES,
                denied=[{"host": ESCAPES}],
                omitted=[{"path": ESCAPES, "reason": ESCAPES}],
                changes={"added": [ESCAPES]},
            ),
            ["run", "true"],
        ),
        ({"result": {"audience": ESCAPES, "runs": [{"program": ESCAPES}], "outcomes": {ESCAPES: 1}}}, ["status"]),
        (result(controls={ESCAPES: {ESCAPES: ESCAPES}}), ["doctor", "--key", "private/client.key"]),
    ],
)
def test_the_daemons_text_cannot_command_a_terminal(scripted, folder, answer, arguments):
    done = scripted.cli([answer], *arguments, cwd=folder)
    printed = done.stdout + done.stderr
    assert "title" in printed
    assert not set(printed) & set("\x1b\x07\x9b\u202e")


def test_escaped_json_means_the_same(scripted):
    answer = result(note=ESCAPES + "\x7f é 😀")
    assert json.loads(scripted.cli([answer], "run", "--json", "true").stdout) == answer["result"]


def test_out_refuses_names_that_lead_elsewhere(scripted, folder):
    names = ["../canary", "a/../../canary", str(folder / "canary"), "", ".", "a//b", "deep/" * 40 + "f", "ok/file"]
    done = scripted.cli([files(*names)], "run", "--out", folder / "out", "true")
    assert done.returncode == 125
    assert "6 more" in done.stderr
    assert not (folder / "canary").exists()
    assert sorted((folder / "out").rglob("*")) == [folder / "out/ok", folder / "out/ok/file"]


def test_out_writes_through_no_link(scripted, folder):
    out, elsewhere = folder / "out", folder / "elsewhere"
    out.mkdir()
    elsewhere.mkdir()
    (elsewhere / "canary").write_text("old")
    (out / "soft").symlink_to(elsewhere / "canary")
    (out / "dangling").symlink_to(elsewhere / "absent")
    (out / "folder").symlink_to(elsewhere)
    os.link(elsewhere / "canary", out / "hard")
    done = scripted.cli([files("soft", "dangling", "hard", "folder/canary")], "run", "--out", out, "true")
    assert done.returncode == 125
    assert "folder/canary" in done.stderr
    assert {path.name: path.read_text() for path in elsewhere.iterdir()} == {"canary": "old"}
    assert [(out / name).read_text() for name in ("soft", "dangling", "hard")] == ["new"] * 3


def test_collect_alone_saves_here_but_never_overwrites(scripted, folder):
    (folder / "kept").write_text("old")
    done = scripted.cli([files("kept", "fresh")], "run", "--collect", "*", "true", cwd=folder)
    assert done.returncode == 125
    assert "--out" in done.stderr
    assert [(folder / name).read_text() for name in ("kept", "fresh")] == ["old", "new"]


def test_collect_alone_leaves_an_overlays_other_changes_unsaved(scripted, folder):
    here = folder / "here"
    here.mkdir()
    answer = files("a.o", "x/y/b.o", "dist/z/c", "other", "x/dist")
    scripted.cli([answer], "run", "--workspace=.:overlay", "--collect=**/*.o", "--collect=dist", "true", cwd=here)
    saved = {str(path.relative_to(here)) for path in here.rglob("*") if path.is_file()}
    assert saved == {"a.o", "x/y/b.o", "dist/z/c"}


def test_receipt_is_saved_or_its_absence_is_a_failure(scripted, folder):
    path = folder / "receipt.json"
    done = scripted.cli([result()], "run", "--receipt", path, "true")
    assert (done.returncode, path.exists()) == (125, False)
    assert "no receipt" in done.stderr
    path.write_text("an older and longer receipt")
    assert scripted.cli([result(receipt={"payload": ""})], "run", "--receipt", path, "true").returncode == 0
    assert json.loads(path.read_text()) == {"payload": ""}


def test_cancel_refuses_an_ambiguous_prefix(scripted):
    status = {"result": {"runs": [{"run": "ab" + "0" * 30}, {"run": "ac" + "0" * 30}]}}
    done = scripted.cli([status], "cancel", "a")
    assert (done.returncode, len(scripted.calls)) == (125, 1)
    assert "2 live runs" in done.stderr


def test_doctor_names_the_failing_control(scripted):
    answer = refusal("ENFORCEMENT_UNAVAILABLE", "ABI 2; boot a newer kernel", control="landlock")
    done = scripted.cli([answer], "doctor", "--socket", scripted.socket)
    assert done.returncode == 1
    assert "FAILED  landlock" in done.stdout
    assert "boot a newer kernel" in done.stdout
