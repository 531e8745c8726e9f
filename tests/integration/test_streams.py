"""Streamed input and output, and cancelling."""

import hashlib
import os
import random
import signal
from pathlib import Path

import pytest

from support import MIB, SLOWDOWN, b64, is_alive, proc_status, stop_process, wait_until


def peak_memory(daemon):
    return sum(int(proc_status(pid)["VmHWM"].split()[0]) for pid in daemon.own_processes()) * 1024


def test_without_stdin_the_program_reads_end_of_file(client):
    assert client.run(["wc", "-c"]).check() == "0\n"


def test_stdin_that_the_program_never_reads(client):
    assert client.run("echo done", stdin=bytes(4 * MIB)).check() == "done\n"


def test_nothing_is_streamed_unless_the_task_asks(client):
    assert client.run("echo ok").check() == "ok\n"
    assert not client.started
    assert not client.streamed


def test_started_comes_first_and_the_result_last_with_empty_streams(client):
    run = client.start("echo out; echo err >&2", stream_output=True)
    assert client.receive() == {"jsonrpc": "2.0", "method": "started", "params": {"run": run.id}}
    result = run.result()
    assert (run.output(), run.output("stderr")) == (b"out\n", b"err\n")
    assert (result["run"], result.stdout, result.stderr) == (run.id, b"", b"")


def test_a_dialogue(client):
    run = client.start('while read -r n; do echo "got $n"; done; echo bye', stream_stdin=True, stream_output=True)
    for number in range(3):
        assert run.write(b"%d\n" % number) == {}
        run.wait_output(b"got %d\n" % number)
    run.write(eof=True)
    run.result().check()
    assert run.output() == b"got 0\ngot 1\ngot 2\nbye\n"


def test_signed_stdin_comes_before_streamed_stdin(client):
    run = client.start(["cat"], stdin="signed ", stream_stdin=True)
    run.write("streamed", eof=True)
    assert run.result().check() == "signed streamed"


@pytest.mark.release_only  # a sanitizer holds freed memory back
def test_100_mb_through_cat_in_bounded_memory(daemon, client):
    before = peak_memory(daemon)
    limits = {"output_bytes": 200 * MIB, "wall_ms": 600_000}
    run = client.start(["cat"], stream_stdin=True, stream_output=True, limits=limits)
    block, sent = random.randbytes(500_000 - 4), hashlib.sha256()
    for number in range(200):
        chunk = number.to_bytes(4, "big") + block
        sent.update(chunk)
        run.write(chunk)
    run.write(eof=True)
    run.result().check()
    assert len(run.output()) == 100_000_000
    assert hashlib.sha256(run.output()).digest() == sent.digest()
    assert peak_memory(daemon) - before < 24 * MIB


def test_the_output_limit_holds_when_streaming(client):
    run = client.start(["yes"], stream_output=True, limits={"output_bytes": 300_001})
    assert run.result()["outcome"] == "output_limit"
    assert run.output() == b"y\n" * 150_000 + b"y"


def test_a_client_that_does_not_read_blocks_only_its_own_workload_whose_clock_runs(daemon, client):
    run = client.start(["yes"], stream_output=True, limits={"output_bytes": 1024 * MIB, "wall_ms": int(800 * SLOWDOWN)})
    workload = daemon.sandbox_of("yes").workload
    assert daemon.connect().run("echo served").check() == "served\n"
    wait_until(lambda: not is_alive(workload), "the wall limit")
    assert run.result()["outcome"] == "wall_timeout"
    assert 0 < len(run.output()) < 16 * MIB


def test_stdin_needs_the_tasks_consent(client):
    run = client.start(["sleep", "999"], stream_output=True).wait_started()
    refusal = client.call_refused("stdin", {"run": run.id, "data": b64("x")})
    assert refusal.reason in ("STDIN_CLOSED", "FORBIDDEN")
    assert "stream_stdin" in refusal.message


def test_stdin_after_its_end(client):
    run = client.start(["sleep", "999"], stream_stdin=True)
    run.write(eof=True)
    assert client.call_refused("stdin", {"run": run.id, "data": b64("x")}).reason == "STDIN_CLOSED"


def test_stdin_that_the_program_has_closed(client):
    run = client.start("exec <&-; echo closed; exec sleep 999", stream_stdin=True, stream_output=True)
    run.wait_output(b"closed")
    assert client.call_refused("stdin", {"run": run.id, "data": b64(bytes(MIB))}).reason == "STDIN_CLOSED"


