"""A session from its opening to each of its ends."""

import os
import signal
import time

import pytest

from support import MIB, give_folder, is_alive, proc_status, wait_until
from support.client import Session

pytestmark = pytest.mark.cgroup
COUNTER = "i=0; while :; do i=$((i+1)); echo $i >> count; sleep 0.01; done"


def named(daemon, name):
    return [pid for pid in daemon.processes() if proc_status(pid).get("Name") == name]


def test_files_processes_and_servers_last_between_commands_and_connections(make_daemon, daemon_uid):
    daemon = make_daemon(uid=daemon_uid)
    first = daemon.connect()
    session = first.open(name="work", env={"A": "1", "B": "2"}, cwd="/tmp")
    server = "import socket; s = socket.create_server(('127.0.0.1', 7000)); open('up', 'w'); s.accept()[0].send(b'hi')"
    script = f'for d in /work /tmp /var/tmp /dev/shm ~; do echo $A > $d/f; done; python3 -c "{server}" &'
    session.run(script).check()
    first.close()

    session = session.on(daemon.connect())
    assert (
        session.run("cat /work/f f /var/tmp/f /dev/shm/f ~/f; echo $A$B", env={"B": "3"}).check() == "1\n" * 5 + "13\n"
    )
    ask = "import socket; print(socket.create_connection(('127.0.0.1', 7000)).recv(9))"
    assert session.run(f'until test -e up; do sleep 0.01; done; python3 -c "{ask}"').check() == "b'hi'\n"
    assert session.close()["reason"] == "closed"
    assert not named(daemon, "sallyport-init")
    wait_until(lambda: not daemon.run_cgroups() and not daemon.processes(), "nothing to be left")


def test_a_name_or_a_beginning_stands_for_the_id(client):
    sessions = [client.open(name=f"name{i}") for i in range(17)]
    assert client.run("true", session="name3")["session"] == sessions[3].id
    assert client.run("true", session=sessions[5].id[:12])["session"] == sessions[5].id
    digits = [session.id[0] for session in sessions]
    shared = next(digit for digit in digits if digits.count(digit) > 1)
    assert "give more of the id" in client.refused("true", session=shared).message
    assert "name3" in client.act_refused("open", name="name3").message
    sessions[3].close()
    assert client.open(name="name3").id == client.run("true", session="name3")["session"]


def test_another_key_can_neither_see_nor_touch_it_and_an_operator_can_close_it(make_daemon):
    daemon = make_daemon(start=False)
    other_key = daemon.add_key("other")
    session = daemon.start().connect().open(labels={"job": "7"})
    sleeper = session.detach(["sleep", "60"])
    other = daemon.connect(other_key)
    stolen = session.on(other)
    refusals = [
        stolen.refused("true"),
        stolen.act_refused("extend", ttl_ms=1),
        stolen.act_refused("attach", run=sleeper),
    ]
    refusals += [stolen.act_refused(action) for action in ("list", "pause", "resume", "close", "commands", "receipts")]
    refusals += [stolen.act_refused("signal", run=sleeper, signal=9)]
    assert {refusal.reason for refusal in refusals} == {"UNKNOWN_SESSION"}
    assert other.act("list") == {"sessions": []}
    assert other.call_refused("stdin", {"run": sleeper}).reason == "FORBIDDEN"

    (listed,) = other.call("sessions")["sessions"]
    assert (listed["session"], listed["labels"], listed["running"]) == (session.id, {"job": "7"}, 1)
    assert (daemon.status()["sessions"]["open"], daemon.metrics()["sessions"]) == (1, 1)
    assert other.call("cancel", {"session": session.id[:8]})["reason"] == "operator"
    assert "an operator closed it" in session.refused("true").message
    assert daemon.metrics()['sessions_ended_total{reason="operator"}'] == 1


def test_the_ttl_ends_it_unless_it_is_extended(client):
    kept, short = client.open(ttl_ms=60000), client.open(ttl_ms=60000)
    held = short.hold()
    kept.act("extend", ttl_ms=700)
    short.act("extend", ttl_ms=700)
    kept.act("extend", ttl_ms=60000)
    result = held.result()
    assert (result["outcome"], result["killed_by"]) == ("cancelled", "expiry")
    refusal = short.refused("true")
    assert (refusal.reason, "session extend" in refusal.message) == ("SESSION_ENDED", True)
    assert short.close()["reason"] == "expired"
    kept.run("true").check()


def test_the_supervisor_ends_it_on_time_though_the_daemon_hangs(daemon, client):
    session = client.open()
    session.detach(["sleep", "60"])
    (sleeper,) = wait_until(lambda: named(daemon, "sleep"), "the sleeper")
    session.act("extend", ttl_ms=500)
    try:
        for pid in daemon.own_processes():
            os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: not is_alive(sleeper), "the session to end")
    finally:
        for pid in daemon.own_processes():
            os.kill(pid, signal.SIGCONT)
    assert session.close()["reason"] == "expired"


