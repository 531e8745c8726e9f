"""scope.cpus: processors that no other pinned sandbox has, and the time that a run waited for one."""

import os

import pytest

from support import MIB, wait_until
from support.client import Refusal

CPUS = sorted(os.sched_getaffinity(0))
pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="needs two processors")
ESCAPE = "import os; os.sched_setaffinity(0, range(1024)); print(*sorted(os.sched_getaffinity(0)))"
COUNT = "nproc; getconf _NPROCESSORS_ONLN; python3 -c 'import os; print(os.cpu_count())'"


def given(result):
    return result["controls"]["rlimits"]["cpu_list"]


def test_a_program_counts_its_own_processors_and_cannot_leave_them(client):
    for _ in range(2):  # the second may be built ahead
        result = client.run(f"python3 -c '{ESCAPE}'; {COUNT}", cpus=1)
        assert result.check().split() == [str(CPUS[-1]), "1", "1", "1"]
        assert (given(result), result["controls"]["rlimits"]["cpus"]) == (str(CPUS[-1]), 1)
    assert client.run(COUNT, cpus=len(CPUS)).check().split() == [str(len(CPUS))] * 3


def test_without_it_a_program_chooses_as_before(client):
    assert client.run(f"taskset -c {CPUS[0]} nproc").check() == "1\n"


def test_runs_get_different_processors_and_queue_for_them_while_others_pass(daemon, client):
    holders = [client.hold(cpus=1) for _ in CPUS]
    waiting = client.start("true", cpus=1)
    client.run("true").check()
    assert daemon.status()["queued"] == 1
    holders[0].write(eof=True)
    assert given(waiting.result()) == given(holders[0].result())
    for holder in holders[1:]:
        holder.write(eof=True)
    assert sorted(int(given(holder.result())) for holder in holders[1:]) == CPUS[:-1]


def test_smaller_runs_do_not_pass_one_that_waits_for_more(daemon, client):
    holder = client.hold(cpus=1)
    wide, narrow = client.start("true", cpus=len(CPUS)), client.start("true", cpus=1)
    client.run("true").check()
    assert daemon.status()["queued"] == 2
    holder.cancel()
    wide.result().check()
    narrow.result().check()


def test_a_keys_max_cpus_leaves_the_rest_to_other_keys(make_daemon):
    daemon = make_daemon(grant={"max_cpus": 1}, start=False)
    other = daemon.add_key("other")
    client = daemon.start().connect()
    assert "max_cpus" in client.refused("true", cpus=2).message
    holder, second = client.hold(cpus=1), client.start("true", cpus=1)
    daemon.connect(other).run("true", cpus=1).check()
    assert daemon.status()["queued"] == 1
    holder.cancel()
    second.result().check()


def with_two_keys(make_daemon, **settings):
    daemon = make_daemon(settings={"max_running": 8, **settings}, start=False)
    other = daemon.add_key("other")
    return daemon.start(), daemon.connect(), daemon.connect(other)


def queue(daemon, client, **scope):
    queued = daemon.status()["queued"]
    run = client.start("date +%s%N", **scope)
    wait_until(lambda: daemon.status()["queued"] == queued + 1)
    return run


def start_in_order(*runs):
    times = [int(run.result().check()) for run in runs]
    return times == sorted(times)


def test_keys_take_turns_at_processors_whatever_else_they_run(make_daemon):
    daemon, ours, theirs = with_two_keys(make_daemon, reserved_cpus=str(CPUS[-1]))
    ours.hold()
    holder = theirs.hold(cpus=1)
    early = [queue(daemon, theirs, cpus=1) for _ in range(3)]
    late = queue(daemon, ours, cpus=1)
    holder.cancel()
    assert start_in_order(early[0], late, *early[1:])


def test_a_key_that_has_just_come_does_not_pass_a_wide_run(make_daemon):
    daemon, ours, theirs = with_two_keys(make_daemon)
    holder = ours.hold(cpus=len(CPUS))
    wide, narrow = queue(daemon, ours, cpus=len(CPUS)), queue(daemon, theirs, cpus=1)
    holder.cancel()
    assert start_in_order(wide, narrow)


def test_a_key_that_waits_for_its_own_processors_holds_up_no_other(make_daemon):
    daemon, ours, theirs = with_two_keys(make_daemon)
    ours.hold(cpus=1)
    queue(daemon, ours, cpus=len(CPUS))
    theirs.run("true", cpus=1).check()


@pytest.mark.cgroup
def test_a_session_does_not_take_what_a_run_is_waiting_for(make_daemon):
    daemon, ours, theirs = with_two_keys(make_daemon)
    holder, wide = ours.hold(cpus=1), queue(daemon, ours, cpus=len(CPUS))
    with pytest.raises(Refusal, match="0 are free"):
        theirs.open(cpus=1)
    theirs.open().close()
    holder.cancel()
    wide.result().check()
    theirs.open(cpus=1)


