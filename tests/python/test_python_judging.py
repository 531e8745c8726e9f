"""The arguments that a judge needs, and `pair`."""

import asyncio
import hashlib
import pickle

import pytest

import sallyport
from sallyport import Request
from support import MIB, wait_until
from support.relay import Cut

ASKER = ["sh", "-c", "echo 20; read -r answer; echo got $answer >&2; echo $answer >kept; cat >/dev/null; exit 42"]
DOUBLER = ["sh", "-c", "read -r number; echo $((number * 2))"]
JUDGED = {"cpus": 1, "stderr_limit": 3, "workspace_mode": "ro", "files": {"case": "given\n"}, "stdin_file": "case"}


def test_a_judged_run(client):
    result = client.run("test -f /dev/stdin && cat; nproc; echo abcdef >&2; test -w .", shell=True, **JUDGED)
    assert (result.returncode, result.stdout, result.stderr, result.stderr_dropped_bytes) == (
        1,
        b"given\n1\n",
        b"abc",
        4,
    )
    assert result.verify().predicate["stdin_file"]["sha256"] == hashlib.sha256(b"given\n").hexdigest()
    assert client.run(["cat"], stdin_file="absent").describe() == "did not start (stdin: No such file or directory)"


@pytest.mark.parametrize("field", ["stdin_file", "stderr_dropped_bytes"])
def test_a_result_cannot_hide_a_field(client, field):
    result = client.run(["cat"], **JUDGED)
    del result.fields[field]
    with pytest.raises(sallyport.VerificationError, match=field):
        result.verify()


def test_a_large_stderr_limit_does_not_overflow_the_answer(client):
    result = client.run(f"head -c {22 * MIB} /dev/zero >&2", shell=True, stderr_limit="21M")
    assert (result.returncode, len(result.stderr), result.stderr_dropped_bytes) == (0, 21 * MIB, MIB)
    result.verify()


@pytest.mark.cgroup
def test_a_session_takes_them(client):
    with client.session(cpus=1, stderr_limit=2) as session:
        session.run("nproc >cores", shell=True)
        result = session.run("cat; echo abc >&2", shell=True, stdin_file="cores")
        assert (result.stdout, result.stderr) == (b"1\n", b"ab")
        result.verify()
        with pytest.raises(ValueError, match="its session's cpus"):
            session.run(["true"], cpus=1)


def test_waiting_for_a_processor_is_told_from_sleeping(client):
    crowded = client.run(
        "for i in 1 2 3; do while :; do :; done & done; wait", shell=True, cpus=1, timeout=0.4, cpu_time=9
    )
    asleep = client.run(["sleep", "9"], timeout=0.4)
    assert crowded.usage.cpu_wait_seconds > 0.2 > asleep.usage.cpu_wait_seconds
    assert "for a processor" in crowded.describe()
    assert len(crowded.usage) == 3


def test_mistakes():
    for others in ({"input": b""}, {"stdin": sallyport.PIPE}, {"terminal": True}):
        with pytest.raises(ValueError, match="stdin_file cannot"):
            Request(["cat"], stdin_file="case", **others)
    with pytest.raises(ValueError, match="needs a workspace"):
        Request(["cat"], workspace_mode="overlay")


def test_a_pair_converses(client):
    pair = client.pair(Request(ASKER, text=True, collect="kept", memory="32M", collect_limit="1M"), DOUBLER)
    asked, doubled = pair
    assert (asked.returncode, asked.stdout, asked.stderr, asked.files) == (42, "", "got 40\n", {"kept": b"40\n"})
    assert (doubled.returncode, pair.ended_first, pair.second) == (0, "second", doubled)
    assert [each.verify().predicate["pair"]["with"] for each in pair] == [doubled.id, asked.id]
    assert pickle.loads(pickle.dumps(pair)).ended_first == "second"
    del asked.fields["pair"]
    with pytest.raises(sallyport.VerificationError, match="pair"):
        asked.verify()

    assert client.pair(DOUBLER, {"args": ASKER}).ended_first == "first"
    with pytest.raises(sallyport.RunFailed, match="exited with 42"):
        client.pair(DOUBLER, Request(ASKER, check=True))
    with pytest.raises(ValueError, match="second: its stdin"):
        client.pair(DOUBLER, Request(ASKER, input="x"))
    with pytest.raises(sallyport.ScopeDenied):
        client.pair(DOUBLER, Request(ASKER, memory="1T"))


def test_many_pairs_share_two_places(make_daemon, converse):
    async def scenario(client):
        return await asyncio.gather(*(client.pair(ASKER, DOUBLER) for _ in range(6)), client.run(["true"]))

    *pairs, _ = converse(make_daemon(settings={"max_running": 2}), scenario, max_in_flight=3)
    assert [(pair.first.stderr, pair.ended_first) for pair in pairs] == [(b"got 40\n", "second")] * 6


def test_cancelling_the_caller_ends_both(daemon, converse):
    async def scenario(client):
        waiting = asyncio.ensure_future(client.pair(["sleep", "600"], ["sleep", "600"]))
        await asyncio.to_thread(wait_until, lambda: daemon.status()["running"] == 2, "both to start")
        waiting.cancel()
        await asyncio.wait([waiting])
        await asyncio.to_thread(wait_until, lambda: daemon.status()["running"] == 0, "both to end")

    converse(daemon, scenario)


def test_a_pinned_key_catches_swapped_results(daemon, connect, make_relay):
    def swap(message):
        if "ended_first" in (answer := message.get("result", {})):
            answer["first"], answer["second"] = answer["second"], answer["first"]

    client = connect(daemon, socket=make_relay(daemon, swap).socket, receipt_key=daemon.state_dir / "receipt.pub")
    with pytest.raises(sallyport.VerificationError, match="another request"):
        client.pair(ASKER, DOUBLER)


def test_a_pair_whose_answer_is_lost_does_not_run_again(daemon, connect, make_relay):
    def cut(message):
        if "ended_first" in message.get("result", {}):
            raise Cut

    with pytest.raises(sallyport.ResultLost):
        connect(daemon, socket=make_relay(daemon, cut).socket).pair(ASKER, DOUBLER)
    assert daemon.status()["outcomes"] == {"exited": 2}
