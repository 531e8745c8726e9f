"""The flags that a judge needs, and `sallyport pair`."""

import hashlib
import json
import os
import signal

import pytest

from support import unb64, wait_until
from support.scripted import ScriptedDaemon, result

ASKER = "echo 20; read -r answer; echo got $answer >&2; cat >/dev/null; exit 42"
DOUBLER = "read -r number; echo $((number * 2))"


def request_file(folder, name, script, **others):
    (folder / name).write_text(json.dumps({"task": {"argv": ["sh", "-c", script]}, **others}))
    return folder / name


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="with one core, every program sees one")
def test_cpus_is_what_a_program_sees(daemon):
    assert int(daemon.cli("run", "--", "nproc").stdout) > 1
    assert daemon.cli("run", "--cpus", "1", "--", "nproc").stdout == "1\n"
    line = json.dumps({"task": {"argv": ["nproc"]}, "scope": {"cgroup": "optional"}})
    assert unb64(json.loads(daemon.cli("batch", "--cpus", "1", "-", input=line).stdout)["result"]["stdout"]) == b"1\n"
    done = daemon.cli("run", "--cpus", "1024", "--", "true")
    assert (done.returncode, "scope.cpus" in done.stderr) == (125, True)


@pytest.mark.cgroup
def test_a_session_takes_the_flags(daemon):
    session = daemon.cli("session", "open", "--cpus", "1").stdout.strip()
    daemon.cli("exec", session, "--", "sh", "-c", "nproc >cores")
    script = "cat; echo abcdef >&2"
    done = daemon.cli("exec", "--stdin-file", "cores", "--stderr-limit", "2", session, "--", "sh", "-c", script)
    assert (done.returncode, done.stdout) == (0, "1\n")
    assert "5 more bytes were dropped" in done.stderr


def test_stderr_is_cut_and_the_run_goes_on(daemon):
    script = "yes | head -c 100000 >&2; echo done"
    done = daemon.cli("run", "--stderr-limit", "4", "--output-limit", "1K", "--", "sh", "-c", script)
    said = "sallyport: stderr was cut at 4B, and 99996 more bytes were dropped; --stderr-limit raises the limit\n"
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "y\ny\n" + said)
    assert daemon.cli("run", "--stderr-limit", "4", "--", "sh", "-c", "echo abc >&2").stderr == "abc\n"


def test_stdin_file_takes_the_place_of_ours(daemon, folder):
    (folder / "case").write_text("from the file\n")
    flags = ["--file", folder / "case", "--stdin-file", "case"]
    done = daemon.cli("run", *flags, "--json", "--", "sh", "-c", "test -f /dev/stdin && cat", input="ours")
    ran = json.loads(done.stdout)
    assert unb64(ran["stdout"]) == b"from the file\n"
    assert ran["stdin_file"] == {"sha256": hashlib.sha256(b"from the file\n").hexdigest(), "bytes": 14}
    assert daemon.cli("verify", "--key", daemon.state_dir / "receipt.pub", "-", input=done.stdout).returncode == 0

    done = daemon.cli("run", "--stdin-file", folder / "case", "--", "cat")
    assert done.returncode == 126
    assert "--stdin-file must name a regular file inside the sandbox" in done.stderr


def test_a_batch_line_may_bring_its_own_stdin(daemon, folder):
    (folder / "case").write_text("default")
    tasks = [{}, {"stdin_text": "text"}, {"stdin_file": "own", "files": {"own": {"text": "file"}}}]
    lines = "".join(json.dumps({"task": {"argv": ["cat"], **task}}) + "\n" for task in tasks)
    flags = ["--no-cgroup", "--read-only", "--file", folder / "case", "--stdin-file", "case", "--jobs", "1"]
    answers = map(json.loads, daemon.cli("batch", *flags, "-", input=lines).stdout.splitlines())
    assert [unb64(answer["result"]["stdout"]) for answer in answers] == [b"default", b"text", b"file"]


