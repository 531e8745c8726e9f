"""A session stays on its host, and is found through any gateway."""

import itertools
import os
import signal
import socket

from fleets import free_port

from support import MIB, patience, wait_until
from support.keys import run_id


def test_a_session_is_found_by_id_name_and_beginning_through_any_gateway(fleet, gateway, client):
    sessions = []
    for name in ("one", "two"):
        gateway.wait_sessions(len(sessions))
        sessions.append(client.open(name=name))
    assert {fleet.signer(session.opening) for session in sessions} == set(fleet.hosts)
    elsewhere = fleet.add_gateway().connect()
    for session in sessions:
        session.run(f"echo {session.id} >mark").check()
        for name in (session.id, session.opening["name"], session.id[:12]):
            assert elsewhere.run(["cat", "mark"], session=name).check() == f"{session.id}\n"
    assert {each["name"] for each in elsewhere.act("list")["sessions"]} == {"one", "two"}
    assert elsewhere.refused(["true"], session="three").reason == "UNKNOWN_SESSION"
    assert fleet.gateways[1].connect(fleet.other_key).refused(["true"], session="one").reason == "UNKNOWN_SESSION"


def test_a_name_is_unique_in_the_fleet_and_can_move(fleet, gateway, client):
    elsewhere = fleet.add_gateway().connect()
    first = client.open(name="work")
    elsewhere.run(["true"], session="work").check()
    assert "work" in elsewhere.act_refused("open", name="work", scope=client.scope).message
    first.close()

    second = client.open(name="work", audience=fleet.other(fleet.signer(first.opening)).name)
    assert elsewhere.run(["true"], session="work")["session"] == second.id
    assert elsewhere.act("close", session="work")["session"] == second.id


def test_a_beginning_that_fits_sessions_on_two_hosts_is_refused(fleet, client):
    for host in fleet.hosts:
        openings = (client.action("open", scope=client.scope, audience=host.name) for _ in itertools.count())
        client.call("session", next(envelope for envelope in openings if run_id(envelope).startswith("a")))
    assert "could mean several sessions" in client.refused(["true"], session="a").message


def test_a_list_has_every_session_once_over_many_pages(fleet, gateway, client):
    for host in fleet.hosts:
        host.daemon.set_grant({"max_sessions": 300}, "fleet")
        host.daemon.reload()
    opened = [client.open(audience="host0" if number % 8 else "host1").id for number in range(240)]
    assert "next" in client.act("list")
    listed = gateway.cli("session", "list").stdout.splitlines()[1:]
    assert sorted(line.split()[0][:12] for line in listed) == sorted(session[:12] for session in opened)


def test_a_session_outlasts_a_drain_and_its_agent(fleet, gateway, client):
    session = client.open()
    session.run("echo kept >mark").check()
    host = fleet.signer(session.opening)
    host.agent.signal(signal.SIGUSR1)
    gateway.wait_state(host, "draining")
    session.run(["true"]).check()
    host.agent.stop()
    gateway.wait_state(host, None)
    assert session.refused(["true"]).reason == "UNKNOWN_SESSION"
    host.agent.start()
    gateway.wait_state(host, "ready")
    assert session.run(["cat", "mark"]).check() == "kept\n"


def test_a_terminal_and_a_detached_command(client):
    session = client.open()
    terminal = {"rows": 24, "columns": 80}
    run = session.start("echo ready; read _; stty size", terminal=terminal, stream_stdin=True, stream_output=True)
    run.wait_output(b"ready")
    client.call("resize", {"run": run.id, "rows": 31, "columns": 97})
    run.write(b"\n")
    run.result().check()
    assert b"31 97" in run.output()

    detached = session.detach(["cat"], stream_stdin=True)
    attached = client.send("session", client.action("attach", session=session.id, run=detached[:10]))
    while detached not in client.started:
        client.receive()
    client.call("stdin", {"run": detached, "data": "aGVhcmQ=", "eof": True})
    assert client.wait(attached)["outcome"] == "exited"
    assert client.streamed[detached, "stdout"] == b"heard"


def test_copies_and_ports(gateway, folder):
    data = os.urandom(5 * MIB)
    (folder / "sent").write_bytes(data)
    assert gateway.cli("session", "open", "--name", "work").returncode == 0
    assert gateway.cli("cp", folder / "sent", "work:/work/file").returncode == 0
    assert gateway.cli("cp", "work:/work/file", folder / "back").returncode == 0
    assert (folder / "back").read_bytes() == data

    server = (
        "import socket; s = socket.create_server(('', 8000))\nwhile 1: s.accept()[0].sendall(open('file', 'rb').read())"
    )
    assert gateway.cli("exec", "--detach", "work", "--", "python3", "-c", server).returncode == 0
    port = free_port()

    def fetch():
        try:
            with (
                socket.create_connection(("127.0.0.1", port), patience()) as connection,
                connection.makefile("rb") as file,
            ):
                return file.read()
        except ConnectionError:
            return None

    with gateway.start_cli("forward", "work", f"{port}:8000") as forward:
        try:
            assert wait_until(fetch, "the forwarded port") == data
        finally:
            forward.terminate()


def test_locate_gives_an_age_only_where_it_decides_between_hosts(fleet):
    session = fleet.start(hosts=1).connect().open()
    direct = fleet.hosts[0].daemon.connect()

    def locate(name):
        return direct.call("locate", {"key": fleet.key.id, "session": name})["session"]

    assert locate(session.id) == {"exact": True, "open": True}
    session.close()
    assert locate(session.id[:8]) == {"exact": False, "open": False}
    assert locate(session.id)["age_us"] > 0
