"""A run may get the network namespace of one that has ended, but only if nothing of that one is left in it."""

import os
import subprocess
import sys

import pytest

from support import wait_until

pytestmark = pytest.mark.root

# Unlike its inode's number, a namespace's cookie is never given again.
COOKIE = "import socket, struct; print(socket.socket().getsockopt(socket.SOL_SOCKET, 71, 8).hex())\n"
TRACES = {
    "a connection": "s = socket.create_server(('127.0.0.1', 8000)); socket.create_connection(s.getsockname())",
    "a packet": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', 9))",
    "no route": "socket.socket().connect_ex(('192.0.2.1', 9))",
    "no route in IPv6": "socket.socket(socket.AF_INET6).connect_ex(('2001:db8::1', 9))",
    "a flow label": "socket.socket(socket.AF_INET6).setsockopt(41, 32, bytes(15) + b'\\1' + "
    "struct.pack('IBBHHHI', 0, 0, 255, 1, 0, 6, 0))",
}


@pytest.fixture
def daemon(make_daemon):
    return make_daemon(settings={"warm_sandboxes": 0, "max_running": 3}, grant={"hosts": ["a.test:443"]})


def wait_gone(daemon):
    """The monitor keeps a namespace just before it removes the run's cgroup, which can be after the processes went."""
    wait_until(lambda: not daemon.processes() and not daemon.run_cgroups(), "the sandbox to go")


def run(daemon, code="", **scope):
    """Gives the cookie and what was measured, once the sandbox is gone."""
    with daemon.connect() as client:
        result = client.run(["python3", "-c", COOKIE + code], **scope)
    wait_gone(daemon)
    return result.check(), result["controls"]["network"].get("reused_untouched", False)


def test_an_untouched_namespace_serves_again_and_works(daemon):
    first, was_reused = run(daemon)
    assert not was_reused
    assert run(daemon) == (first, True)
    assert run(daemon, TRACES["a connection"]) == (first, True)


@pytest.mark.parametrize("trace", TRACES)
def test_one_with_any_trace_does_not(daemon, trace):
    if trace in ("no route in IPv6", "a flow label") and not os.path.exists("/proc/net/if_inet6"):
        pytest.skip("the kernel has no IPv6")
    first, _ = run(daemon, TRACES[trace])
    second, was_reused = run(daemon)
    assert (second == first, was_reused) == (False, False)


@pytest.mark.needs("nsenter")
def test_nor_does_one_that_still_has_a_socket(daemon):
    with daemon.connect() as client:
        first = client.start(["python3", "-c", COOKIE + "input()"], stream_stdin=True).wait_started()
        hold = [sys.executable, "-c", "import socket; s = socket.socket(); print(flush=True); input()"]
        inside = ["nsenter", "--net", "--target", str(daemon.sandbox_of("python3").workload), *hold]
        with subprocess.Popen(inside, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            holder.stdout.readline()
            first.write(b"\n", eof=True)
            cookie = first.result().check()
            wait_gone(daemon)
            second, was_reused = run(daemon)
            holder.communicate(b"\n")
    assert (second == cookie, was_reused) == (False, False)


def test_two_runs_at_once_never_have_the_same(daemon):
    run(daemon)
    with daemon.connect() as client:
        runs = [client.start(["python3", "-c", COOKIE + "input()"], stream_stdin=True) for _ in range(3)]
        for each in runs:
            each.wait_started()
        for each in runs:
            each.write(b"\n", eof=True)
        assert len({each.result().check() for each in runs}) == 3


@pytest.mark.parametrize("scope", [{"user": "root"}, {"network": {"mode": "proxy", "hosts": ["a.test:443"]}}])
def test_a_sandbox_that_could_have_changed_it_neither_gets_nor_leaves_one(daemon, scope):
    plain, _ = run(daemon)
    assert run(daemon, **scope)[0] != plain
    assert run(daemon) == (plain, True)


JOINS = {
    "IPv4": "s = socket.socket(type=2); s.setsockopt(0, 35, struct.pack('4BII', 239, 1, 2, 3, 0, 1))",
    "IPv6": "s = socket.socket(10, 2); s.setsockopt(41, 20, b'\\xff\\5' + bytes(13) + struct.pack('=BI', 9, 1))",
}
PACKETS = "def packets(): return open('/proc/net/dev').read().split('lo:')[1].split()[1]\n"


@pytest.mark.parametrize("family", JOINS)
def test_leaving_a_multicast_group_sends_nothing_later(daemon, family):
    """The newer protocols report from a timer, which would fire in the next run's time."""
    if family == "IPv6" and not os.path.exists("/proc/net/if_inet6"):
        pytest.skip("the kernel has no IPv6")
    wait = "import time; then = packets(); time.sleep(1.2); assert packets() == then"
    run(daemon, f"{PACKETS}{JOINS[family]}; s.close(); {wait}")


def test_a_trace_that_is_found_only_at_release_costs_a_new_sandbox_and_no_refusal(make_rig):
    rig = make_rig(["break:untouched"], settings={"warm_sandboxes": 0})
    assert rig.answer(rig.start("send-datagram", 9)) == "reached"
    wait_until(rig.is_cleared, "the sandbox to go")
    assert rig.answer(rig.start("see-traffic", "lo")) == "ENODATA"
