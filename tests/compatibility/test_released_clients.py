"""The command line and the Python package of each release work against the daemon under test."""

import json
import select
import subprocess
import sys
from pathlib import Path

import pytest

from support import give_folder, patience, programs, unb64
from support.programs import clean_environment


@pytest.fixture
def daemon(make_daemon, daemon_uid, folder):
    give_folder(folder, daemon_uid)
    return make_daemon(uid=daemon_uid, grant={"read": [folder]})


@pytest.fixture
def old(release, daemon, folder):
    """Runs the released command line in `folder`, and checks its exit status."""

    def run(*arguments, status=0, **options):
        done = release.cli(daemon, *arguments, cwd=folder, **options)
        assert done.returncode == status, done
        return done

    return run


@pytest.fixture
def cgroup_flags(daemon):
    return ["--no-cgroup"] if daemon.no_cgroup else []


def read_line(process):
    assert select.select([process.stdout], [], [], patience())[0], "the command line printed nothing"
    return process.stdout.readline()


def test_a_run_with_files_and_its_evidence(old, daemon, folder):
    (folder / "given").write_text("from a file\n")
    script = "cat given - >made; echo $WORD; echo complaint >&2; exit 3"
    flags = ["--file", "given", "--env", "WORD=said", "--collect", "made", "--out", "out", "--receipt", "receipt.json"]
    done = old("run", *flags, "--", "sh", "-c", script, input="from stdin\n", status=3)
    assert (done.stdout, done.stderr) == ("said\n", "complaint\n")
    assert (folder / "out/made").read_text() == "from a file\nfrom stdin\n"

    verify = ["verify", "receipt.json", "--key", daemon.state_dir / "receipt.pub", "--dir", "out", "--stdout", "stdout"]
    (folder / "stdout").write_text(done.stdout)
    findings = json.loads(old(*verify, "--json").stdout)
    assert (findings["ok"], sorted(findings["matched"])) == (True, ["files/made", "stdout"])
    assert "seccomp" in old(*verify).stdout
    (folder / "stdout").write_text("forged\n")
    old(*verify, status=1)

    state = ["--state-dir", daemon.state_dir]
    run_id = findings["statement"]["predicate"]["run"]
    listed = [json.loads(line) for line in old("audit", "list", *state, "--run", run_id, "--json").stdout.splitlines()]
    assert [record["type"] for record in listed] == ["released", "finished"]
    assert (listed[0]["argv"], listed[1]["exit_code"]) == (["sh", "-c", script], 3)
    assert run_id[:8] in old("audit", "list", *state).stdout
    daemon.stop()
    findings = json.loads(old("audit", "verify", *state, "--json").stdout)
    assert (findings["ok"], findings["unsealed"]) == (True, 0)


def test_limits_denials_and_refusals_are_explained(old, folder):
    assert "(wall_timeout)" in old("run", "--timeout", "50ms", "--", "sleep", "99", status=124).stderr
    done = old("run", "--output-limit", "4", "--", "yes", status=137)
    assert (done.stdout, "(output_limit)" in done.stderr) == ("y\ny\n", True)
    assert "absent" in old("run", "--", "absent", status=127).stderr
    assert "denied unshare" in old("run", "--", "unshare", "--user", "true", status=1).stderr
    refusal = json.loads(old("run", "--json", "--memory", "1024G", "--", "true", status=125).stdout)
    assert refusal["error"]["data"]["reason"] == "SCOPE_DENIED"


@pytest.mark.cgroup
def test_the_memory_limit(old):
    assert "(memory_limit)" in old("run", "--memory", "16M", "--", "tail", "/dev/zero", status=137).stderr


def test_an_overlay_of_a_host_folder(old, folder, ordinary_uid, daemon):
    (folder / "job").mkdir()
    (folder / "job/text").write_text("before\n")
    give_folder(folder / "job", ordinary_uid)
    done = old("run", "--json", "--workspace", "job:overlay", "--", "sh", "-c", "cat text; echo after >text")
    result = json.loads(done.stdout)
    assert (unb64(result["stdout"]), result["changes"]["changed"]) == (b"before\n", ["text"])
    assert (folder / "job/text").read_text() == "before\n"


