"""Metrics, the log, and text from clients in what an operator reads."""

import fcntl
import json
import os
import re
import signal
import subprocess

import pytest

from support import wait_until

# Line ends of several kinds, ESC, the one-character CSI, and a reversal of direction.
FORGERIES = ["\nsallyportd: forged", "\rforged", "\x1b[2J", "\x9b2J", "\u2028forged", "\u202eforged"]


def assert_plain(text):
    assert all(line.isprintable() for line in text.split("\n")), ascii(text)


def test_metrics_follow_runs_refusals_and_the_queue(make_daemon):
    daemon = make_daemon(settings={"max_running": 1, "max_queued": 2})
    client = daemon.connect()
    client.run(["true"])
    client.run(["absent"])
    client.refused(["true"], syscalls="debug")
    client.hold()
    runs = [client.start(["true"]) for _ in range(3)]
    runs[-1].refusal()
    metrics = daemon.metrics()
    assert {name: value for name, value in metrics.items() if value and re.match("runs_|refusals_", name)} == {
        'runs_total{outcome="exited"}': 1,
        'runs_total{outcome="exec_failed"}': 1,
        'refusals_total{reason="SCOPE_DENIED"}': 1,
        'refusals_total{reason="BUSY"}': 1,
    }
    assert [metrics[name] for name in ("running", "running_limit", "queued", "queued_limit")] == [1, 1, 2, 2]
    for name in ("launch_seconds", "queue_wait_seconds"):
        buckets = [value for sample, value in metrics.items() if sample.startswith(f"{name}_bucket")]
        assert buckets == sorted(buckets)
        assert buckets[-1] == metrics[f"{name}_count"] == 3
    assert 0 < metrics["launch_seconds_sum"] < metrics["uptime_seconds"] + 1


@pytest.mark.needs("promtool")
def test_promtool_accepts_the_metrics(daemon, client):
    client.run(["true"])
    text = daemon.cli("metrics").stdout
    assert 'sallyport_runs_total{outcome="exited"} 1\n' in text
    check = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, capture_output=True, check=False)
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


def test_one_log_line_a_run_without_its_data(daemon, client):
    before = daemon.log()
    results = [
        client.run("echo secret; echo secret >&2; exit 3", env={"NAME": "secret"}, stdin="secret"),
        client.run(["absent", "secret"]),
    ]
    daemon.wait_log(results[-1]["run"])
    lines = daemon.log().removeprefix(before).splitlines()
    for line, result in zip(lines, results, strict=True):
        assert f"run {result['run']} key default uid {os.geteuid()} {result['outcome']} " in line
        assert "secret" not in line


def test_client_text_forges_no_log_line_and_reaches_no_terminal(make_daemon):
    daemon = make_daemon(settings={"max_running": 1})
    client = daemon.connect()
    before = daemon.log()
    holder = client.hold()
    runs = [client.start([f"name{forgery}"]) for forgery in FORGERIES]
    for entry in client.call("status")["runs"]:
        assert entry["program"].isprintable()
    for arguments in (["status"], ["status", "--json"], ["metrics"]):
        shown = daemon.cli(*arguments, text=False)
        assert shown.returncode == 0
        assert_plain(shown.stdout.decode())
    assert daemon.cli("status").stdout.count("name") >= len(runs)

    holder.write("".join(FORGERIES), eof=True)
    for run in runs:
        run.result()
    for forgery in FORGERIES:
        client.call_refused(f"method{forgery}")
        client.refused(["true"], workspace={"path": f"/{forgery}", "mode": "ro"})
    log = daemon.log_path.read_bytes().decode().removeprefix(before)
    assert_plain(log)
    assert len(log.splitlines()) == 1 + len(runs)
    assert "forged" not in json.dumps(daemon.metrics())


@pytest.fixture
def logger(make_daemon):
    """A daemon whose log is a small pipe, and the `cat` that copies it to the usual file."""
    daemon = make_daemon(start=False)
    pipe = daemon.folder / "pipe"
    os.mkfifo(pipe)
    daemon.prefix = ["sh", "-c", 'exec "$@" 2>"$0"', pipe]
    with daemon.log_path.open("ab") as log, subprocess.Popen(["cat", pipe], stdout=log) as cat:
        try:
            daemon.start()
            with pipe.open("wb") as end:
                fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, 4096)
            yield daemon, cat
            cat.send_signal(signal.SIGCONT)
            daemon.stop()
        finally:
            cat.kill()


def test_a_log_that_nobody_reads_stops_nothing_and_its_loss_is_counted(logger):
    daemon, cat = logger
    client = daemon.connect()
    cat.send_signal(signal.SIGSTOP)
    count = flood = 50
    for run in [client.start(["true"]) for _ in range(count)]:
        run.result().check()
    client.call("hello")  # a run is logged just after it is answered
    cat.send_signal(signal.SIGCONT)

    def run_until_noted():
        nonlocal count
        count += 1
        client.run(["true"]).check()
        return "lines were dropped" in daemon.log()

    def accounted_for():
        log = daemon.log()
        return log.count("program true") + sum(map(int, re.findall(r"(\d+) lines were dropped", log)))

    wait_until(run_until_noted, "the loss to be noted")
    assert flood <= accounted_for() <= count


def test_a_log_whose_reader_has_gone_stops_nothing(logger):
    daemon, cat = logger
    cat.kill()
    cat.wait()
    for _ in range(2):
        daemon.connect().run(["true"]).check()
