"""One key's flood crowds out only itself."""

import pytest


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
