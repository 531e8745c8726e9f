"""Placement, the queue, streams, and what a gateway makes of bad calls."""

import hashlib
import itertools
import json
import os
import signal
import socket
import time

from support import MIB, b64, proc_status, wait_until
from support.keys import open_envelope
from support.schemas import validator


def test_runs_go_to_hosts_with_room_and_each_signs_its_own(fleet, client):
    validator("hello").validate(client.hello)
    runs = [client.hold(), client.hold()]
    for run in runs:
        run.write(eof=True)
    results = [run.result() for run in runs]
    assert {fleet.signer(result) for result in results} == set(fleet.hosts)
    for result in results:
        validator("result").validate(result)
        statement = open_envelope(result["receipt"], fleet.signer(result).receipt_key.read_text())
        assert statement["predicate"]["audience"] == "main"


def test_a_full_fleet_queues_by_key_and_then_says_busy(fleet):
    gateway = fleet.start(max_running=1, max_queued=2)
    greedy, modest = gateway.connect(), gateway.connect(fleet.other_key)
    held = [greedy.hold(), greedy.hold()]
    queued = [greedy.start(["cat"], stream_stdin=True) for _ in range(4)]
    assert "queue of 4 runs" in greedy.refused(["true"]).message

    late = modest.start(["echo", "served"])
    assert queued.pop().refusal().reason == "BUSY"
    held[0].write(eof=True)
    assert late.result().check() == "served\n"
    for run in [held[1], *queued]:
        run.write(eof=True)
        run.result().check()


def test_keys_that_no_host_knows_cannot_push_others_out_of_the_queue(fleet):
    gateway = fleet.start(hosts=1, max_running=1, max_queued=6)
    client, stranger = gateway.connect(), gateway.connect()
    held = client.hold()
    queued = [client.start(["true"]) for _ in range(3)]
    gateway.wait_queued(3)
    forged = []
    for number in range(8):
        envelope = stranger.envelope(["true"])
        envelope["signatures"][0]["keyid"] = f"{number:064x}"
        forged.append(stranger.submit(envelope))
    wait_until(lambda: gateway.status()["refusals"].get("BUSY") == 5, "five refusals")
    held.write(eof=True)
    assert [run.result()["outcome"] for run in queued] == ["exited"] * 3
    assert sorted(run.refusal().reason for run in forged) == ["BUSY"] * 5 + ["UNKNOWN_KEY"] * 3


def test_an_idle_key_gets_a_place_that_daemons_keep_for_such_keys(fleet):
    gateway = fleet.start(hosts=1)
    greedy = gateway.connect()
    for _ in range(gateway.status()["capacity"]["max_running"]):
        greedy.hold()
    greedy.start(["true"])
    gateway.wait_queued(1)
    gateway.connect(fleet.other_key).run(["true"]).check()
    gateway.wait_queued(1)


def test_a_key_that_its_grant_holds_back_does_not_hold_up_another(fleet):
    gateway = fleet.start(hosts=1, max_running=3, grant={"max_running": 1})
    bound = gateway.connect()
    held = bound.hold()
    waiting = [bound.start(["true"]) for _ in range(5)]
    gateway.connect(fleet.other_key).run(["true"]).check()
    held.write(eof=True)
    for run in waiting:
        run.result().check()


def test_gateways_take_turns_at_a_full_host(fleet):
    first = fleet.start(hosts=1, max_running=1)
    second = fleet.add_gateway()
    busy = first.connect()
    held = busy.hold()
    backlog = [busy.start("cat; sleep 0.05", stream_stdin=True) for _ in range(30)]
    single = second.connect().start(["true"])
    second.wait_queued(1)
    for run in [held, *backlog]:
        second.status()  # it can take a turn only while it has a processor
        run.write(eof=True)
    for run in [single, *backlog]:
        run.result().check()
    assert fleet.hosts[0].released().index(single.id) < len(backlog) // 3


def test_a_request_that_would_expire_in_the_queue_waits_at_a_host(fleet, client):
    held = [client.hold(), client.hold()]
    expires_at = int(time.time()) + 5
    waiting = client.submit(fleet.key.sign(client.payload(["echo", "late"]) | {"expires_at": expires_at}))
    wait_until(lambda: time.time() > expires_at, "the request to expire")
    for run in held:
        run.write(eof=True)
    assert waiting.result().check() == "late\n"


def test_large_messages_and_streams_pass_through_small_nats_messages(fleet):
    fleet.add_server(config="max_payload: 4096")
    client = fleet.start(hosts=1).connect()
    data = os.urandom(3 * MIB)
    assert client.run(["cat"], stdin=data).stdout == data

    run = client.start(["cat"], stream_stdin=True, stream_output=True)
    for start in range(0, len(data), MIB):
        run.write(data[start : start + MIB])
    run.write(eof=True)
    run.result().check()
    assert run.output() == data


