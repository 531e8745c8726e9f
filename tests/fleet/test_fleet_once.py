"""An envelope runs at most once in the fleet, whatever dies."""

import json
import os
import signal
import time

import pytest
from network import BUCKET, FRAME, OPEN

from support import REPOSITORY, Refusal, b64, compile_probe, proc_status, wait_until
from support.keys import run_id
from support.schemas import validator

CLAIM_V1 = REPOSITORY / "tests/fixtures/claim-v1.json"

# Puts time() ahead by a second for each byte of a file.
CLOCK_AHEAD = """
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

time_t time(time_t *out)
{
    struct timespec now;
    struct stat ahead = { 0 };

    clock_gettime(CLOCK_REALTIME, &now);
    stat(getenv("CLOCK_AHEAD"), &ahead);
    now.tv_sec += ahead.st_size;
    return out ? *out = now.tv_sec : now.tv_sec;
}
"""


def answer_of(run):
    try:
        return run.result()["outcome"]
    except Refusal as refusal:
        return refusal.reason


def test_an_envelope_runs_once_however_it_is_sent(fleet, gateway, client):
    clients = [client, fleet.add_gateway().connect()]
    for _ in range(10):
        envelope = client.envelope(["true"])
        runs = [each.submit(envelope) for each in clients for _ in range(2)]
        assert sorted(map(answer_of, runs)) == ["REPLAYED"] * 3 + ["exited"]
        assert fleet.releases(run_id(envelope)) == 1

    first = fleet.runner(run_id(envelope))
    first.agent.signal(signal.SIGUSR1)
    gateway.wait_state(first, "draining")
    again = client.submit(envelope).refusal()
    assert (again.reason, again.data["state"], fleet.signer(again.data)) == ("REPLAYED", "finished", first)
    first.agent.stop()
    gateway.wait_state(first, None)
    assert client.submit(envelope).refusal().data == {"state": "lost", "reason": "REPLAYED"}
    assert fleet.releases(run_id(envelope)) == 1


def test_a_refusal_frees_the_claim_for_another_host(fleet, nats):
    gateway = fleet.start(hosts=1)
    client = gateway.connect()
    envelope = client.envelope(["true"], syscalls="debug")
    assert client.submit(envelope).refusal().reason == "SCOPE_DENIED"
    assert nats().claim(run_id(envelope)) is None

    fleet.hosts[0].agent.stop()
    generous = fleet.add_host(grant={"syscalls": ["debug"]})
    client.submit(envelope).result().check()
    claim = nats().claim(run_id(envelope))
    assert claim["host"] == generous.key_id
    assert claim.keys() == json.loads(CLAIM_V1.read_text()).keys()


def test_a_forged_copy_of_an_envelope_does_not_free_its_claim(fleet, client, nats):
    envelope = client.envelope(["true"])
    host = fleet.signer(client.submit(envelope).result())
    forged = envelope | {"signatures": client.envelope(["false"])["signatures"]}
    assert client.submit(forged).refusal().reason == "BAD_SIGNATURE"
    assert nats().claim(run_id(envelope))["host"] == host.key_id


@pytest.mark.parametrize("record", [CLAIM_V1.read_bytes(), b'{"version": 2}'], ids=["version 1", "unreadable"])
def test_a_stored_claim_is_honoured(fleet, client, nats, record):
    envelope = client.envelope(["true"])
    assert "seq" in nats().ask(f"$KV.{BUCKET}.{run_id(envelope)}", record)
    assert client.submit(envelope).refusal().data["state"] == "lost"
    assert fleet.releases(run_id(envelope)) == 0


def test_both_of_a_pair_are_claimed(fleet, client, nats):
    """Whichever of the two has run, the pair can go only to that host, and the other is left free."""
    for spent in (0, 1):
        envelopes = sorted((client.envelope(["true"]) for _ in range(2)), key=run_id)
        assert "seq" in nats().ask(f"$KV.{BUCKET}.{run_id(envelopes[spent])}", CLAIM_V1.read_bytes())
        refusal = client.call_refused("pair", {"first": envelopes[1], "second": envelopes[0]})
        assert refusal.reason == "REPLAYED"
        client.submit(envelopes[1 - spent]).result().check()
    assert "same request" in client.call_refused("pair", {"first": envelopes[0], "second": envelopes[0]}).message


