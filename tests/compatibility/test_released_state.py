"""The daemon under test takes over the configuration and state folders of each release, and loses nothing."""

import json

import pytest

from support import Key, programs
from support.audit import records, segments

SETTINGS = {"max_running": 1, "audit_max_bytes": "256K"}  # small enough for a log of several segments
GRANT = {"limits": {"wall_ms": "2m"}}


def enrol_key(release, daemon):
    """A key that the release made, and its grant as a Windows editor saves it."""
    assert release.cli(daemon, "keygen", daemon.config_dir / "keys/old").returncode == 0
    private = (daemon.config_dir / "keys/old.key").rename(daemon.private_key_file("old"))
    (daemon.config_dir / "keys/old.json").write_text(json.dumps(GRANT, indent=1), encoding="utf-16", newline="\r\n")
    assert daemon.reload().startswith("reloaded")
    return Key(private.read_bytes())


def log_bytes(daemon):
    return b"".join(path.read_bytes() for path in segments(daemon.state_dir))


@pytest.mark.parametrize("ending", ["stopped", "killed"])
def test_an_upgrade_keeps_everything(release, make_daemon, daemon_uid, folder, ending):
    daemon = make_daemon(uid=daemon_uid, build=release.build, settings=SETTINGS)
    key = enrol_key(release, daemon)
    client = daemon.connect(key)
    hello = client.hello
    runs = [client.start(["echo", str(number)]) for number in range(10)]
    receipts = [run.result()["receipt"] for run in runs]
    assert client.refused(["true"], limits={"wall_ms": 120_001}).reason == "SCOPE_DENIED"
    unspent = client.envelope("echo once")
    if ending == "killed":
        under_way = client.hold()
        client.submit(unspent)
        assert client.call("status")["queued"] == 1
        daemon.kill()
    else:
        daemon.stop()
    old_log, old_count = log_bytes(daemon), len(records(daemon.state_dir))
    assert len(segments(daemon.state_dir)) > 1

    daemon.programs = programs(for_anyone=daemon_uid is not None)
    client = daemon.start().connect(key)

    # It is the same daemon to its clients, with the same settings, keys and grants.
    assert (client.hello["audience"], client.hello["receipt_key"]) == (hello["audience"], hello["receipt_key"])
    assert (daemon.state_dir / "receipt.pub").read_text() == hello["receipt_key"]
    assert client.call("status")["capacity"]["max_running"] == 1
    assert client.refused(["true"], limits={"wall_ms": 120_001}).reason == "SCOPE_DENIED"

    # What was released stays spent, and what was not can still run.
    for run, receipt in zip(runs, receipts, strict=True):
        spent = {"reason": "REPLAYED", "state": "finished", "receipt": receipt}
        assert client.submit(run.envelope).refusal().data == spent
    if ending == "killed":
        assert client.submit(under_way.envelope).refusal().data == {"reason": "REPLAYED", "state": "lost"}
    new = client.submit(unspent).result()
    assert new.check() == "once\n"
    daemon.stop()

    # The log has only grown, and by these records.
    assert log_bytes(daemon).startswith(old_log)
    added = [record for record in records(daemon.state_dir)[old_count:] if record["type"] != "refused"]
    lost = [("lost", under_way.id)] if ending == "killed" else []
    expected = [("started", None), *lost, ("released", new["run"]), ("finished", new["run"]), ("stopped", None)]
    assert [(record["type"], record.get("run")) for record in added] == expected

    # Both command lines accept the log and both daemons' receipts, by the key that was saved before the upgrade.
    (folder / "saved.pub").write_text(hello["receipt_key"])
    checking = ["--key", folder / "saved.pub", "--json"]
    for cli in (daemon.cli, lambda *arguments, **options: release.cli(daemon, *arguments, **options)):
        done = cli("audit", "verify", "--state-dir", daemon.state_dir, *checking)
        findings = json.loads(done.stdout)
        assert (done.returncode, findings["problems"], findings["unsealed"]) == (0, [], 0)
        assert (findings["first_seq"], findings["records"]) == (1, len(records(daemon.state_dir)))
        for receipt in (receipts[0], new["receipt"]):
            done = cli("verify", "-", *checking, input=json.dumps(receipt))
            assert (done.returncode, json.loads(done.stdout)["ok"]) == (0, True)
