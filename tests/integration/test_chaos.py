"""Mixed runs while launchers and supervisors are killed at random. `-s` shows the figures.

SALLYPORT_TEST_SEED chooses other runs, pauses and victims. How they interleave is still up to the scheduler.
"""

import collections
import contextlib
import os
import random
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from support import MIB, b64, patience, proc_status, wait_until

SEED = os.environ.get("SALLYPORT_TEST_SEED", "1")
CLIENTS, BATCH = 4, 5
LIFETIME_S = int(patience(10))
SWEEP_S = 10  # how often the daemon forgets expired requests

# The request, then its outcome and stdout if nothing is killed.
KINDS = [
    ({"command": ["true"]}, "exited", b""),
    ({"command": ["echo", "said"]}, "exited", b"said\n"),
    ({"command": ["cat"], "stdin": b"fed" * 30000}, "exited", b"fed" * 30000),
    ({"command": ["cat"], "stream_stdin": True, "stream_output": True}, "exited", b"streamed"),
    ({"command": ["cp", "in", "out"], "files": {"in": "copied"}, "collect": ["out"]}, "exited", b""),
    ({"command": "setsid sleep 999 & echo left"}, "exited", b"left\n"),
    ({"command": "kill -SEGV $$"}, "signaled", b""),
    ({"command": ["absent"]}, "exec_failed", b""),
    ({"command": ["yes"], "limits": {"output_bytes": 4}}, "output_limit", b"y\ny\n"),
    ({"command": ["sleep", "999"], "limits": {"wall_ms": 20}}, "wall_timeout", b""),
    ({"command": ["sleep", "999"]}, "cancelled", b""),
]


def role_of(pid, daemon_pid):
    status = proc_status(pid)
    if status.get("Name") != "sallyport-launcher"[:15]:  # the kernel keeps 15 bytes
        return None
    parent, ids = int(status["PPid"]), status["NSpid"].split()
    if len(ids) > 1 and ids[-1] == "1":
        return "supervisor" if proc_status(parent).get("PPid") == str(daemon_pid) else None
    return "launcher" if parent == daemon_pid else None


def kill_at_random(daemon, stop, generator):
    kills = collections.Counter()
    while not stop.wait(patience(generator.uniform(0, 0.05))):
        for pid in generator.sample(family := daemon.processes(), min(1, len(family))):
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                # The ancestry is checked after the pidfd is taken, so a reused pid is never hit.
                pidfd = os.pidfd_open(pid)
                try:
                    if role := role_of(pid, daemon.pid):
                        signal.pidfd_send_signal(pidfd, signal.SIGKILL)
                        kills[role] += 1
                finally:
                    os.close(pidfd)
    return kills


def submit(client, kind):
    """Returns the run, and the ids of the calls that were made."""
    fields, outcome, stdout = kind
    payload = client.payload(**fields)
    run = client.submit(client.key.sign(payload | {"expires_at": payload["issued_at"] + LIFETIME_S}))
    calls = [run.call_id]
    if fields.get("stream_stdin"):
        calls.append(client.send("stdin", {"run": run.id, "data": b64(stdout), "eof": True}))
    if outcome == "cancelled":
        calls.append(client.send("cancel", {"run": run.id}))
    return run, calls


def judge(run, kind):
    """A kill may lose a run or refuse it, but never makes the daemon tell of something that did not happen."""
    _, outcome, stdout = kind
    if error := run.client.answers[run.call_id].get("error"):
        reason = error["data"]["reason"]
        assert reason == "ENFORCEMENT_UNAVAILABLE" or (reason, outcome) == ("CANCELLED", "cancelled"), error
        assert run.id not in run.client.started
        return reason
    result = run.result()
    said = result.stdout + run.output()
    if result["outcome"] == "lost":
        assert stdout.startswith(said)
    else:
        assert (result["outcome"], said) == (outcome, stdout), result
    return result["outcome"]


def work(client, count, generator):
    endings = collections.Counter()
    for _ in range(count // BATCH):
        batch = [(kind, *submit(client, kind)) for kind in generator.choices(KINDS, k=BATCH)]
        unanswered = {call for _, _, calls in batch for call in calls}
        while unanswered:
            message = client.receive()
            if "id" in message:
                assert message["id"] in unanswered, f"a second answer: {message}"
                unanswered.remove(message["id"])
        endings.update(judge(run, kind) for kind, run, _ in batch)
        client.answers.clear()
    client.socket.shutdown(socket.SHUT_WR)
    with contextlib.suppress(EOFError):
        raise AssertionError(f"a message after the last answer: {client.receive()}")
    return endings


def storm(daemon, keys, count, name):
    """Makes `count` runs, and one more that only a kill ends, so that however fast the others go, a kill lands."""

    def generator(thread):
        return random.Random(f"{SEED} {name} {thread}")

    stop = threading.Event()
    victim = daemon.connect().hold(limits={"wall_ms": 600_000})
    with ThreadPoolExecutor(CLIENTS + 1) as threads:
        killer = threads.submit(kill_at_random, daemon, stop, generator("killer"))
        try:
            workers = [
                threads.submit(work, daemon.connect(key), count // CLIENTS, generator(number))
                for number, key in enumerate(keys)
            ]
            endings = sum((worker.result() for worker in workers), collections.Counter())
            assert victim.result()["outcome"] == "lost"
            endings["lost"] += 1
        finally:
            stop.set()
            victim.client.close()
    return endings, killer.result()


@contextlib.contextmanager
def pool_emptied(daemon):
    """Sandboxes built ahead come and go by themselves, so states are compared without any."""
    daemon.configure({"warm_sandboxes": 0})
    daemon.reload()
    wait_until(lambda: not daemon.processes() and not daemon.run_cgroups(), "processes and cgroups to go")
    yield
    daemon.configure({})
    daemon.reload()


def test_every_call_gets_one_answer_and_nothing_is_left(make_daemon, long):
    print(f"SALLYPORT_TEST_SEED={SEED}")
    daemon = make_daemon(start=False)
    keys = [daemon.add_key(f"key{number}") for number in range(CLIENTS)]
    watcher = daemon.start().connect()
    warm_up, count = (1000, 20000) if long else (40, 200)

    def settled_memory():
        time.sleep(LIFETIME_S + SWEEP_S + 1 if long else 0)
        return daemon.memory_bytes()

    def descriptors():
        watcher.call("hello")
        return len(daemon.descriptors())

    with pool_emptied(daemon):
        descriptors_before = descriptors()
    endings, kills = storm(daemon, keys, warm_up, "warm-up")
    with pool_emptied(daemon):
        memory_before = settled_memory()
    more_endings, more_kills = storm(daemon, keys, count, "main")
    with pool_emptied(daemon):
        memory_after = settled_memory()
        wait_until(lambda: descriptors() <= descriptors_before, "descriptors to be closed")
        print(f"\n{dict(more_endings)}\nkilled {dict(more_kills)}")
        print(f"descriptors {descriptors_before} -> {descriptors()}, memory {memory_before} -> {memory_after}")

    endings += more_endings
    assert endings.total() == warm_up + count + 2  # with each storm's victim
    assert kills.total() > 0
    assert more_kills.total() > 0
    assert endings["exited"] > 0
    assert daemon.status()["outcomes"] == {name: number for name, number in endings.items() if name.islower()}
    metrics = daemon.metrics()
    assert (metrics["running"], metrics["queued"], metrics["buffered_bytes"]) == (0, 0, 0)
    assert memory_before is None or memory_after - memory_before < 4 * MIB
    assert watcher.run("echo well").check() == "well\n"