def test_a_pair_runs_on_one_host_and_once(fleet, nats):
    client = fleet.start(max_running=2).connect()
    held = client.hold()
    tie = {"pair": "0123456789abcdef"}
    first, second = (fleet.key.sign(client.payload(command) | tie) for command in ("echo 7", "read n; exit $n"))
    answer = client.call("pair", {"first": first, "second": second})
    host = fleet.other(fleet.runner(held.id))
    assert (answer["second"]["exit_code"], fleet.signer(answer["first"]), fleet.signer(answer["second"])) == (
        7,
        host,
        host,
    )
    assert [nats().claim(run_id(envelope))["host"] for envelope in (first, second)] == [host.key_id] * 2
    assert client.call_refused("pair", {"first": second, "second": first}).reason == "REPLAYED"


def test_nothing_runs_when_no_claim_can_be_made_but_for_a_hosts_own_audience(fleet, client, nats):
    assert nats().ask(f"$JS.API.STREAM.DELETE.KV_{BUCKET}")["success"]
    run = client.start(["true"])
    refusal = run.refusal()
    assert refusal.reason == "BUSY" and "cannot be claimed" in refusal.message
    assert fleet.releases(run.id) == 0

    for host in fleet.hosts * 2:
        envelope = fleet.key.sign(client.payload(["true"]) | {"audience": host.name})
        assert fleet.signer(client.submit(envelope).result()) is host
        assert fleet.other(host).daemon.connect().submit(envelope).refusal().reason == "WRONG_AUDIENCE"


def test_a_claim_that_is_dropped_on_its_way_is_made_again(fleet, wire):
    fleet.add_host(wire.flags)
    client = fleet.add_gateway().connect()
    dropped = []
    wire.alter = lambda subject, data: dropped.append(1) if subject.startswith("$KV") and not dropped else data
    client.run(["true"]).check()
    assert dropped


def test_when_a_host_dies_its_run_is_lost_and_the_rest_runs_elsewhere(fleet, wire):
    for _ in range(2):
        fleet.add_host(max_running=2)
    gateway = fleet.add_gateway(wire.flags)
    client = gateway.connect()
    released = client.hold()
    victim = fleet.runner(released.id)
    survivor = fleet.other(victim)
    blocker = client.hold()
    assert fleet.runner(blocker.id) is survivor
    # A host that has died gets work for about a second more, so the next calls are sent now and arrive after its death.
    wire.alter = lambda subject, data: None if subject.endswith(".0") and FRAME.unpack_from(data)[1] == OPEN else data
    unreleased = [client.start(["cat"], stream_stdin=True) for _ in range(2)]
    wait_until(
        lambda: [run.get("host") for run in gateway.status()["runs"]].count(victim.name) == 2, "a run to be sent"
    )
    victim.kill()
    died_at = time.monotonic()
    wire.alter = lambda subject, data: data

    result = released.result()
    assert time.monotonic() - died_at < 5
    validator("fleet-lost").validate(result)
    assert (result["outcome"], result["run"], result["receipt"]) == ("lost", released.id, None)
    for run in [blocker, *unreleased]:
        run.write(eof=True)
        assert fleet.signer(run.result()) is survivor
    assert client.submit(released.envelope).refusal().data["state"] == "lost"
    assert fleet.releases(released.id) == 1


def test_when_only_the_daemon_dies_what_it_had_queued_runs_elsewhere(fleet):
    gateway = fleet.start(hosts=1, max_running=2, grant={"max_running": 1})
    client, victim = gateway.connect(), fleet.hosts[0]
    released, queued = client.hold(), client.start(["echo", "moved"])
    wait_until(lambda: victim.daemon.status()["queued"] == 1, "the daemon to queue it")
    survivor = fleet.add_host()
    victim.daemon.kill()
    assert released.result()["outcome"] == "lost"
    assert fleet.signer(queued.result()) is survivor

    gateway.wait_state(victim, None)
    victim.daemon.start()
    gateway.wait_state(victim, "ready")


def states(host):
    return [run["state"] for run in host.daemon.status()["runs"]]


def tied(fleet, client, *commands):
    first, second = (fleet.key.sign(client.payload(command) | {"pair": "0123456789abcdef"}) for command in commands)
    return {"first": first, "second": second}


@pytest.mark.parametrize("what_dies", ["host", "daemon"])
def test_what_was_still_being_built_runs_elsewhere(fleet, what_dies):
    client, victim = fleet.start(hosts=1, max_running=4).connect(), fleet.hosts[0]
    victim.daemon.signal(signal.SIGSTOP)  # the monitor, which builds
    run, pair = client.start(["cat"], stream_stdin=True), client.send("pair", tied(fleet, client, "true", "true"))
    client.send("stdin", {"run": run.id, "data": b64(b"moved"), "eof": True})
    wait_until(lambda: states(victim) == ["starting"] * 3, "the building to begin")
    survivor = fleet.add_host()
    (victim if what_dies == "host" else victim.daemon).kill()
    result = run.result()
    assert (result["outcome"], result.stdout) == ("exited", b"moved")
    assert fleet.signer(client.wait(pair)["first"]) is survivor
    assert victim.released() == []


