"""What the audit log holds, how much room it takes, and `audit list`."""

import json
import signal
import time
from pathlib import Path

from support import Key, b64, wait_until
from support.audit import assert_intact, line_hash, records, segments
from support.keys import open_envelope

SMALLEST = 64 * 1024


def disk_use(daemon):
    return sum(path.stat().st_size for path in (daemon.state_dir / "audit").iterdir())


def test_a_run_is_recorded_before_and_after_without_its_secrets(daemon, client):
    run = client.hold(env={"TOKEN": "hush-env"}, stdin="hush-in", files={"f": "hush-file"}, limits={"wall_ms": 20000})
    (released,) = records(daemon.state_dir, "released")
    assert (released["run"], released["key_name"], released["key"]) == (run.id, "default", daemon.key.id)
    assert released["argv"] == ["sh", "-c", "echo holding; exec cat"]
    assert released["scope"]["limits"] == {"wall_ms": 20000}
    assert released["peer_uid"] == daemon.state_dir.stat().st_uid
    run.write(eof=True)
    assert run.result()["receipt"] == records(daemon.state_dir, "finished")[0]["receipt"]
    client.refused(["true"], env={"TOKEN=hush-env": ""})
    daemon.stop()

    (segment,) = segments(daemon.state_dir)
    text = segment.read_bytes()
    assert b"hush" not in text
    assert b64("hush-in").encode() not in text
    previous = "0" * 64
    for seq, line in enumerate(text.splitlines(), 1):
        record = json.loads(line)
        assert (record["version"], record["seq"], record["prev"], record["hash"]) == (1, seq, previous, line_hash(line))
        previous = record["hash"]
    assert [r["type"] for r in records(daemon.state_dir)] == ["started", "released", "finished", "refused", "stopped"]
    envelope = json.loads((daemon.state_dir / "audit/seal").read_text())
    seal = open_envelope(envelope, (daemon.state_dir / "receipt.pub").read_text())
    assert (seal["first_seq"], seal["last_seq"], seal["last_hash"]) == (1, 5, previous)


def test_the_sealing_thread_catches_up_then_sleeps_and_takes_no_signal(daemon, client):
    client.run(["true"]).check()
    wait_until(lambda: assert_intact(daemon.state_dir)["unsealed"] == 0, "the seal")
    (thread,) = [task for task in Path(f"/proc/{daemon.core}/task").iterdir() if task.name != str(daemon.core)]

    def field(name):
        return dict(line.split(":", 1) for line in (thread / "status").read_text().splitlines())[name]

    def stays_asleep():
        before = field("voluntary_ctxt_switches")
        time.sleep(1.1)
        return field("voluntary_ctxt_switches") == before

    wait_until(stays_asleep, "a second without a wake-up")
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGCHLD):
        assert int(field("SigBlk"), 16) >> (number - 1) & 1


def test_refusals_are_rate_limited_and_all_counted(daemon):
    stranger = daemon.connect(Key())
    for _ in range(200):
        stranger.refused(["true"])
    daemon.stop()
    refused = records(daemon.state_dir, "refused")
    assert {record["reason"] for record in refused} == {"UNKNOWN_KEY"}
    assert 20 <= len(refused) < 100
    assert len(refused) + sum(r["reasons"]["UNKNOWN_KEY"] for r in records(daemon.state_dir, "suppressed")) == 200


def test_disk_use_follows_the_setting_on_reload_and_what_is_cut_is_named(daemon, client):
    for _ in range(40):
        client.run(["true"])
    assert disk_use(daemon) > 2 * SMALLEST
    daemon.configure({"audit_max_bytes": SMALLEST})
    daemon.signal(signal.SIGHUP)
    wait_until(lambda: segments(daemon.state_dir)[0].stem != "1".zfill(18), "the old segment to go")

    for _ in range(12):
        client.run(["true", 'é"\n' * 20000, "last"]).check()
        assert_intact(daemon.state_dir)
    result = client.run("for n in $(seq 200); do : > $n; done", collect=["*"])
    assert len(open_envelope(result["receipt"], client.hello["receipt_key"])["subject"]) == 204
    daemon.stop()
    assert SMALLEST // 2 < disk_use(daemon) <= SMALLEST
    assert assert_intact(daemon.state_dir)["first_seq"] > 80
    long = records(daemon.state_dir, "released")[-2]
    assert (long["cut"], long["argv_count"], long["argv"][1][:6]) == (["argv"], 3, 'é"\né"\n')
    large = records(daemon.state_dir, "finished")[-1]
    assert (large["cut"], large["outcome"], "receipt" in large) == (["receipt"], "exited", False)


def test_list_filters_and_prints_no_control_codes(make_daemon):
    daemon = make_daemon(start=False)
    other = daemon.add_key("other")
    first = daemon.start().connect().run(["true", "\x1b]0;title\x07\x9b2J\n  99  forged"])
    second = daemon.connect(other).run("kill -9 $$")

    def audit(*flags):
        return daemon.cli("audit", "list", "--state-dir", daemon.state_dir, *flags)

    def chosen(*flags):
        return [json.loads(line)["seq"] for line in audit("--json", *flags).stdout.splitlines()]

    for flags in ([], ["--json"]):
        lines = audit(*flags).stdout.splitlines()
        assert len(lines) == 5
        assert all(line.isprintable() for line in lines)
    assert [json.loads(line) for line in lines] == records(daemon.state_dir)
    middle = records(daemon.state_dir)[3]["time"]
    assert chosen("--run", first["run"][:12]) == [2, 3]
    assert chosen("--key", "other") == chosen("--key", second["key"]) == chosen("--since", middle) == [4, 5]
    assert chosen("--type", "released") == [2, 4]
    assert chosen("--outcome", "signaled") == [5]
    assert chosen("--until", middle, "--since", "1h") == [1, 2, 3]
    assert chosen("--until", "2001-01-01") == chosen("--since", str(int(time.time()) + 60)) == []
    for mistake in (["--type", "finish"], ["--outcome", "ok"], ["--since", "yesterday"], ["--state-dir", "/absent"]):
        assert audit(*mistake).returncode == 125
