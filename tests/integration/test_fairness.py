"""One key's flood crowds out only itself."""

import pytest

from support import MIB, wait_until


@pytest.fixture
def make_clients(make_daemon):
    def make(settings, grant=None):
        daemon = make_daemon(settings=settings, grant=grant, start=False)
        other_key = daemon.add_key("other")
        return daemon.start().connect(), daemon.connect(other_key)

    return make


def start_held(client):
    return client.start(["cat"], stream_stdin=True)


def states(client):
    return {entry["run"]: entry["state"] for entry in client.call("status")["runs"]}


def test_a_full_queue_makes_room_for_another_key_up_to_an_equal_share(make_clients):
    flooder, other = make_clients({"max_running": 1, "max_queued": 6})
    holder = flooder.hold()
    flood = [flooder.start(["true"]) for _ in range(20)]
    assert {run.refusal().reason for run in flood[6:]} == {"BUSY"}
    modest = [other.start(["true"]) for _ in range(4)]
    assert {run.refusal().reason for run in flood[3:6] + modest[3:]} == {"BUSY"}
    assert flooder.refused(["true"]).reason == "BUSY"
    holder.cancel()
    for run in flood[:3] + modest[:3]:
        run.result().check()
    flooder.submit(flood[3].envelope).result().check()


def test_a_free_place_goes_to_the_key_that_has_fewest(make_clients):
    flooder, other = make_clients({"max_running": 4})
    holders = [flooder.hold() for _ in range(4)]
    flood = [start_held(flooder) for _ in range(20)]
    assert len(states(flooder)) == 24
    modest = [start_held(other) for _ in range(3)]
    assert len(states(other)) == 27
    for holder, heir in zip(holders, [modest[0], modest[1], flood[0]], strict=False):
        holder.cancel()
        heir.wait_started()
    assert states(other)[modest[2].id] == "queued"


def test_keys_take_turns_at_one_place(make_clients, long):
    flooder, other = make_clients({"max_running": 1})
    holder = flooder.hold()
    flood = [flooder.start(["date", "+%s%N"]) for _ in range(1000 if long else 12)]
    flooder.call("hello")
    modest = [other.start(["date", "+%s%N"]) for _ in range(4)]
    other.call("hello")
    holder.cancel()
    order = sorted((int(run.result().check()), run.client is other) for run in flood + modest)
    assert [is_other for _, is_other in order[:8]] == [True, False] * 4


def test_a_grants_max_running_counts_all_of_the_keys_connections(make_daemon):
    daemon = make_daemon(grant={"max_running": 2})
    holders = [daemon.connect().hold() for _ in range(2)]
    client = daemon.connect()
    waiting = [start_held(client) for _ in range(3)]

    def queued():
        return [run for run in waiting if states(client)[run.id] == "queued"]

    assert queued() == waiting
    holders[0].cancel()
    waiting[0].wait_started()
    assert queued() == waiting[1:]
    daemon.set_grant({"max_running": 3})
    daemon.reload()
    waiting[1].wait_started()
    assert queued() == waiting[2:]


def test_one_keys_sleepers_leave_room_for_a_key_that_has_nothing_running(make_clients):
    flooder, other = make_clients({})
    for _ in range(flooder.call("status")["capacity"]["max_running"]):
        flooder.hold(limits={"wall_ms": 600_000})
    waiting = start_held(flooder)
    other.run(["true"]).check()
    assert states(flooder)[waiting.id] == "queued"


def test_a_flood_of_connections_leaves_room_for_operators_and_other_keys(make_daemon):
    daemon = make_daemon(settings={"max_connections": 3}, start=False)
    other_key = daemon.add_key("other")
    daemon.start()
    holders = [daemon.connect().hold(limits={"wall_ms": 600_000}) for _ in range(3)]
    flood = [daemon.connect() for _ in range(20)]
    client = daemon.connect()
    refused = client.start(["true"])
    assert refused.refusal().reason == "BUSY"
    assert client.submit(holders[0].envelope).refusal().reason == "REPLAYED"
    assert daemon.status()["running"] == 3
    daemon.connect(other_key).run(["true"]).check()
    assert daemon.log().count("all 3 connections are in use") == 1
    for each in flood + [holder.client for holder in holders]:
        each.close()
    wait_until(lambda: daemon.status()["running"] == 0, "the flood to end")
    daemon.connect().submit(refused.envelope).result().check()


def test_a_spare_connection_takes_the_place_of_one_that_has_become_idle(make_daemon):
    daemon = make_daemon(settings={"max_connections": 2})
    holders = [daemon.connect().hold(limits={"wall_ms": 600_000}) for _ in range(2)]
    spare = daemon.connect()
    assert spare.refused(["true"]).reason == "BUSY"
    holders[0].write(eof=True)
    holders[0].result().check()
    spare.run(["true"]).check()


def test_metrics_tell_each_keys_load(make_daemon):
    daemon = make_daemon(settings={"max_running": 1}, start=False)
    other_key = daemon.add_key("other")
    holder = daemon.start().connect().hold()
    other = daemon.connect(other_key)
    queued = [other.start(["true"], stdin=bytes(MIB)) for _ in range(2)]
    keys = {entry["run"]: entry["key"] for entry in other.call("status")["runs"]}
    first, second = (f'{{key="{keys[run.id]}"}}' for run in (holder, queued[0]))
    metrics = daemon.metrics()
    assert [metrics[name + first] for name in ("key_running", "key_queued", "key_queued_bytes")] == [1, 0, 0]
    assert [metrics[name + second] for name in ("key_running", "key_queued")] == [0, 2]
    assert 2 * MIB < metrics["key_queued_bytes" + second] <= metrics["buffered_bytes"]
