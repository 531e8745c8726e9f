"""The command line against a real daemon and real sandboxes."""

import json
import os
import pty
import signal
import subprocess

import pytest

from support.client import unb64
from support.host import MIB
from support.processes import is_alive, proc_status
from support.waiting import patience, wait_until


def test_streams_and_status_are_the_programs(daemon):
    done = daemon.cli("run", "--", "sh", "-c", r"cat; printf '\377\0\033' >&2; exit 124", input=b"\xfe\0in")
    assert (done.returncode, done.stdout, done.stderr) == (124, b"\xfe\0in", b"\xff\0\x1b")


@pytest.mark.parametrize(
    ("arguments", "status", "explanation"),
    [
        (["sh", "-c", "kill -SEGV $$"], 139, "SIGSEGV"),
        (["--timeout", "200ms", "sleep", "60"], 124, "of 200ms (wall_timeout); --timeout"),
        (["--cpu-time", "200ms", "sh", "-c", "while :; do :; done"], 124, "--cpu-time"),
        (["yes"], 137, "of 8M (output_limit); --output-limit"),
        pytest.param(
            ["--memory", "32M", "dd", "if=/dev/zero", "of=/dev/null", "bs=128M", "count=1"],
            137,
            "--memory",
            marks=pytest.mark.cgroup,
        ),
        (["no-such-program"], 127, "no-such-program was not found"),
        (["/etc/passwd"], 126, "Permission denied"),
        (["--cwd", "absent", "true"], 126, "--cwd"),
        (["--timeout", "24h", "true"], 125, "SCOPE_DENIED"),
    ],
)
def test_every_other_ending_has_a_status_and_one_line(daemon, arguments, status, explanation):
    done = daemon.cli("run", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1), done.stderr
    assert explanation in done.stderr


def test_json_carries_the_streams(daemon):
    done = daemon.cli("run", "--json", "--", "sh", "-c", "cat; echo err >&2; exit 3", input="in")
    result = json.loads(done.stdout)
    assert (done.returncode, unb64(result["stdout"]), unb64(result["stderr"])) == (3, b"in", b"err\n")


def test_stdin_is_forwarded_as_it_arrives(daemon):
    with daemon.start_cli("run", "cat", bufsize=0) as process:
        for line in (b"one\n", b"two\n"):
            process.stdin.write(line)
            assert process.stdout.readline() == line
        process.stdin.close()
        assert process.wait(patience()) == 0


