"""`pair`: two sandboxes, started together and joined by pipes."""

import errno
import os
import secrets
import signal
import time

import pytest

from support import MIB, is_alive, stop_process, wait_until
from support.client import Result
from support.keys import run_id
from support.schemas import validator


def params(client, first, second, of_first=None, of_second=None):
    token = secrets.token_hex(16)
    return {
        "first": client.envelope(first, pair=token, **(of_first or {})),
        "second": client.envelope(second, pair=token, **(of_second or {})),
    }


def results(answer):
    validator("daemon-message").validate({"jsonrpc": "2.0", "id": 1, "result": answer})
    return Result(answer["first"]), Result(answer["second"]), answer["ended_first"]


def pair(client, *arguments, **options):
    return results(client.call("pair", params(client, *arguments, **options)))


def released(daemon):
    return sum(daemon.status()["outcomes"].values())


def test_each_reads_what_the_other_writes_through_the_same_two_pipes(make_daemon, daemon_uid):
    client = make_daemon(uid=daemon_uid).connect()
    asker = "echo 20 >/dev/stdout; read answer; echo $answer >&2"
    doubler = "read number </dev/stdin; echo $((number * 2)); cat; exit 42"
    first, second, ended_first = pair(client, asker, doubler, of_second={"limits": {"memory_bytes": 32 * MIB}})
    assert (first.stderr, first.stdout, second["exit_code"], ended_first) == (b"40\n", b"", 42, "first")
    assert (first["pair"], second["pair"]) == ({"with": second["run"]}, {"with": first["run"]})
    assert first["limits"]["memory_bytes"] != second["limits"]["memory_bytes"] == 32 * MIB
    one, other = first["controls"]["descriptors"], second["controls"]["descriptors"]
    assert one["stdin_pipe"] == other["stdout_pipe"] != one["stdout_pipe"] == other["stdin_pipe"]


@pytest.mark.parametrize("follower", [["cat"], ["yes"]], ids=["end of file", "SIGPIPE"])
@pytest.mark.parametrize("leader", ["first", "second"])
def test_the_one_whose_end_ends_the_other_has_ended_first(client, follower, leader):
    commands = (["true"], follower) if leader == "first" else (follower, ["true"])
    assert {pair(client, *commands)[2] for _ in range(15)} == {leader}


def test_a_supervisor_that_is_late_to_see_the_end_does_not_change_the_order(daemon, client):
    call = client.send("pair", params(client, ["sleep", "999"], ["cat"]))
    leader, follower = daemon.sandbox_of("sleep"), daemon.sandbox_of("cat")
    stop_process(leader.supervisor)
    os.kill(leader.workload, signal.SIGTERM)
    time.sleep(0.5)  # the launcher looks for a closed stdout ten times a second
    follower_was_alive = is_alive(follower.workload)
    os.kill(leader.supervisor, signal.SIGCONT)
    assert (results(client.wait(call))[2], follower_was_alive) == ("first", True)


def test_a_closed_stdout_reaches_the_other_while_the_program_goes_on(client):
    first, _, _ = pair(client, "printf 'b\\na\\n'; sleep 0.3; echo c; exec >&-; cat >&2", ["sort"])
    assert first.stderr == b"a\nb\nc\n"


def test_a_limit_ends_only_its_own_sandbox(client):
    first, second, ended_first = pair(
        client, "cat; echo after >&2", ["sleep", "9"], of_second={"limits": {"wall_ms": 200}}
    )
    assert (first.stderr, second["outcome"], ended_first) == (b"after\n", "wall_timeout", "second")


def test_a_closed_stdout_is_noticed_while_stderr_is_busy(daemon, client):
    both = params(client, "exec >&-; while echo . >&2; do sleep 0.02; done", ["cat"])
    call = client.send("pair", both)
    wait_until(lambda: released(daemon) == 1, "the reader to end")
    client.call("cancel", {"run": run_id(both["first"])})
    _, second, ended_first = results(client.wait(call))
    assert (second["outcome"], ended_first) == ("exited", "second")


@pytest.mark.parametrize("call", ["splice(idle, 1, 1)", "sendfile(1, idle, None, 1)"])
def test_one_cannot_hold_a_pipes_lock_against_the_other(client, call):
    jam = f"import os, socket; ends = socket.socketpair(); idle = ends[0].fileno(); os.{call}"
    first, second, _ = pair(client, ["python3", "-c", jam], ["cat"], of_first={"limits": {"wall_ms": 3000}})
    assert (first["outcome"], first["denied"], second["outcome"]) == ("exited", [], "exited")
    assert b"Invalid argument" in first.stderr
    assert first["controls"]["seccomp"]["splice"] == "refused"


def test_the_calls_that_splice_are_refused_only_in_a_pair(client):
    probe = "import ctypes, sys; c = ctypes.CDLL(None, use_errno=True)\n"
    for call in ("splice(-1, 0, -1, 0, 1, 0)", "sendfile(-1, -1, 0, 1)", "tee(-1, -1, 1, 0)", "vmsplice(-1, 0, 1, 0)"):
        probe += f"c.{call}; print(ctypes.get_errno(), file=sys.stderr)\n"
    assert pair(client, ["python3", "-c", probe], "true")[0].stderr.split() == [b"%d" % errno.EINVAL] * 4
    assert client.run(["python3", "-c", probe]).stderr.split() == [b"%d" % errno.EBADF] * 4


