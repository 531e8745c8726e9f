"""A released request stays spent through SIGKILL, rotation and a full disk."""

import collections
import contextlib
import shutil
import signal
from pathlib import Path

import pytest

from support import Refusal, wait_until
from support.audit import assert_intact, records, segments, verify
from support.processes import set_soft_limit


def replay(daemon, run):
    refusal = daemon.connect().submit(run.envelope).refusal()
    assert refusal.reason == "REPLAYED", refusal
    return refusal.data


def test_each_state_across_sigkill(make_daemon):
    daemon = make_daemon(settings={"max_running": 1})
    client = daemon.connect()
    finished = client.start(["true"])
    receipt = finished.result()["receipt"]
    running, queued = client.hold(), client.start("echo once")
    client.call("hello")
    assert replay(daemon, finished) == {"reason": "REPLAYED", "state": "finished", "receipt": receipt}
    assert [replay(daemon, run)["state"] for run in (running, queued)] == ["running", "queued"]

    for _ in range(2):
        daemon.kill()
        daemon.start()
        assert replay(daemon, finished) == {"reason": "REPLAYED", "state": "finished", "receipt": receipt}
        assert replay(daemon, running) == {"reason": "REPLAYED", "state": "lost"}
        assert [(r["run"], r["key_name"]) for r in records(daemon.state_dir, "lost")] == [(running.id, "default")]
    assert daemon.connect().submit(queued.envelope).result().check() == "once\n"
    assert_intact(daemon.state_dir)


def test_ids_outlive_their_records(make_daemon):
    daemon = make_daemon(settings={"audit_max_bytes": "64K"})
    client = daemon.connect()
    first = client.start(["true"])
    first.result()
    for _ in range(30):
        client.run(["true"])
    wait_until(lambda: assert_intact(daemon.state_dir)["unsealed"] == 0, "the seal")
    daemon.kill()
    assert replay(daemon.start(), first) == {"reason": "REPLAYED", "state": "finished"}


def test_sigkill_between_a_receipt_and_its_slot(daemon, client):
    run = client.hold()
    spent_while_running = (daemon.state_dir / "spent").read_bytes()
    run.write(eof=True)
    receipt = run.result()["receipt"]
    daemon.kill()
    (daemon.state_dir / "spent").write_bytes(spent_while_running)
    assert replay(daemon.start(), run)["receipt"] == receipt
    assert records(daemon.state_dir, "lost") == []


def test_sigkill_in_the_middle_of_traffic(daemon, long):
    runs = []
    for answers in range(0, 200 if long else 15, 3):
        client = daemon.connect()
        runs += [client.start(["true"]) for _ in range(answers + 8)]
        for _ in range(answers):
            client.receive()
        daemon.kill()
        assert_intact(daemon.state_dir)
        daemon.start()
        released = {record["run"] for record in records(daemon.state_dir, "released")}
        client = daemon.connect()
        for run in runs[-answers - 8 :]:
            try:
                client.submit(run.envelope).result()
                refusal = None
            except Refusal as error:
                refusal = error.reason
            assert refusal == "REPLAYED" or (refusal is None and run.id not in released)
    daemon.stop()
    assert_intact(daemon.state_dir)
    log = records(daemon.state_dir)
    assert max(collections.Counter(r["run"] for r in log if r["type"] == "released").values()) == 1
    assert sorted(r["run"] for r in log if r["type"] in ("finished", "lost")) == sorted(run.id for run in runs)


def start_on_small_disk(daemon):
    """Gives the daemon a 256K state folder in a mount namespace of its own. Returns a client, and our way in there."""
    mount = f'mount -t tmpfs -o size=256k,mode=700 small {daemon.state_dir} && exec "$@"'
    daemon.prefix = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    return daemon.start().connect(), Path(f"/proc/{daemon.pid}/root{daemon.state_dir}")


def fill(path):
    with path.open("wb", buffering=0) as file, contextlib.suppress(OSError):
        file.write(bytes(256 * 1024))
    assert shutil.disk_usage(path.parent).free == 0


@pytest.mark.root
def test_a_full_disk_refuses_runs_until_there_is_room(make_daemon):
    daemon = make_daemon(start=False)
    client, state = start_on_small_disk(daemon)
    held = client.start("cat; for n in $(seq 50); do : > $n; done", stream_stdin=True, collect=["*"]).wait_started()
    wait_until(lambda: assert_intact(state)["unsealed"] == 0, "the seal")
    fill(state / "filler")

    refused = client.start(["echo", "x" * 5000])
    assert refused.refusal().reason == "AUDIT_UNAVAILABLE"
    held.write(eof=True)
    assert "receipt" in held.result()
    assert replay(daemon, held) == {"reason": "REPLAYED", "state": "finished"}
    assert assert_intact(state)["torn_bytes"] == 0

    (state / "filler").unlink()
    client.submit(refused.envelope).result().check()
    assert [(r["run"], r["outcome"]) for r in records(state, "unrecorded")] == [(held.id, "exited")]
    assert [record["run"] for record in records(state, "released")] == [held.id, refused.id]
    wait_until(lambda: assert_intact(state)["unsealed"] == 0, "the seal")


def test_what_could_not_be_recorded_is_still_owed_after_sigkill(daemon, client):
    held = client.hold()
    (segment,) = (daemon.state_dir / "audit").glob("*.jsonl")
    set_soft_limit(daemon.core, "fsize", segment.stat().st_size + 10)
    held.cancel()
    assert held.result()["outcome"] == "cancelled"
    daemon.signal(signal.SIGHUP)
    daemon.wait_log("reloaded")
    daemon.kill()
    assert replay(daemon.start(), held)["state"] == "finished"
    assert [(r["run"], r["outcome"]) for r in records(daemon.state_dir, "unrecorded")] == [(held.id, "cancelled")]
    assert_intact(daemon.state_dir)


@pytest.mark.root
def test_lowering_the_bound_frees_a_disk_that_the_log_has_filled(make_daemon):
    daemon = make_daemon(start=False, settings={"audit_max_bytes": "512K"})
    client, state = start_on_small_disk(daemon)

    def is_served():
        try:
            return client.run(["true", "x" * 20000])
        except Refusal as refusal:
            if refusal.reason != "AUDIT_UNAVAILABLE":
                raise
            return False

    wait_until(lambda: not is_served(), "the disk to fill")
    fill(state / "filler")
    daemon.configure({"audit_max_bytes": "128K"})
    daemon.signal(signal.SIGHUP)
    wait_until(is_served, "old segments to go")
    wait_until(lambda: verify(state)["ok"], "a seal that names the oldest record left")


@pytest.mark.root
def test_lowering_the_bound_frees_a_disk_that_the_only_segment_has_filled(make_daemon):
    daemon = make_daemon(start=False)
    client, state = start_on_small_disk(daemon)
    runs = []

    def is_refused():
        runs.append(client.start(["true", "x" * 20000]))
        try:
            runs[-1].result()
        except Refusal as refusal:
            return refusal.reason == "AUDIT_UNAVAILABLE"
        return False

    wait_until(is_refused, "the disk to fill")
    fill(state / "filler")
    (only,) = segments(state)
    daemon.reload()
    assert only.exists()

    daemon.configure({"audit_max_bytes": "128K"})
    daemon.reload()
    client.submit(runs[-1].envelope).result().check()
    assert not only.exists()
    assert replay(daemon, runs[0])["state"] == "finished"
    wait_until(lambda: verify(state)["ok"], "a seal that names the oldest record left")
    assert records(state, "reloaded")[-1]["audit_max_bytes"] == 128 * 1024