def test_the_grant_bounds_their_number_and_their_life(make_daemon):
    daemon = make_daemon(grant={"max_sessions": 2, "session_life_ms": "10m"}, start=False)
    barred, other = daemon.add_key("barred", {"max_sessions": 0}), daemon.add_key("other")
    daemon.configure({"max_sessions": 3})
    client = daemon.start().connect()
    assert "session_life_ms" in client.act_refused("open", ttl_ms=600001).message
    first, _ = client.open(), client.open()
    assert first.opening["expires_at"] - first.opening["opened_at"] in (599, 600, 601)
    assert first.act_refused("extend", ttl_ms=600001).reason == "SCOPE_DENIED"
    assert "in its grant" in client.act_refused("open").message
    assert daemon.connect(barred).act_refused("open").reason == "SCOPE_DENIED"
    daemon.connect(other).open()
    assert "sallyportd.json" in daemon.connect(other).act_refused("open").message
    first.close()
    client.open()


@pytest.mark.parametrize(
    "narrowing",
    [{"read": []}, {"limits": {"memory_bytes": "64M"}}, {"max_sessions": 0}, {"session_life_ms": "1m"}, None],
    ids=["folder", "limit", "number", "life", "key"],
)
def test_a_narrowed_grant_ends_it(make_daemon, folder, ordinary_uid, narrowing):
    give_folder(folder, ordinary_uid)
    daemon = make_daemon(grant={"read": [folder]})
    session = daemon.connect().open(mounts=[{"path": folder, "target": "/data"}])
    held = session.hold()
    daemon.reload()
    session.run("true").check()
    if narrowing is None:
        (daemon.config_dir / "keys/default.pub").unlink()
    else:
        daemon.set_grant({"read": [folder]} | narrowing)
    daemon.reload()
    assert held.result()["killed_by"] == "revocation"
    daemon.wait_log("ended: revocation")
    assert not named(daemon, "sallyport-init")


def test_it_does_not_outlast_its_grant(make_daemon):
    expires_at = int(time.time()) + 600
    daemon = make_daemon(grant={"expires_at": expires_at})
    session = daemon.connect().open()
    assert abs(session.opening["expires_at"] - expires_at) <= 1
    daemon.set_grant({"expires_at": expires_at - 300})
    daemon.reload()
    assert abs(session.act("list")["sessions"][0]["expires_at"] - (expires_at - 300)) <= 1


def test_shutdown_lets_a_command_finish_and_closes_every_session(daemon, client):
    busy, idle, paused = client.open(), client.open(), client.open()
    idle.detach(["sleep", "60"])
    paused.detach(["sleep", "60"])
    paused.act("pause")
    held = busy.hold()
    family = daemon.processes()
    daemon.signal(signal.SIGTERM)
    wait_until(lambda: daemon.log().count("ended: shutdown") == 2, "the two that have no work to close")
    held.write(eof=True)
    assert held.result()["outcome"] == "exited"
    daemon.wait_exit(family)
    assert daemon.log().count("ended: shutdown") == 3


def test_pause_freezes_every_process(make_daemon, daemon_uid, folder, ordinary_uid):
    give_folder(folder, ordinary_uid)
    daemon = make_daemon(uid=daemon_uid, grant={"write": [folder]})
    session = daemon.connect().open(workspace={"path": folder})
    session.run(f"setsid sh -c '{COUNTER}' &").check()
    wait_until((folder / "count").exists, "the counter")
    assert session.act("pause")["state"] == "paused"
    size = (folder / "count").stat().st_size
    time.sleep(0.2)
    assert (folder / "count").stat().st_size == size
    assert session.refused("true").reason == "SESSION_PAUSED"
    assert daemon.status()["sessions"]["paused"] == 1
    assert session.act("resume")["state"] == "running"
    wait_until(lambda: (folder / "count").stat().st_size > size, "the counter to go on")
    session.act("pause")
    session.close()
    wait_until(lambda: not daemon.run_cgroups() and not daemon.processes(), "nothing to be left")


def test_a_paused_command_can_be_cancelled_and_its_neighbour_stays_frozen(daemon, session):
    doomed, other = session.hold(), session.hold()
    session.act("pause")
    doomed.cancel()
    assert doomed.result()["outcome"] == "cancelled"
    other.write(b"later\n", eof=True)
    assert daemon.is_frozen()
    assert session.act("list")["sessions"][0]["running"] == 1
    session.act("resume")
    other.result().check()
    assert other.output() == b"holding\nlater\n"


def test_a_paused_command_whose_first_thread_has_ended_can_be_cancelled(daemon, session):
    script = "import ctypes, signal, threading\nthreading.Thread(target=signal.pause).start()\n"
    doomed = session.start(["python3", "-c", script + "ctypes.CDLL(None).pthread_exit(None)"])
    wait_until(lambda: [pid for pid in named(daemon, "python3") if not is_alive(pid)], "its first thread to end")
    session.act("pause")
    doomed.cancel()
    assert doomed.result()["outcome"] == "cancelled"
    assert not named(daemon, "python3")
    assert daemon.is_frozen()