def test_streams_are_whole_when_messages_are_dropped(fleet, wire):
    counter, dropped = itertools.count(), []
    fleet.flags = wire.flags
    client = fleet.start(hosts=1).connect()
    wire.alter = lambda subject, data: dropped.append(1) if subject.endswith(".0") and next(counter) % 9 == 0 else data
    data = os.urandom(MIB // 2)
    run = client.start(["cat"], stdin=data, stream_output=True)
    run.result().check()
    assert run.output() == data
    assert len(dropped) >= 2


def test_a_client_that_does_not_read_holds_up_its_program_and_nobody_else(fleet):
    gateway = fleet.start(hosts=1)
    slow, size = gateway.connect(), 64 * MIB
    run = slow.start(["head", "-c", str(size), "/dev/zero"], stream_output=True, limits={"output_bytes": size})
    writer = fleet.hosts[0].daemon.sandbox_of("head").workload

    def written():
        with open(f"/proc/{writer}/io") as counts:
            return int(dict(line.split() for line in counts)["wchar:"])

    def has_stalled():
        before = written()
        time.sleep(0.5)
        return written() == before

    wait_until(has_stalled, "the program to block")
    assert written() < size // 4
    for process in (gateway.process, fleet.hosts[0].agent.process):
        assert int(proc_status(process.pid)["RssAnon"].split()[0]) * 1024 < size // 2
    gateway.connect().run(["true"]).check()
    run.result().check()
    assert hashlib.sha256(run.output()).digest() == hashlib.sha256(bytes(size)).digest()


def test_stdin_that_is_sent_early_follows_the_run_out_of_the_queue(client):
    held = [client.hold(), client.hold()]
    run = client.start(["cat"], stream_stdin=True)
    written = client.send("stdin", {"run": run.id, "data": b64("early"), "eof": True})
    held[0].write(eof=True)
    assert (client.wait(written), run.result().check()) == ({}, "early")


def test_cancel_works_in_the_queue_and_on_a_host(fleet, gateway, client):
    held = [client.hold(), client.hold()]
    queued = client.start(["true"])
    queued.cancel()
    assert queued.refusal().reason == "CANCELLED"

    stranger = gateway.connect()
    stranger.call("renounce")
    for method in ("cancel", "stdin"):
        assert stranger.call_refused(method, {"run": held[0].id}).reason == "FORBIDDEN"
    held[0].cancel()
    assert gateway.cli("cancel", held[1].id).returncode == 0
    assert [run.result()["outcome"] for run in held] == ["cancelled"] * 2
    assert fleet.releases(queued.id) == 0


def test_a_half_close_ends_stdin_and_a_close_cancels(fleet, gateway):
    polite, rude = gateway.connect(), gateway.connect()
    ending, abandoned = polite.hold(), rude.hold()
    polite.socket.shutdown(socket.SHUT_WR)
    ending.result().check()
    rude.close()
    daemon = fleet.runner(abandoned.id).daemon
    wait_until(lambda: daemon.status()["outcomes"] == {"cancelled": 1}, "the cancellation")


def test_a_host_drains_and_leaves_and_another_joins(fleet, gateway, client):
    held = client.hold()
    leaving = fleet.runner(held.id)
    staying = fleet.other(leaving)
    staying.agent.signal(signal.SIGUSR1)
    leaving.agent.signal(signal.SIGTERM)
    for host in fleet.hosts:
        gateway.wait_state(host, "draining")
    assert "every host of the fleet is draining" in client.refused(["true"]).message

    held.write(eof=True)
    held.result().check()
    assert leaving.agent.wait_exit() == 0
    gateway.wait_state(leaving, None)
    newcomer = fleet.add_host()
    assert fleet.signer(client.run(["true"])) is newcomer
    staying.agent.signal(signal.SIGUSR2)
    newcomer.agent.stop()
    gateway.wait_state(staying, "ready")
    assert fleet.signer(client.run(["true"])) is staying


def test_a_gateway_that_is_told_to_stop_finishes_what_hosts_have(gateway, client):
    held = [client.hold(), client.hold()]
    queued = client.start(["true"])
    gateway.wait_queued(1)
    gateway.signal(signal.SIGTERM)
    assert queued.refusal().reason == "SHUTTING_DOWN"
    for run in held:
        run.write(eof=True)
        run.result().check()
    assert gateway.wait_exit() == 0
    assert not gateway.socket.exists()


def test_bad_calls_are_refused_and_the_connection_goes_on(fleet, client):
    for line, code in ((b"{", -32700), (b"[]", -32600), (b'{"jsonrpc": "2.0", "method": "hello"}', -32600)):
        client.send_raw(line + b"\n")
        assert client.wait_refusal(None).code == code
    client.send_raw(b"x" * (32 * MIB + 1) + b"\n")
    assert client.wait_refusal(None).reason == "TOO_LARGE"
    assert client.call_refused("rnu").code == -32601
    assert "payloadType" in client.call_refused("run", {}).message
    assert "payload" in client.submit(fleet.key.sign(b"[1]")).refusal().message
    assert client.call_refused("stdin", {"run": "0" * 32}).reason == "UNKNOWN_RUN"

    def refusal(**changes):
        return client.submit(fleet.key.sign(client.payload(["true"]) | changes)).refusal()

    assert refusal(audience="elsewhere").reason == "WRONG_AUDIENCE"
    assert refusal(session="a.> *\r\nPUB x 0").reason == "INVALID_REQUEST"
    assert "600 s from now" in refusal(expires_at=int(time.time()) + 3600).message
    assert "scope.novelty" in refusal(scope={"novelty": 1}).message  # the daemon's words: it was passed on
    client.send_raw(
        json.dumps({"jsonrpc": "2.0", "id": 'an "id"', "method": "run", "params": client.envelope("true")}).encode()
        + b"\n"
    )
    assert client.wait('an "id"')["outcome"] == "exited"