def test_cat_copies_files_and_pipes_without_them(client):
    text = "0123456789" * 20_000
    first, _, _ = pair(client, "cat in; exec >&-; cat >&2", "cat >all; cat all", of_first={"files": {"in": text}})
    assert first.stderr == text.encode()


def test_it_waits_for_two_places_and_is_not_passed(make_daemon):
    daemon = make_daemon(settings={"max_running": 2})
    client = daemon.connect()
    holder = client.hold()
    call = client.send("pair", params(client, "echo x", "read x"))
    later = client.start("true")
    wait_until(lambda: daemon.status()["queued"] == 3)
    holder.cancel()
    assert results(client.wait(call))[1]["exit_code"] == 0
    later.result().check()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two processors")
def test_each_can_have_processors_of_its_own(client):
    first, second, _ = pair(client, "true", "true", {"cpus": 1}, {"cpus": 1})
    assert first["controls"]["rlimits"]["cpu_list"] != second["controls"]["rlimits"]["cpu_list"]
    too_many = params(client, "true", "true", {"cpus": 1}, {"cpus": client.hello["cpus"]})
    assert "the two together" in client.call_refused("pair", too_many).message


@pytest.mark.parametrize("failing", ["of_first", "of_second"])
def test_if_one_cannot_be_built_neither_runs_and_both_can_be_sent_again(make_daemon, folder, failing):
    daemon = make_daemon(grant={"read": [str(folder)]})
    client = daemon.connect()
    both = params(client, "true", "true", **{failing: {"mounts": [{"path": str(folder / "late"), "target": "/m"}]}})
    assert "late" in client.call_refused("pair", both).message
    assert (released(daemon), daemon.status()["running"]) == (0, 0)
    (folder / "late").mkdir()
    client.call("pair", both)
    assert client.call_refused("pair", both).reason == "REPLAYED"
    assert released(daemon) == 2


def test_only_requests_that_were_signed_for_each_other_are_joined(make_daemon):
    daemon = make_daemon(start=False)
    key = daemon.add_key("other")
    client = daemon.start().connect()
    one, other = params(client, "true", "true"), params(client, "true", "true")
    ours, theirs = (each.envelope("true", pair="x" * 16) for each in (client, daemon.connect(key)))
    for first, second, cause in [
        (one["first"], other["second"], "must have the same"),
        (ours, theirs, "same key"),
        (one["first"], client.envelope("true"), "second: pair: is required"),
        (one["first"], one["first"], "already admitted"),
        (client.envelope("true", pair="x" * 16, stdin="x"), ours, "first: task: in a pair"),
        (client.envelope("true", pair="x" * 16, limits={"collect_bytes": 10 * MIB}), ours, "each of a pair"),
    ]:
        assert cause in client.call_refused("pair", {"first": first, "second": second}).message
    assert "params.second" in client.call_refused("pair", {"first": ours}).message
    assert '"pair"' in client.submit(ours).refusal().message
    assert released(daemon) == 0
    client.call("pair", one)


def test_with_one_place_it_is_refused(make_daemon):
    client = make_daemon(grant={"max_running": 1}).connect()
    assert "two places" in client.call_refused("pair", params(client, "true", "true")).message


@pytest.mark.parametrize("queued", [False, True])
def test_both_end_when_their_client_goes(make_daemon, queued):
    daemon = make_daemon(settings={"max_running": 2})
    holder = daemon.connect().hold() if queued else None
    client = daemon.connect()
    client.send("pair", params(client, ["cat"], ["cat"]))
    wait_until(
        lambda: [run["state"] for run in daemon.status()["runs"]][-2:] == ["queued" if queued else "running"] * 2
    )
    client.close()
    wait_until(lambda: len(daemon.status()["runs"]) == bool(holder))


def test_cancelling_one_in_the_queue_refuses_both(make_daemon):
    daemon = make_daemon(settings={"max_running": 2})
    client = daemon.connect()
    client.hold()
    call = client.send("pair", params(client, "true", "true"))
    client.call("cancel", {"run": client.call("status")["runs"][-1]["run"]})
    assert client.wait_refusal(call).reason == "CANCELLED"
    assert daemon.status()["queued"] == 0


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two processors")
@pytest.mark.parametrize("lowered", ["max_cpus", "max_running"])
def test_a_reload_that_leaves_too_little_for_both_takes_them_off_the_queue(make_daemon, lowered):
    daemon = make_daemon(settings={"max_running": 2})
    client = daemon.connect()
    client.hold()
    call = client.send("pair", params(client, "true", "true", {"cpus": 1}, {"cpus": 1}))
    wait_until(lambda: daemon.status()["queued"] == 2)
    daemon.reload()
    assert daemon.status()["queued"] == 2
    daemon.set_grant({lowered: 1})
    daemon.reload()
    assert (daemon.status()["queued"], daemon.status()["running"]) == (0, 1)
    assert client.wait_refusal(call).reason == "REVOKED"