def test_a_killed_daemon_leaves_no_session_to_the_next(daemon, client):
    running, paused = client.open(), client.open()
    running.run("sleep 60 &").check()
    paused.run("sleep 61 &").check()
    paused.act("pause")
    family = daemon.processes()
    daemon.signal(signal.SIGKILL)
    daemon.process.wait()
    daemon.process = None
    daemon.start()
    wait_until(lambda: not any(map(is_alive, family)) and not daemon.run_cgroups(), "nothing to be left")
    assert "restart" in Session(daemon.connect(), running.opening).refused("true").message


def test_a_supervisor_that_is_killed_loses_the_session(daemon, session):
    held = session.hold()
    (init,) = [pid for pid in named(daemon, "sallyport-init") if proc_status(pid)["NSpid"].split()[-1] == "1"]
    os.kill(int(proc_status(init)["PPid"]), signal.SIGKILL)
    assert held.result()["outcome"] == "lost"
    daemon.wait_log("ended: lost")
    assert session.close()["reason"] == "lost"


def test_an_idle_one_holds_no_place_and_does_not_wake(make_daemon):
    daemon = make_daemon(settings={"max_running": 1, "warm_sandboxes": 0})
    client = daemon.connect()
    session = client.open()
    session.run("true").check()
    wait_until(lambda: len(daemon.processes()) == 3, "the command's own processes to go")

    def switches():
        return [proc_status(pid)["voluntary_ctxt_switches"] for pid in daemon.processes()]

    time.sleep(0.1)
    before = switches()
    time.sleep(0.5)
    assert switches() == before
    session.detach(["sleep", "60"])
    assert daemon.status()["running"] == 0
    client.run("true").check()


def test_files_of_an_idle_session_count_against_its_key(make_daemon):
    daemon = make_daemon(settings={"max_memory_bytes": "128M"}, start=False)
    other_key = daemon.add_key("other")
    session = daemon.start().connect().open()
    session.run(f"head -c {90 * MIB} /dev/zero > big").check()
    modest = f"head -c {28 * MIB} /dev/zero > small; echo filled; cat"
    run = daemon.connect(other_key).start(modest, stream_stdin=True, stream_output=True)
    daemon.wait_log("ended: overload")
    run.write(eof=True)
    run.result().check()
    assert "held the most" in session.refused("true").message


def test_without_cgroups_it_is_refused(make_daemon):
    refusal = make_daemon(no_cgroup=True).connect().act_refused("open", scope={"cgroup": "optional"})
    assert (refusal.reason, refusal.data["control"]) == ("ENFORCEMENT_UNAVAILABLE", "cgroup")


def test_each_action_is_taken_once_and_only_by_its_own_method(daemon, client, session):
    pause = client.action("pause", session=session.id)
    assert "session" in client.call_refused("run", pause).message
    assert "action" in client.call_refused("session", session.envelope("true")).message
    client.call("session", pause)
    session.act("resume")
    assert client.call_refused("session", pause).reason == "REPLAYED"
    opening = client.action("open")
    receipt = client.call("session", opening)["receipt"]
    daemon.kill()
    refusal = daemon.start().connect().call_refused("session", opening)
    assert (refusal.reason, refusal.data["receipt"]) == ("REPLAYED", receipt)
    assert daemon.cli("audit", "verify", "--state-dir", daemon.state_dir).returncode == 0


def test_changes_that_come_faster_than_the_monitor_takes_them_are_not_lost(daemon, client, session):
    held = session.hold(limits={"wall_ms": 600_000})
    actions = [client.action(action, session=session.id) for action in ("pause", "resume") * 300]
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        for _ in range(400):
            session.act("extend", ttl_ms=600_000)
        for action in actions:
            client.call("session", action) if action is actions[-1] else client.send("session", action)
        last = client.send("session", client.action("pause", session=session.id))
        client.call("hello")
    finally:
        os.kill(daemon.pid, signal.SIGCONT)
    assert client.wait(last)["state"] == "paused"
    held.write(eof=True)
    assert daemon.is_frozen()
    assert session.act("list")["sessions"][0]["running"] == 1
    session.act("resume")
    held.result().check()


def test_a_session_can_pause_in_place_of_ending(make_daemon):
    client = make_daemon(grant={"session_life_ms": "2h"}).connect()
    session = client.open(ttl_ms=600_000, then="pause")
    described = session.act("list")["sessions"][0]
    assert abs(described["pauses_at"] - described["opened_at"] - 600) <= 1
    assert abs(described["expires_at"] - described["opened_at"] - 7200) <= 1
    session.run("echo kept >file").check()
    session.act("extend", ttl_ms=1, then="pause")
    wait_until(lambda: session.act("list")["sessions"][0]["state"] == "paused", "it to pause")
    assert "pauses_at" not in session.act("resume")
    assert session.run("cat file").check() == "kept\n"
