"""Runs beyond max_running wait in a bounded queue."""

import time

import pytest

from support import patience, wait_until


@pytest.fixture
def daemon(make_daemon):
    return make_daemon(settings={"max_running": 1, "max_queued": 2})


def wait_queued(daemon, count):
    wait_until(lambda: daemon.status()["queued"] == count, f"{count} queued runs")


def test_beyond_the_queue_is_busy_and_may_be_sent_again(client):
    holder = client.hold()
    queued = [client.start(f"echo {number}") for number in range(2)]
    extra = client.start("echo extra")
    assert extra.refusal().reason == "BUSY"
    holder.write(eof=True)
    assert [run.result().check() for run in queued] == ["0\n", "1\n"]
    assert client.submit(extra.envelope).result().check() == "extra\n"


def test_queued_runs_go_one_at_a_time_in_order(client):
    holder = client.hold()
    queued = [client.start("date +%s%N; sleep 0.05; date +%s%N") for _ in range(2)]
    holder.write(eof=True)
    times = [int(word) for run in queued for word in run.result().check().split()]
    assert times == sorted(times)


def test_a_burst_within_the_bound_only_waits(make_daemon, long):
    client = make_daemon(settings={"max_running": 3}).connect()
    runs = [client.start(["echo", str(number)]) for number in range(1000 if long else 60)]
    assert [int(run.result().check()) for run in runs] == list(range(len(runs)))


def test_the_wall_clock_starts_at_release(daemon, client):
    wall_s = patience(0.8)
    holder = client.hold()
    run = client.start("echo in time", limits={"wall_ms": int(wall_s * 1000)})
    wait_queued(daemon, 1)
    time.sleep(wall_s * 1.25)
    holder.write(eof=True)
    result = run.result()
    assert result.check() == "in time\n"
    assert result["usage"]["wall_us"] < wall_s * 1e6


def test_a_request_that_expires_in_the_queue_still_runs(daemon, client):
    holder = client.hold()
    payload = client.payload("echo late")
    payload["expires_at"] = int(time.time() + patience(2))
    run = client.submit(client.key.sign(payload))
    wait_queued(daemon, 1)
    wait_until(lambda: time.time() > payload["expires_at"] + 1, "the request to expire")
    holder.write(eof=True)
    assert run.result().check() == "late\n"


def test_cancelling_a_queued_run_refuses_it_and_frees_its_id(client):
    holder = client.hold()
    run = client.start("echo second time")
    run.cancel()
    assert run.refusal().reason == "CANCELLED"
    holder.write(eof=True)
    assert client.submit(run.envelope).result().check() == "second time\n"


def test_a_vanished_client_leaves_the_queue(daemon, client):
    client.hold()
    other = daemon.connect()
    other.start(["true"])
    wait_queued(daemon, 1)
    other.close()
    wait_queued(daemon, 0)


def test_stdin_for_a_queued_run_is_held_until_release(client):
    holder = client.hold()
    run = client.start(["cat"], stream_stdin=True)
    writing = client.send("stdin", {"run": run.id, "data": "aGVsZA==", "eof": True})
    assert client.call("status")["queued"] == 1
    assert writing not in client.answers
    holder.write(eof=True)
    assert client.wait(writing) == {}
    assert run.result().check() == "held"


def test_a_key_at_its_own_bound_does_not_hold_up_others(make_daemon):
    daemon = make_daemon(grant={"max_running": 1}, start=False)
    other_key = daemon.add_key("other")
    client = daemon.start().connect()
    holder = client.hold()
    waiting = client.start("echo waited")
    wait_queued(daemon, 1)
    assert daemon.connect(other_key).run("echo passed").check() == "passed\n"
    assert daemon.status()["queued"] == 1
    holder.write(eof=True)
    assert waiting.result().check() == "waited\n"