def test_a_run_is_held_until_it_is_claimed_and_not_after_its_agent(fleet, wire):
    host = fleet.add_host(wire.flags)
    client, dropped = fleet.add_gateway().connect(), []
    survivor = fleet.add_host(start=False)
    wire.alter = lambda subject, data: dropped.append(1) if subject.startswith("$KV") else data
    run = client.start(["true"])
    wait_until(lambda: dropped, "the claim")
    assert (states(host), host.daemon.status()["running"]) == (["starting"], 1)
    host.agent.kill()
    wait_until(lambda: not states(host), "the run to be dropped")
    survivor.agent.start()
    assert (fleet.signer(run.result()), host.released()) == (survivor, [])


def test_a_hosts_refusal_does_not_hide_that_another_has_run_the_request(fleet):
    gateway = fleet.start(hosts=1, grant={"syscalls": ["debug"]})
    client = gateway.connect()
    envelope = client.envelope(["true"], syscalls="debug")
    client.submit(envelope).result().check()
    fleet.add_host()
    fleet.hosts[0].agent.signal(signal.SIGUSR1)
    gateway.wait_state(fleet.hosts[0], "draining")
    assert client.submit(envelope).refusal().data["state"] == "finished"


def test_a_run_that_expires_in_a_daemons_queue_is_claimed_then(fleet, nats):
    client, store = fleet.start(hosts=1, max_running=2, grant={"max_running": 1}).connect(), nats()
    blocker = client.hold()
    run = client.submit(fleet.key.sign(client.payload(["true"]) | {"expires_at": int(time.time()) + 3}))
    wait_until(lambda: "queued" in states(fleet.hosts[0]), "the daemon to queue it")
    assert store.claim(run.id) is None
    wait_until(lambda: store.claim(run.id), "the claim")
    blocker.cancel()
    run.result().check()


@pytest.mark.parametrize(("late_s", "outcome"), [(30, "exited"), (61, "lost")])
def test_a_claim_long_after_expiry_releases_nothing(fleet, nats, late_s, outcome):
    """Another host may have run the request, and its claim may have run out since."""
    fleet.add_server()
    host, ahead = fleet.add_host(start=False), fleet.folder / "ahead"
    host.agent.env = {
        "LD_PRELOAD": compile_probe(CLOCK_AHEAD, "-shared", "-fPIC"),
        "CLOCK_AHEAD": ahead,
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }
    host.agent.start()
    client = fleet.add_gateway().connect()
    host.daemon.signal(signal.SIGSTOP)  # the monitor, which builds
    expires_at = int(time.time()) + 60
    run = client.submit(fleet.key.sign(client.payload(["true"]) | {"expires_at": expires_at}))
    wait_until(lambda: states(host) == ["starting"], "the building to begin")
    ahead.write_bytes(bytes(expires_at + late_s - int(time.time())))
    host.daemon.signal(signal.SIGCONT)
    assert answer_of(run) == outcome
    wait_until(lambda: not states(host), "the run to go")
    assert (fleet.releases(run.id), nats().claim(run.id) is not None) == (outcome == "exited",) * 2


def wait_held(holder):
    while (message := holder.receive()).get("method") != "held":
        pass
    validator("daemon-message").validate(message)
    return message["params"]


def test_a_run_whose_sandbox_dies_while_it_is_held_is_refused_and_not_spent(fleet):
    host = fleet.add_host(["--nats", "unused"], start=False)
    holder = host.daemon.connect(fleet.key)
    holder.call("hold")
    run = holder.start(["true"])
    held = wait_held(holder)
    (supervisor,) = (pid for pid in host.daemon.processes() if proc_status(pid)["NSpid"].split()[1:] == ["1"])
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not host.daemon.processes(), "the sandbox to go")
    holder.call("release", held)
    refusal = run.refusal()
    assert refusal.reason == "BUSY" and "ended while the run was held" in refusal.message
    assert (host.released(), host.daemon.status()["running"]) == ([], 0)

    again = holder.submit(run.envelope)
    holder.call("release", wait_held(holder))
    again.result().check()