def test_under_max_cpus_a_keys_smaller_runs_do_not_pass_its_wide_one(make_daemon):
    daemon = make_daemon(grant={"max_cpus": 2}, settings={"max_running": 8})
    client = daemon.connect()
    holder = client.hold(cpus=1)
    wide, narrow = client.start("date +%s%N", cpus=2), client.start("date +%s%N", cpus=1)
    client.run("true").check()
    holder.cancel()
    assert start_in_order(wide, narrow)


def test_a_run_that_waits_for_processors_keeps_its_keys_last_place(make_daemon):
    daemon = make_daemon(grant={"max_running": 2}, settings={"max_running": 8})
    client = daemon.connect()
    holder = client.hold(cpus=len(CPUS))
    runs = [client.start("true", cpus=1), client.start("true")]
    assert client.call("status")["queued"] == 2
    holder.cancel()
    for run in runs:
        run.result().check()


def test_more_than_the_daemon_has_is_refused(client):
    assert client.hello["cpus"] == len(CPUS)
    assert f"more than the {len(CPUS)}" in client.refused("true", cpus=len(CPUS) + 1).message


@pytest.mark.cgroup
def test_a_session_keeps_its_processors_until_it_closes(daemon, client):
    session = client.open(cpus=len(CPUS) - 1)
    assert session.run(["python3", "-c", ESCAPE]).check().split() == [str(cpu) for cpu in CPUS[1:]]
    with pytest.raises(Refusal, match="are free"):
        client.open(cpus=2)
    wide = client.start("true", cpus=2)
    assert given(client.run("true", cpus=1)) == str(CPUS[0])
    assert daemon.status()["queued"] == 1
    session.close()
    wide.result().check()


def test_reserved_processors_are_for_pinned_sandboxes_alone(make_daemon):
    daemon = make_daemon(settings={"reserved_cpus": f" {CPUS[0]} - {CPUS[0]} "})
    client = daemon.connect()
    assert client.run(["python3", "-c", ESCAPE], cpus=1).check() == f"{CPUS[0]}\n"
    assert client.run(["python3", "-c", ESCAPE]).check().split() == [str(cpu) for cpu in CPUS[1:]]
    assert all(CPUS[0] not in os.sched_getaffinity(pid) for pid in daemon.own_processes())
    assert "reserved_cpus" in client.refused("true", cpus=2).message
    daemon.configure({})
    daemon.reload()
    wait_until(lambda: "takes effect at the next start" in daemon.log())
    assert given(client.run("true", cpus=1)) == str(CPUS[0])


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (",".join(map(str, CPUS)), "leaves the daemon no processor"),
        ("1023", "missing, offline"),
        *((text, "must name processors") for text in ("", "1-0", "0,", "0 1", "1024", "-1", 1, [1])),
    ],
)
def test_a_wrong_reserved_cpus_is_named(make_daemon, written, cause):
    assert cause in make_daemon(settings={"reserved_cpus": written}, start=False).run_once("--check-config").stderr


@pytest.mark.parametrize("in_session", [False, pytest.param(True, marks=pytest.mark.cgroup)])
def test_waiting_for_a_processor_is_told_from_sleeping(client, in_session):
    scope = {} if in_session else {"cpus": 1}
    runner = client.open(cpus=1) if in_session else client
    crowd = runner.run("for i in 1 2 3 4; do while :; do :; done & done; wait", limits={"wall_ms": 600}, **scope)
    sleeper = runner.run("exec sleep 9", limits={"wall_ms": 600}, **scope)
    assert crowd["outcome"] == sleeper["outcome"] == "wall_timeout"
    # Four on one processor wait for three times as long as they work, however busy the machine is.
    assert crowd["usage"]["cpu_wait_us"] > crowd["usage"]["cpu_us"]
    assert crowd["usage"]["cpu_wait_us"] > 2 * sleeper["usage"]["cpu_wait_us"]


@pytest.mark.cgroup
def test_waiting_from_before_the_clock_started_is_left_out(client):
    session = client.open(cpus=1)
    session.run(f"truncate -s {32 * MIB} in").check()

    def waited_us():
        """The file is hashed next to a rival, which the program ends at once."""
        rival = session.run("(while :; do :; done) >/dev/null 2>&1 & echo $!").check().strip()
        return session.run(f"kill -9 {rival}; exec sleep 0.05", stdin_file="in")["usage"]["cpu_wait_us"]

    assert any(waited_us() < 5000 for _ in range(5))
