"""Ordinary programs run with no flags. Each script in tests/workloads/ names what it needs, and ends with `ok`."""

import re

import pytest

from support import MIB, REPOSITORY, SLOWDOWN

pytestmark = pytest.mark.release_only

CHURN = """
public class Churn {
    static volatile byte[] latest;
    public static void main(String[] arguments) {
        for (int i = 0; i < 65536; i++) latest = new byte[65536];
        System.out.println(Runtime.getRuntime().maxMemory());
    }
}
"""
PATIENT = {"wall_ms": min(int(60_000 * SLOWDOWN), 600_000)}


def header(script, name):
    found = re.search(f"^# {name}: (.*)", script.read_text(), re.MULTILINE)
    return found[1].split() if found else []


def workloads():
    for script in sorted((REPOSITORY / "tests/workloads").glob("*.sh")):
        needs = header(script, "needs")
        marks = [pytest.mark.needs(*needs)]
        if {"java", "node"} & set(needs) or "-fsanitize" in script.read_text():
            marks.append(pytest.mark.cgroup)  # they reserve more address space than a limit in its place allows
        yield pytest.param(script, marks=marks, id=script.stem)


def check_workload(daemon, script):
    patience = ["--timeout", f"{PATIENT['wall_ms']}ms"] if SLOWDOWN > 1 else []
    done = daemon.cli("run", *header(script, "run with"), *patience, "--", "sh", "-c", script.read_text())
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["ok"]), done.stderr


@pytest.mark.parametrize("script", workloads())
def test_workload(make_daemon, script):
    check_workload(make_daemon(grant={"syscalls": ["debug"]}), script)


@pytest.mark.long
@pytest.mark.root
@pytest.mark.parametrize("script", workloads())
def test_workload_under_an_ordinary_users_daemon(make_daemon, ordinary_uid, script):
    check_workload(make_daemon(uid=ordinary_uid, grant={"syscalls": ["debug"]}), script)


@pytest.mark.cgroup
@pytest.mark.needs("java", "javac")
def test_java_sizes_its_heap_from_the_sandboxs_limit(make_daemon, daemon_uid):
    client = make_daemon(uid=daemon_uid).connect()
    result = client.run(["java", "Churn.java"], files={"Churn.java": CHURN}, limits=PATIENT)
    assert int(result.check()) <= 512 * MIB
    assert result.stderr == b""


@pytest.mark.cgroup
@pytest.mark.needs("node")
def test_node_sees_the_sandboxs_limit(client):
    script = "require('v8').getHeapStatistics().heap_size_limit"
    assert int(client.run(["node", "-p", script], limits=PATIENT).check()) <= 512 * MIB
