"""A large request or a long reload holds up nobody else. tests/sabotage/faulty_host.c makes them last."""

import contextlib
import hashlib
import json
import os
import re
import signal
import socket

import pytest

from support import MIB, stop_process, wait_until
from support.keys import open_envelope

LARGE = bytes(range(256)) * (4 * MIB // 256)
QUICK_RELOAD_KEYS = 200


@pytest.fixture
def daemon(faulty_daemon):
    return faulty_daemon.start()


@contextlib.contextmanager
def stalled(daemon, flag, action):
    flag.touch()
    try:
        begun = action()
        wait_until(lambda: "stalling" in daemon.log(), "the work to begin")
        yield begun
    finally:
        flag.unlink()


def stalled_request(daemon, client):
    return stalled(daemon, daemon.state_dir / "audit/stall", lambda: client.start(["sha256sum"], stdin=LARGE))


def stalled_reload(daemon):
    return stalled(daemon, daemon.config_dir / ".stall", lambda: daemon.signal(signal.SIGHUP))


@contextlib.contextmanager
def stopped(daemon):
    try:
        stop_process(daemon.core)
        yield
    finally:
        os.kill(daemon.core, signal.SIGCONT)


def line(call_id, method, params=None):
    return json.dumps({"jsonrpc": "2.0", "id": call_id, "method": method, "params": params}).encode() + b"\n"


def test_others_are_served_while_a_large_request_is_read(daemon, client):
    with stalled_request(daemon, client) as large:
        other = daemon.connect()
        other.run(["true"]).check()
        assert other.run(["wc", "-c"], stdin=bytes(MIB // 2)).check() == f"{MIB // 2}\n"
        assert daemon.metrics()["buffered_bytes"] > len(LARGE)
    result, digest = large.result(), hashlib.sha256(LARGE).hexdigest()
    assert result.check().split()[0] == digest
    subjects = open_envelope(result["receipt"], client.hello["receipt_key"])["subject"]
    assert {"name": "stdin", "digest": {"sha256": digest}} in subjects


def test_the_calls_behind_a_large_request_keep_their_order(daemon, client):
    envelope = client.envelope(["cat"], files={"large": LARGE}, stream_stdin=True)
    calls = line("run", "run", envelope) + line("status", "status")
    with stalled(daemon, daemon.state_dir / "audit/stall", lambda: client.send_raw(calls)):
        assert daemon.status()["runs"] == []
    assert len(client.wait("status")["runs"]) == 1


def test_a_large_request_with_no_newline_is_answered_after_a_half_close(daemon, client):
    client.send_raw(line("run", "run", client.envelope(["cat"], files={"large": LARGE}, stream_stdin=True))[:-1])
    client.socket.shutdown(socket.SHUT_WR)
    assert client.wait("run")["exit_code"] == 0


def test_a_client_may_leave_while_its_request_is_read_or_waits_for_that(daemon, client):
    with stalled_request(daemon, client) as first:
        waiting = daemon.connect()
        second = waiting.start(["true"], stdin=LARGE)
        wait_until(lambda: daemon.metrics()["buffered_bytes"] > 3.5 * len(LARGE), "the second line")
        client.close()
        waiting.close()
        wait_until(lambda: daemon.metrics()["buffered_bytes"] < MIB, "the lines to be given up")
    for run in (first, second):
        daemon.connect().submit(run.envelope).result().check()


def test_a_key_that_is_removed_while_its_request_is_read_runs_nothing(daemon, client):
    with stalled_request(daemon, client) as large:
        (daemon.config_dir / "keys/default.pub").unlink()
        daemon.reload()
    assert large.refusal().reason == "UNKNOWN_KEY"


def test_one_connections_many_calls_take_turns_with_anothers_one(daemon, client):
    other = daemon.connect()
    many = b"".join(line(number, "run", client.envelope(["sleep", "60"])) for number in range(40))
    other.call("hello")
    with stopped(daemon):
        client.send_raw(many)
        status = other.send("status")
    assert len(other.wait(status)["runs"]) < 10


def test_a_flood_of_refusals_on_many_connections_takes_one_turn_between_them(daemon, client):
    flooders = [daemon.connect() for _ in range(20)]
    for each in [*flooders, client]:
        each.call("hello")
    with stopped(daemon):
        for each in flooders:
            each.send_raw(line(1, "run") * 30)
        for _ in range(5):  # a turn each
            client.send_raw(line("hello", "hello")[:-1].ljust(1024) + b"\n")
        metrics = client.send("metrics")
    refused = re.search(r'reason="INVALID_REQUEST"} (\d+)', client.wait(metrics)["text"])
    assert len(flooders) <= int(refused[1]) < 2 * len(flooders)


def test_a_request_sent_after_the_signal_meets_the_new_configuration(daemon, client):
    held = client.hold()
    daemon.set_grant({"limits": {"wall_ms": 100_000}})
    with stalled_reload(daemon):
        too_long = daemon.connect().start(["true"], limits={"wall_ms": 200_000})
        held.write(eof=True)
        held.result().check()
        assert daemon.status()["runs"] == []
    assert too_long.refusal().reason == "SCOPE_DENIED"


def test_with_many_keys_only_what_would_be_refused_waits_for_a_reload(faulty_daemon):
    daemon = faulty_daemon
    removed_key, *_ = [daemon.add_key(f"key{number}") for number in range(QUICK_RELOAD_KEYS)]
    client = daemon.start().connect()
    new_key = daemon.add_key("new")
    daemon.set_grant({"limits": {"wall_ms": 7_200_000}})
    (daemon.config_dir / "keys/key0.pub").unlink()
    with stalled_reload(daemon):
        waiting = [
            daemon.connect(new_key).start(["true"]),
            daemon.connect().start(["true"], limits={"wall_ms": 7_200_000}),
        ]
        client.run(["true"]).check()
        doomed = daemon.connect(removed_key).hold()
    for run in waiting:
        run.result().check()
    assert doomed.result()["killed_by"] == "revocation"


def test_a_signal_during_a_reload_brings_another(daemon):
    with stalled_reload(daemon):
        new_key = daemon.add_key("new")
        daemon.signal(signal.SIGHUP)
        daemon.status()
    wait_until(lambda: "reloaded: keys 2" in daemon.log(), "the second reload")
    daemon.connect(new_key).run(["true"]).check()


def test_a_stop_during_a_reload_answers_what_waits_for_it(daemon, client):
    envelope = client.envelope(["true"])
    with stalled_reload(daemon):
        run = client.submit(envelope)
        daemon.status()
        daemon.signal(signal.SIGTERM)
        wait_until(lambda: "shutting down" in daemon.log(), "the stop")
    assert run.refusal().reason == "SHUTTING_DOWN"
    daemon.wait_exit()
