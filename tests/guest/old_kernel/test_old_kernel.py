"""Linux 6.1 has Landlock ABI 2, which is too old: nothing runs, and everything says why."""

import json
from pathlib import Path

import pytest
from machine import shell

pytestmark = pytest.mark.xdist_group("machine")


def test_the_service_starts_and_refuses_every_request(service):
    with service.connect() as client:
        for scope in ({}, {"cgroup": "optional"}):
            refusal = client.refused("true", **scope)
            assert (refusal.reason, refusal.data["control"]) == ("ENFORCEMENT_UNAVAILABLE", "landlock")
            assert "6.7" in refusal.message
    assert service.show("ActiveState") == "active"


def test_standalone_runs_nothing(folder):
    done = shell(f"sallyport run --standalone --workspace {folder} -- touch ran", check=False)
    assert done.returncode == 125
    assert "6.7" in done.stderr
    assert not (folder / "ran").exists()


def test_doctor_says_why():
    done = shell("sallyport doctor", check=False)
    print(done.stdout)
    assert done.returncode == 1
    assert "FAILED  landlock" in done.stdout
    assert "6.7" in done.stdout
    findings = json.loads(shell("sallyport doctor --json", check=False).stdout)
    assert (findings["ok"], findings["failure"]["control"], findings["host"]["landlock_abi"]) == (False, "landlock", 2)


def test_a_purge_leaves_only_the_operators_files(system):
    """Last, and in this guest, where no other test still needs the programs."""
    with system.connect():
        shell("dpkg --purge sallyport")
    assert system.show("ActiveState") == "inactive"
    assert not system.socket.exists()
    assert shell("find /usr /etc/systemd /etc/apparmor.d -name 'sallyport*'").stdout == ""
    assert (system.config / "keys/test.pub").exists()
    assert Path("/var/lib/sallyport/audience").exists()