def test_stdin_from_another_connection(daemon, client):
    run = client.hold()
    refusal = daemon.connect().call_refused("stdin", {"run": run.id, "data": b64("foreign")})
    assert refusal.reason in ("FORBIDDEN", "UNKNOWN_RUN")
    run.write("own", eof=True)
    run.result().check()
    assert run.output() == b"holding\nown"


@pytest.mark.parametrize(("field", "value"), [("data", 5), ("data", "***"), ("eof", "yes"), ("end", True)])
def test_bad_stdin_params_are_named_and_the_stream_goes_on(client, field, value):
    run = client.start(["cat"], stream_stdin=True)
    refusal = client.call_refused("stdin", {"run": run.id, "data": b64("bad"), field: value})
    assert refusal.reason == "INVALID_REQUEST"
    assert field in refusal.message
    run.write("good", eof=True)
    assert run.result().check() == "good"


def test_stdin_takes_one_mebibyte_at_most(client):
    run = client.start(["wc", "-c"], stream_stdin=True)
    assert client.call_refused("stdin", {"run": run.id, "data": b64(bytes(MIB + 1))}).reason == "TOO_LARGE"
    run.write(bytes(MIB), eof=True)
    assert int(run.result().check()) == MIB


def test_blocked_stdin_stops_neither_the_connection_nor_a_cancel(client):
    run = client.start(["sleep", "999"], stream_stdin=True).wait_started()
    chunk = {"run": run.id, "data": b64(bytes(MIB))}
    blocked = client.send("stdin", chunk)
    assert client.call_refused("stdin", chunk).reason in ("INVALID_REQUEST", "BUSY")
    assert blocked not in client.answers
    run.cancel()
    assert run.result()["outcome"] == "cancelled"
    assert client.wait_refusal(blocked).reason == "STDIN_CLOSED"


def test_cancel_keeps_the_output_so_far(daemon, client):
    run = client.start("trap '' TERM INT HUP; echo before; exec sleep 999")
    workload = daemon.sandbox_of("sleep").workload
    assert run.cancel() == {}
    result = run.result()
    assert (result["outcome"], result["killed_by"], result.stdout) == ("cancelled", "client", b"before\n")
    assert not is_alive(workload)


def test_an_operator_may_cancel_any_run(daemon, client):
    run = client.hold()
    daemon.connect().call("cancel", {"run": run.id})
    result = run.result()
    assert (result["outcome"], result["killed_by"]) == ("cancelled", "operator")


@pytest.mark.parametrize("method", ["stdin", "cancel"])
def test_an_unknown_or_finished_run(client, method):
    extra = {"data": "", "eof": True} if method == "stdin" else {}
    assert client.call_refused(method, {"run": os.urandom(16).hex(), **extra}).reason == "UNKNOWN_RUN"
    finished = client.run(["true"])["run"]
    assert client.call_refused(method, {"run": finished, **extra}).reason in ("UNKNOWN_RUN", "STDIN_CLOSED")


HOLD_A_PIPE = {
    "stdout": "b.send(b'x' * 200)\nwhile True: os.splice(a.fileno(), 1, 1)",
    "stdin": "a.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)\nwhile True: os.splice(0, a.fileno(), 4096)",
}


@pytest.mark.parametrize("stream", HOLD_A_PIPE)
def test_a_workload_that_holds_a_pipes_lock_stalls_only_itself(daemon, client, stream):
    script = f"import os, socket\na, b = socket.socketpair()\n{HOLD_A_PIPE[stream]}"
    run = client.start(["python3", "-c", script], stdin=bytes(32768), stream_stdin=True, limits={"wall_ms": 600_000})
    workload = daemon.sandbox_of("python3").workload
    splice = {"x86_64": "275", "aarch64": "76"}[os.uname().machine]
    wait_until(lambda: Path(f"/proc/{workload}/syscall").read_text().split()[0] == splice, "the splice to block")
    run.write("more")
    assert daemon.connect().run("echo served").check() == "served\n"
    run.cancel()
    assert run.result()["outcome"] == "cancelled"


def test_stdin_goes_on_after_both_outputs_have_closed(client):
    assert client.run('exec >&- 2>&-; [ "$(wc -c)" = 1048576 ]', stdin=bytes(MIB)).check() == ""


def test_output_that_died_with_the_launcher_is_not_passed_off_as_whole(daemon, client):
    run = client.start("exec sleep 999", stream_output=True)
    sandbox = daemon.sandbox_of("sleep")
    stop_process(sandbox.launcher)
    os.kill(sandbox.workload, signal.SIGTERM)
    wait_until(lambda: not is_alive(sandbox.supervisor), "the verdict")
    os.kill(sandbox.launcher, signal.SIGKILL)
    assert run.result()["outcome"] == "lost"
