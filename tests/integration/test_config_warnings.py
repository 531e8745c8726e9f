"""What loads but is probably a mistake is named by --check-config, the log and `status`."""

import pytest

from support import wait_until

UNUSED = {
    "keys/Team.json": "name it team.json",
    "keys/taem.json": "name it team.json",
    "keys/team.JSON": "name it team.json",
    "keys/team.pub.json": "name it team.json",
    "keys/team.json.txt": "name it team.json",
    "keys/team.yaml": "name it team.json",
    "keys/a.PUB": "name it a.pub",
    "keys/a.pem": "name it a.pub",
    "keys/a.b.pub.txt": "name it a.b.pub",
    "keys/revoked.json": "there is no key revoked.pub",
    "keys/team.key": "a private key",
    "keys/team.json~": "a backup",
    "keys/.hidden.pub": "hidden",
    "keys/sallyportd.json": "the settings belong in",
    "keys/README": "a key is NAME.pub",
    "sallyport.json": "name it sallyportd.json",
    "sallyportd.json.txt": "name it sallyportd.json",
    "team.json": "move it to keys/team.json",
    "client.pub": "move it to keys/client.pub",
    "notes": "only sallyportd.json",
}


@pytest.fixture
def daemon(make_daemon):
    return make_daemon(start=False)


def warnings_in(text):
    return [line.removeprefix("sallyportd: warning: ") for line in text.splitlines() if ": warning: " in line]


def test_every_unused_file_is_named_with_its_likely_intent(daemon):
    daemon.add_key("team")
    for name in UNUSED:
        (daemon.config_dir / name).write_text("{}")
    checked = daemon.run_once("--check-config")
    assert checked.returncode == 0 and checked.stdout.endswith(f"loads, with 2 keys and {len(UNUSED)} warnings\n")
    warnings = warnings_in(checked.stderr)
    hints = dict(line.removeprefix(f"{daemon.config_dir}/").split(" is not used: ") for line in warnings)
    assert {name: hint for name, hint in hints.items() if UNUSED[name] not in hint} == {}
    assert set(hints) == set(UNUSED)

    assert daemon.start().status()["config"] == {"keys": 2, "warnings": warnings, "warning_count": len(UNUSED)}
    assert warnings_in(daemon.log()) == warnings
    assert f"warning   {warnings[0]}\n" in daemon.cli("status").stdout
    (daemon.config_dir / "keys/Team.json").rename(daemon.config_dir / "keys/team.json")
    daemon.reload()
    left = [line for line in warnings if "Team.json" not in line]
    assert daemon.status()["config"]["warnings"] == left
    wait_until(lambda: warnings_in(daemon.log()) == warnings + left, "the reload's warnings")


def test_files_that_are_in_use_get_no_warning(daemon):
    daemon.add_key("a.json.b", {"limits": {"wall_ms": "2s", "cpu_ms": 2, "memory_bytes": "100000000"}})
    for name in ("client.key", "client.pub", "keys/..data"):
        (daemon.config_dir / name).touch()
    checked = daemon.run_once("--check-config")
    assert (checked.stdout, checked.stderr) == (f"{daemon.config_dir} is in order, with 2 keys\n", "")


def test_a_duration_in_quotes_without_a_unit(daemon):
    daemon.set_grant({"limits": {"wall_ms": "2"}})
    daemon.configure({"drain_timeout_ms": "1.5", "max_skew_s": "5"})
    checked = daemon.run_once("--check-config")
    assert checked.returncode == 0
    assert [line.removeprefix(f"{daemon.config_dir}/").split(";")[0] for line in warnings_in(checked.stderr)] == [
        'sallyportd.json: drain_timeout_ms: "1.5" has no unit, so it is 1.5 ms',
        'sallyportd.json: max_skew_s: "5" has no unit, so it is 5 s',
        'keys/default.json: limits.wall_ms: "2" has no unit, so it is 2 ms',
    ]


def test_status_counts_the_warnings_that_it_has_no_room_for(daemon):
    for number in range(1003):
        (daemon.config_dir / f"keys/{number}.json").touch()
    assert len(warnings_in(daemon.run_once("--check-config").stderr)) == 1003
    assert "and 3 more" in daemon.start().cli("status").stdout


def test_too_few_descriptors_are_explained_at_start(make_daemon):
    settings = {"max_running": 8, "warm_sandboxes": 4}
    assert warnings_in(make_daemon(prefix=["prlimit", "--nofile=208"], settings=settings).log()) == []
    (warning,) = warnings_in(make_daemon(prefix=["prlimit", "--nofile=40"], settings=settings).log())
    assert "open files is 40" in warning and "need 208" in warning and "LimitNOFILE" in warning
