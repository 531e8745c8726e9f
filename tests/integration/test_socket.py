"""The socket file, and connections from their start to their end."""

import socket
import stat

import pytest

from support import MIB, is_alive, wait_until


def test_hello(make_daemon):
    hello = make_daemon(settings={"audience": "judge-1"}).connect().hello
    assert (hello["protocol"], hello["audience"], hello["max_message_bytes"]) == (1, "judge-1", 32 * MIB)
    assert hello["version"]


def test_the_default_audience_is_unique_and_lasts(make_daemon):
    first, second = make_daemon(), make_daemon()
    audience = first.connect().hello["audience"]
    assert audience.startswith(socket.gethostname())
    assert audience != second.connect().hello["audience"]
    assert audience == first.restart().connect().hello["audience"]


@pytest.mark.parametrize("umask", ["000", "077"])
def test_the_socket_has_mode_0660_whatever_the_umask(make_daemon, umask):
    daemon = make_daemon(prefix=["sh", "-c", f'umask {umask}; exec "$@"', "sh"])
    assert daemon.socket.stat().st_mode == stat.S_IFSOCK | 0o660


@pytest.mark.parametrize("state", ["shared", "separate"])
def test_a_second_daemon_leaves_a_live_socket_alone(daemon, client, make_daemon, state):
    run = client.hold()
    second = make_daemon(start=False)
    second.socket = daemon.socket
    if state == "shared":
        second.state_dir = daemon.state_dir
    done = second.run_once()
    assert done.returncode != 0
    assert str(daemon.folder) in done.stderr
    assert daemon.status()["pid"] == daemon.pid
    run.write(eof=True)
    run.result().check()


def test_another_programs_live_socket_is_left_alone(make_daemon):
    daemon = make_daemon(start=False)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(daemon.socket))
        listener.listen()
        inode = daemon.socket.stat().st_ino
        assert daemon.run_once().returncode != 0
        assert daemon.socket.stat().st_ino == inode


def test_a_stale_socket_is_replaced(make_daemon):
    daemon = make_daemon(start=False)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(daemon.socket))
    assert daemon.start().connect().run("echo ok").check() == "ok\n"


def test_a_file_in_the_sockets_place_is_not_deleted(make_daemon):
    daemon = make_daemon(start=False)
    daemon.socket.write_text("precious")
    done = daemon.run_once()
    assert done.returncode != 0
    assert str(daemon.socket) in done.stderr
    assert daemon.socket.read_text() == "precious"


def test_a_socket_path_that_is_too_long_is_named(make_daemon):
    daemon = make_daemon(start=False)
    daemon.socket = daemon.folder / ("s" * 120)
    done = daemon.run_once()
    assert done.returncode != 0
    assert "107 bytes" in done.stderr


def test_calls_are_answered_as_they_finish(client):
    slow = client.hold()
    assert client.run("echo quick").check() == "quick\n"
    assert slow.call_id not in client.answers


def test_ids_come_back_as_they_were_sent(client):
    client.send_raw('{"jsonrpc":"2.0","id":"é \\" 1","method":"hello"}\r\n'.encode())
    assert client.wait('é " 1')["protocol"] == 1


def test_a_message_may_arrive_in_pieces(daemon, client):
    for piece in (b'{"jsonrpc":"2.', b'0","id":7,"meth', b'od":"hello"}', b"\n"):
        client.send_raw(piece)
        daemon.status()  # lets the daemon read this piece alone
    assert client.wait(7)["protocol"] == 1


def test_a_half_closed_client_gets_its_answers_and_its_stdin_ends(client):
    reader = client.start("cat; echo end", stream_stdin=True)
    sleeper = client.start("sleep 0.2; echo slept")
    reader.write(b"data ")
    client.socket.shutdown(socket.SHUT_WR)
    assert reader.result().check() == "data end\n"
    assert sleeper.result().check() == "slept\n"
    with pytest.raises(EOFError):
        client.receive()


@pytest.mark.parametrize("half_close_first", [False, True])
def test_a_vanished_clients_runs_are_cancelled(daemon, client, half_close_first):
    client.start(["sleep", "999"], limits={"wall_ms": 600_000})
    sandbox = daemon.sandbox_of("sleep")
    if half_close_first:
        client.socket.shutdown(socket.SHUT_WR)
        assert daemon.status()["running"] == 1
    client.close()
    wait_until(lambda: daemon.status()["outcomes"].get("cancelled") == 1, "the cancellation")
    assert not is_alive(sandbox.workload)


def test_clients_that_vanish_at_any_moment_leave_nothing_running(daemon, client, long):
    for round_trips in range(300 if long else 20):
        with daemon.connect() as hasty:
            hasty.submit(client.envelope(["sleep", "999"], limits={"wall_ms": 600_000}))
            for _ in range(round_trips % 20):
                hasty.call("hello")
    wait_until(lambda: not daemon.status()["runs"], "every run to end")
    assert client.run("echo ok").check() == "ok\n"
