"""What an operator sees, and who is one."""

import json
import os
import subprocess
import sys

import pytest

from support import ORDINARY_UID, as_user, wait_until

CALL = """
import socket, sys
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(sys.argv[1])
    connection.sendall(sys.argv[2].encode() + b"\\n")
    print(connection.makefile().readline())
"""
OPERATORS, SOCKET_GROUP = ORDINARY_UID + 1, ORDINARY_UID + 2


def call_as_user(daemon, groups, method, params):
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    command = [*as_user(ORDINARY_UID, groups), sys.executable, "-Ic", CALL, daemon.socket, message]
    return json.loads(subprocess.check_output(command))


def test_an_idle_daemon(make_daemon):
    daemon = make_daemon(settings={"audience": "a-1", "max_running": 3, "max_queued": 5, "warm_sandboxes": 1})
    status = daemon.status()
    assert status["capacity"] == {"max_running": 3, "max_queued": 5, "warm_sandboxes": 1}
    assert (status["pid"], status["audience"], status["draining"]) == (daemon.pid, "a-1", False)
    assert (status["running"], status["queued"], status["runs"]) == (0, 0, [])
    wait_until(lambda: daemon.status()["uptime_ms"] > status["uptime_ms"], "the uptime to grow")


def test_live_runs_are_listed(make_daemon):
    daemon = make_daemon(settings={"max_running": 1})
    client = daemon.connect()
    running, queued = client.hold(), client.start(["echo", "a secret"])
    status = client.call("status")
    runs = {run["run"]: run for run in status["runs"]}
    assert (status["running"], status["queued"]) == (1, 1)
    assert (runs[running.id]["state"], runs[running.id]["program"]) == ("running", "sh")
    assert (runs[queued.id]["state"], runs[queued.id]["program"]) == ("queued", "echo")
    assert {(run["key"], run["key_name"]) for run in runs.values()} == {(daemon.key.id, "default")}
    assert runs[running.id]["age_ms"] >= runs[queued.id]["age_ms"]
    assert "a secret" not in json.dumps(status)


@pytest.mark.cgroup
def test_a_live_runs_memory_and_cpu(client):
    client.start("head -c 20M /dev/zero > /tmp/held; echo full; sleep 999", stream_output=True).wait_output(b"full")
    (run,) = client.call("status")["runs"]
    assert 20 << 20 <= run["memory_bytes"] < 40 << 20
    assert run["cpu_us"] > 0


def test_outcomes_and_refusals_are_counted(client):
    for command in ("exit 0", "exit 1", "kill -9 $$", ["absent"]):
        client.run(command)
    client.refused("true", syscalls="debug")
    status = client.call("status")
    assert {name: n for name, n in status["outcomes"].items() if n} == {"exited": 2, "signaled": 1, "exec_failed": 1}
    assert {name: n for name, n in status["refusals"].items() if n} == {"SCOPE_DENIED": 1}


@pytest.mark.root
def test_reaching_the_socket_does_not_make_an_operator(make_daemon):
    daemon = make_daemon(settings={"operator_group": OPERATORS})
    os.chown(daemon.socket, 0, SOCKET_GROUP)
    run = daemon.connect().hold()
    assert "result" in call_as_user(daemon, [SOCKET_GROUP], "hello", {})
    for method, params in (("status", {}), ("metrics", {}), ("keys", {}), ("cancel", {"run": run.id})):
        assert call_as_user(daemon, [SOCKET_GROUP], method, params)["error"]["data"]["reason"] == "FORBIDDEN"
    assert call_as_user(daemon, [SOCKET_GROUP, OPERATORS], "status", {})["result"]["running"] == 1
    assert call_as_user(daemon, [SOCKET_GROUP, OPERATORS], "cancel", {"run": run.id})["result"] == {}
    assert run.result()["killed_by"] == "operator"