def test_held_runs_do_not_keep_their_keys_others_from_being_built(fleet):
    count = max(os.cpu_count(), 2) + 1  # more than a key may have under construction
    holder = fleet.add_host(["--nats", "unused"], start=False, max_running=count).daemon.connect(fleet.key)
    holder.call("hold")
    runs = [holder.start(["true"]) for _ in range(count)]
    for held in [wait_held(holder) for _ in runs]:
        holder.call("release", held)
    for run in runs:
        run.result().check()


def test_a_daemon_holds_for_one_connection_and_for_a_while(fleet):
    daemon = fleet.add_host(["--nats", "unused"], start=False, max_running=4).daemon
    holder, other = daemon.connect(fleet.key), daemon.connect(fleet.key)
    holder.call("hold")

    forgotten = holder.start(["true"])
    assert other.call_refused("release", wait_held(holder)).reason == "FORBIDDEN"
    assert "not held" in other.call_refused("release", {"run": other.hold().id}).message

    pair = tied(fleet, holder, "true", "true")
    call = holder.send("pair", pair)
    (partner,) = {run_id(envelope) for envelope in pair.values()} - {(held := wait_held(holder))["run"]}
    holder.send_raw(
        b"".join(
            json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}).encode() + b"\n"
            for method, params in (("cancel", {"run": partner}), ("release", held))
        )
    )
    assert holder.wait_refusal(call).reason == "CANCELLED"

    assert "held for 10000 ms" in forgotten.refusal().message
    assert len(fleet.hosts[0].released()) == 1
    again = holder.submit(forgotten.envelope)
    holder.call("release", wait_held(holder))
    again.result().check()


def test_a_host_that_is_cut_off_cancels_its_runs_and_comes_back(fleet, wire):
    host = fleet.add_host(wire.flags)
    gateway = fleet.add_gateway()
    client = gateway.connect()
    held = client.hold()
    wire.is_cut = True
    assert held.result()["outcome"] == "lost"
    wait_until(lambda: host.daemon.status()["outcomes"] == {"cancelled": 1}, "the cancellation")
    gateway.wait_state(host, None)
    wire.is_cut = False
    gateway.wait_state(host, "ready")
    assert client.submit(held.envelope).refusal().data["state"] == "finished"


def test_a_full_queue_does_not_say_busy_of_a_request_that_has_run(fleet):
    client = fleet.start(hosts=1, max_running=1, max_queued=0).connect()
    envelope = client.envelope(["true"])
    client.submit(envelope).result().check()
    client.hold()
    assert client.refused(["true"]).reason == "BUSY"
    assert client.submit(envelope).refusal().data["state"] == "finished"


@pytest.mark.long
def test_the_claim_of_a_long_run_is_renewed(fleet, nats):
    client = fleet.start(hosts=1).connect()
    client.hold(limits={"wall_ms": 600_000})

    def writes():
        return nats().ask(f"$JS.API.STREAM.INFO.KV_{BUCKET}")["state"]["last_seq"]

    assert writes() == 1
    time.sleep(240)
    wait_until(lambda: writes() == 2, "the renewal")


def test_a_result_outlasts_its_gateway(fleet):
    first = fleet.start(max_running=1)
    second = fleet.add_gateway()
    run = first.connect().start("sleep 60; echo kept")
    (host,) = wait_until(lambda: [host for host in fleet.hosts if host.released()], "the release")
    (sleeper,) = wait_until(
        lambda: [pid for pid in host.daemon.processes() if proc_status(pid).get("Name") == "sleep"], "the sleep"
    )
    first.kill()
    os.kill(sleeper, signal.SIGKILL)
    wait_until(lambda: host.daemon.status()["results"]["undelivered"] == 1, "the result to be kept")
    client = second.connect()
    assert client.submit(run.envelope).result().check() == "kept\n"
    wait_until(lambda: host.daemon.status()["results"]["kept_bytes"] == 0, "the result to be dropped")
    first.start().connect().run(["true"]).check()


def test_a_stream_and_its_claim_outlast_a_server_of_three(fleet, nats):
    fleet.add_cluster()
    gateway = fleet.start()
    client = gateway.connect()
    assert nats().ask(f"$JS.API.STREAM.INFO.KV_{BUCKET}")["config"]["num_replicas"] == 3
    held = client.hold()
    (used,) = (server for server in fleet.servers if server.url == gateway.status()["nats"]["server"])
    used.kill()
    held.write(b"still here\n", eof=True)
    held.result().check()
    assert held.output() == b"holding\nstill here\n"
    wait_until(lambda: answer_of(client.submit(held.envelope)) == "REPLAYED", "the cluster to have a leader", 30)
    assert fleet.releases(held.id) == 1