def test_100_mb_pass_through_cat_in_bounded_memory(daemon):
    block = os.urandom(MIB)
    source = daemon.folder / "input"
    source.write_bytes(block * 100)
    with (
        subprocess.Popen(["cat", source, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as feeder,
        daemon.start_cli("run", "--output-limit", "200M", "--timeout", "5m", "cat", stdin=feeder.stdout) as process,
    ):
        same = [process.stdout.read(MIB) == block for _ in range(100)]
        peak_kib = int(proc_status(process.pid)["VmHWM"].split()[0])
        feeder.stdin.close()
        assert (process.stdout.read(), process.wait(patience())) == (b"", 0)
    assert all(same)
    assert peak_kib < 32 * 1024


def test_a_program_that_stops_reading_is_no_error(daemon):
    with open("/dev/zero", "rb") as endless:
        done = daemon.cli("run", "--", "sh", "-c", "head -c 3; exec <&-; sleep 0.2", stdin=endless)
    assert (done.returncode, done.stdout, done.stderr) == (0, "\0\0\0", "")


@pytest.mark.parametrize("flags", [["-n"], ["--timeout", "24h"]])
def test_stdin_stays_unread_with_n_or_after_a_refusal(daemon, folder, flags):
    (folder / "input").write_text("for the next command")
    with (folder / "input").open() as shared:
        assert daemon.cli("run", *flags, "cat", stdin=shared).stdout == ""
        assert shared.read() == "for the next command"


def test_a_closed_stdout_ends_the_run_quietly(daemon):
    with daemon.start_cli("run", "--output-limit", "1G", "yes") as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert (process.wait(patience()), process.stderr.read()) == (141, b"")
    assert daemon.status()["outcomes"]["cancelled"] == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", [["sleep", "60"], ["yes"]], ids=["idle", "blocked on stdout"])
def test_a_signal_cancels_the_run(daemon, number, command):
    with daemon.start_cli("run", *command, prefix=["env", "--default-signal"]) as process:
        workload = daemon.sandbox_of(command[0]).workload
        process.send_signal(number)
        assert process.wait(patience()) == 128 + number
    assert not is_alive(workload)


def test_a_terminal_gets_no_control_codes(daemon):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        daemon.cli("run", "printf", r"\033[2J \302\2332J \2332J\té€\n", stdout=terminal)
        assert screen.readline().decode() == "?[2J ¿2J ?2J\té€\r\n"


def test_a_busy_daemon_is_waited_for(make_daemon):
    daemon = make_daemon(settings={"max_running": 1, "max_queued": 0})
    holder = daemon.connect().hold()
    with daemon.start_cli("run", "cat") as process:
        wait_until(lambda: daemon.status()["refusals"].get("BUSY", 0) >= 2, "two refusals")
        holder.write(eof=True)
        assert process.communicate(b"kept", patience()) == (b"kept", b"")


def test_a_program_goes_in_and_another_comes_out(daemon, folder):
    (folder / "tool").write_text("#!/bin/sh\nmkdir bin; cp tool bin/copy; echo text > notes; ln -s notes link\n")
    (folder / "tool").chmod(0o755)
    done = daemon.cli("run", "--file", "tool", "--collect", "*", "--out", "new/out", "./tool", cwd=folder)
    assert (done.returncode, done.stderr) == (0, "sallyport: not collected: link (symlink)\n")
    out = folder / "new/out"
    assert (out / "bin/copy").read_text() == (folder / "tool").read_text()
    assert [os.access(out / name, os.X_OK) for name in ("bin/copy", "notes")] == [True, False]


def test_a_failure_says_what_was_denied(daemon, probe, folder):
    source = "#include <sys/ptrace.h>\nint main(void) { return ptrace(PTRACE_TRACEME, 0, 0, 0) != 0; }"
    (folder / "trace").write_bytes(unb64(probe(source)["data"]))
    (folder / "trace").chmod(0o755)
    done = daemon.cli("run", "--file", folder / "trace", "./trace")
    assert (done.returncode, done.stderr) == (1, "sallyport: the sandbox denied ptrace (--syscalls debug allows it)\n")


def test_the_users_socket_and_key_are_the_defaults(daemon, cli, folder):
    (folder / "sallyport").mkdir()
    (folder / "sallyport/socket").symlink_to(daemon.socket)
    (folder / "sallyport/client.key").symlink_to(daemon.key_file)
    env = {"SALLYPORT_SOCKET": None, "XDG_RUNTIME_DIR": folder, "XDG_CONFIG_HOME": folder}
    assert cli("run", "--no-cgroup", "echo", "found", env=env).stdout == "found\n"


@pytest.mark.parametrize("stream", [False, True])
def test_sign_then_send(daemon, stream):
    task = {"argv": ["sh", "-c", "cat; echo out; exit 3"], "stream_output": stream, "stream_stdin": stream}
    envelope = daemon.cli("sign", "-", input=json.dumps({"scope": {"cgroup": "optional"}, "task": task})).stdout
    done = daemon.cli("send", "-", input=envelope)
    result = json.loads(done.stdout)
    assert (done.returncode, result["exit_code"], unb64(result["stdout"])) == (0, 3, b"out\n")
    again = daemon.cli("send", "-", input=envelope)
    assert (again.returncode, json.loads(again.stdout)["error"]["data"]["reason"]) == (125, "REPLAYED")


def test_status_shows_a_run_and_cancel_ends_it(daemon):
    with daemon.start_cli("run", "sleep", "60") as process:
        daemon.sandbox_of("sleep")
        (run,) = json.loads(daemon.cli("status", "--json").stdout)["runs"]
        row = daemon.cli("status").stdout.splitlines()[-1].split()
        assert [*row[:3], row[-1]] == [run["run"], "default", "running", "sleep"]
        assert daemon.cli("cancel", run["run"][:4]).returncode == 0
        assert process.wait(patience()) == 137
        assert b"operator" in process.stderr.read()
    assert "UNKNOWN_RUN" in daemon.cli("cancel", run["run"]).stderr
    assert "outcomes  cancelled 1\n" in daemon.cli("status").stdout