@pytest.mark.parametrize("limits", ["--stderr-limit 2G", "--stderr-limit 2K --output-limit 1K"])
def test_standalone_grants_them_all(cli, folder, limits):
    (folder / "case").write_text("given\n")
    flags = ["--cpus", "1", *limits.split(), "--read-only", "--file", folder / "case", "--stdin-file", "case"]
    done = cli("run", "--standalone", "--no-cgroup", *flags, "--", "sh", "-c", "cat; nproc; ls; touch new")
    assert (done.returncode, done.stdout) == (1, "given\n1\ncase\n")
    assert "Read-only file system" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "--cpus", "0", "true"], "give 1 to 1024"),
        (["run", "--cpus", "1.5", "true"], "not a whole number"),
        (["run", "--read-only", "--workspace", "/usr", "true"], "--workspace DIR:ro"),
        (["run", "--workspace", "/usr", "--read-only", "true"], "--workspace DIR:ro"),
        (["run", "-t", "--stdin-file", "x", "true"], "drop it or --stdin-file"),
        (["exec", "-t", "--stdin-file", "x", "id", "true"], "drop it or --stdin-file"),
        (["pair", "-", "-"], "only one of the requests"),
    ],
)
def test_a_mistake_is_named(cli, arguments, said):
    done = cli(*arguments)
    assert (done.returncode, said in done.stderr) == (125, True), done.stderr


def test_a_timeout_tells_of_a_long_wait(folder):
    scripted = ScriptedDaemon(folder)

    def said(wait_us, **others):
        answer = result(outcome="wall_timeout", usage={"wall_us": 2_000_000, "cpu_wait_us": wait_us}, **others)
        return scripted.cli([answer], "run", "-n", "--", "slow").stderr

    assert "waited 1.5s for a processor, and with --cpus" in said(1_500_000)
    assert said(1_500_000, controls={"rlimits": {"cpus": 1}}).endswith("waited 1.5s for a processor\n")
    assert said(100_000).endswith("--timeout raises it\n")


@pytest.mark.parametrize("order", [1, -1], ids=["asker first", "doubler first"])
def test_a_pair_converses_and_each_line_verifies(daemon, folder, order):
    asker = request_file(folder, "asker", ASKER, scope={"limits": {"memory_bytes": "32M"}})
    files = [asker, request_file(folder, "doubler", DOUBLER)][::order]
    done = daemon.cli("pair", "--no-cgroup", "--memory", "64M", *files)
    assert (done.returncode, done.stderr) == (0, "")
    lines = done.stdout.splitlines()[::order]
    assert [json.loads(line)["ended_first"] for line in lines] == [False, True]
    asked, doubled = (json.loads(line)["result"] for line in lines)
    assert (asked["exit_code"], unb64(asked["stderr"]), doubled["exit_code"]) == (42, b"got 40\n", 0)
    assert [each["limits"]["memory_bytes"] >> 20 for each in (asked, doubled)] == [32, 64]
    assert (asked["pair"]["with"], doubled["pair"]["with"]) == (doubled["run"], asked["run"])

    verify = ["verify", "--key", daemon.state_dir / "receipt.pub", "-"]
    assert [daemon.cli(*verify, input=line).returncode for line in lines] == [0, 0]
    assert daemon.cli(*verify, input=lines[0].replace(doubled["run"], asked["run"])).returncode == 1


def test_a_pair_needs_no_daemon(cli, folder):
    files = request_file(folder, "asker", ASKER), request_file(folder, "doubler", DOUBLER)
    done = cli("pair", "--standalone", "--no-cgroup", files[0], "-", input=files[1].read_text())
    assert [json.loads(line)["result"]["exit_code"] for line in done.stdout.splitlines()] == [42, 0]


def test_a_pair_is_refused_whole(daemon, folder):
    good = request_file(folder, "good", "true")
    greedy = request_file(folder, "greedy", "true", scope={"limits": {"memory_bytes": "1T"}})
    done = daemon.cli("pair", "--no-cgroup", good, greedy)
    assert (done.returncode, json.loads(done.stdout)["error"]["data"]["reason"]) == (125, "SCOPE_DENIED")

    (folder / "fed").write_text(json.dumps({"task": {"argv": ["cat"], "stdin_text": "x"}}))
    done = daemon.cli("pair", "--no-cgroup", good, folder / "fed")
    assert (done.returncode, json.loads(done.stdout)["error"]["data"]["reason"]) == (125, "INVALID_REQUEST")
    assert "is an envelope" in daemon.cli("pair", good, "-", input=daemon.cli("sign", good).stdout).stderr
    assert not daemon.status()["outcomes"]


def test_interrupting_a_pair_ends_both(daemon, folder):
    waiter = request_file(folder, "waiter", "exec sleep 600")
    with daemon.start_cli("pair", "--no-cgroup", waiter, waiter) as process:
        wait_until(lambda: daemon.status()["running"] == 2, "both to start")
        process.send_signal(signal.SIGTERM)
    wait_until(lambda: daemon.status()["running"] == 0, "both to end")