def test_streams_status_cancel_and_metrics(old, release, daemon):
    with release.start_cli(daemon, "run", "--", "cat", bufsize=0) as running:
        try:
            for line in (b"one\n", b"two\n"):
                running.stdin.write(line)
                assert read_line(running) == line
            (live,) = json.loads(old("status", "--json").stdout)["runs"]
            assert (live["program"], live["state"], live["key_name"]) == ("cat", "running", "default")
            assert live["run"][:8] in old("status").stdout
            old("cancel", live["run"][:8])
            assert running.wait(patience()) == 137
            assert b"cancelled" in running.stderr.read()
        finally:
            running.kill()
    assert 'sallyport_runs_total{outcome="cancelled"} 1\n' in old("metrics").stdout


def test_sign_and_send(old, daemon):
    scope = {"limits": {"wall_ms": "20s"}} | ({"cgroup": "optional"} if daemon.no_cgroup else {})
    envelope = old("sign", "-", input=json.dumps({"scope": scope, "task": {"argv": ["echo", "sent"]}})).stdout
    result = json.loads(old("send", "-", input=envelope).stdout)
    assert (result["outcome"], unb64(result["stdout"]), result["limits"]["wall_ms"]) == ("exited", b"sent\n", 20000)
    again = json.loads(old("send", "-", input=envelope, status=125).stdout)
    assert again["error"]["data"] == {"reason": "REPLAYED", "state": "finished", "receipt": result["receipt"]}


def test_batch(old, cgroup_flags):
    lines = "".join(json.dumps({"id": number, "task": {"argv": ["echo", str(number)]}}) + "\n" for number in range(5))
    answers = map(json.loads, old("batch", *cgroup_flags, "-", input=lines).stdout.splitlines())
    assert {each["id"]: unb64(each["result"]["stdout"]) for each in answers} == {n: b"%d\n" % n for n in range(5)}


def test_doctor(old, daemon, cgroup_flags):
    findings = json.loads(old("doctor", "--socket", daemon.socket, "--json", *cgroup_flags).stdout)
    assert findings["ok"]
    assert {"landlock", "namespaces", "seccomp"} <= set(findings["controls"])


def test_mcp(release, daemon, cgroup_flags):
    def ask(method, **params):
        server.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n")
        return json.loads(read_line(server))["result"]

    with release.start_cli(daemon, "mcp", *cgroup_flags, bufsize=0) as server:
        try:
            assert ask("initialize", protocolVersion="2025-06-18")["protocolVersion"] == "2025-06-18"
            result = ask("tools/call", name="run", arguments={"command": "tr a-z A-Z", "stdin": "shouted\n"})
            assert not result.get("isError")
            assert "SHOUTED" in result["content"][0]["text"]
            server.stdin.close()
            assert server.wait(patience()) == 0
        finally:
            server.kill()


def use_package(release, way, **settings):
    """Runs use_package.py in a process of its own, since this one may have imported today's package."""
    command = [sys.executable, "-B", Path(__file__).with_name("use_package.py"), way, json.dumps(settings, default=str)]
    env = clean_environment({"PYTHONPATH": release.source / "client/python"})
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=patience(60), check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == f"{release.source}/client/python/sallyport/__init__.py\n"


@pytest.mark.parametrize("way", ["blocking", "asynchronous"])
def test_the_python_package(release, daemon, way):
    keys = {"key": daemon.key_file, "receipt_key": daemon.state_dir / "receipt.pub"}
    use_package(release, way, socket=daemon.socket, no_cgroup=daemon.no_cgroup, **keys)
    assert daemon.status()["outcomes"]["cancelled"] == 1


@pytest.mark.daemon
def test_the_python_package_starts_a_private_daemon(release):
    use_package(release, "standalone", program=programs().daemon, no_cgroup=True)
