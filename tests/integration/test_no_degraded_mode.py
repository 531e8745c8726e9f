"""A control that cannot be had refuses the run. Only the cgroup may be waived, by operator and signer together."""

import pytest

from support import MIB, is_alive, patience, programs, wait_until


def test_a_daemon_without_cgroups_needs_the_signers_consent(make_daemon, daemon_uid):
    daemon = make_daemon(uid=daemon_uid, no_cgroup=True)
    client = daemon.connect()
    client.scope = {}
    for scope in ({}, {"cgroup": "required"}):
        refusal = client.refused("true", **scope)
        assert (refusal.reason, refusal.data["control"]) == ("ENFORCEMENT_UNAVAILABLE", "cgroup")
    result = client.run("echo ok", cgroup="optional")
    assert result.check() == "ok\n"
    assert result["cgroup"] == client.hello["cgroup"] == daemon.status()["cgroup"] == "none"
    assert not daemon.cgroup.children()


def test_without_cgroups_memory_is_limited_as_address_space(make_daemon):
    client = make_daemon(no_cgroup=True).connect()
    limits = {"memory_bytes": 64 * MIB}
    assert client.run("ulimit -Hv", limits=limits).check() == "65536\n"
    result = client.run("dd if=/dev/zero of=/dev/null bs=256M count=1", limits=limits)
    assert (result["outcome"], result["exit_code"]) == ("exited", 1)
    assert b"memory exhausted" in result.stderr


def test_without_cgroups_cpu_time_is_still_limited(make_daemon):
    result = make_daemon(no_cgroup=True).connect().run("while :; do :; done", limits={"cpu_ms": 200})
    assert result["outcome"] == "cpu_timeout"


@pytest.mark.cgroup
def test_an_optional_cgroup_is_used_where_there_is_one(client):
    result = client.run("head -c 100M /dev/zero > /tmp/big", cgroup="optional", limits={"memory_bytes": 32 * MIB})
    assert result["outcome"] == "memory_limit"


def test_an_undelegated_cgroup_is_named_with_its_remedy(make_daemon, ordinary_uid):
    client = make_daemon(uid=ordinary_uid, delegated=False).connect()
    for cgroup in ("required", "optional"):
        refusal = client.refused("true", cgroup=cgroup)
        assert (refusal.reason, refusal.data["control"]) == ("ENFORCEMENT_UNAVAILABLE", "cgroup")
        assert "--no-cgroup" in refusal.message


@pytest.mark.root
def test_a_masked_proc_is_named(make_daemon, ordinary_uid):
    mask = ["unshare", "--mount", "sh", "-c", 'mount --bind /dev/null /proc/uptime && exec "$@"', "sh"]
    refusal = make_daemon(uid=ordinary_uid, prefix=mask).connect().refused("true")
    assert refusal.reason == "ENFORCEMENT_UNAVAILABLE"
    assert "/proc" in refusal.message


def daemon_with_launcher(make_daemon, script, **settings):
    stand_in = programs().copy()
    stand_in.launcher.write_text(f"#!/bin/sh\n{script}\n")
    return make_daemon(build=stand_in.daemon.parent, settings={"warm_sandboxes": 0, **settings})


def test_a_launcher_that_never_reports_ready_is_given_up_on(make_daemon):
    daemon = daemon_with_launcher(make_daemon, "exec /bin/sleep 999", ready_timeout_ms=int(patience(0.5) * 1000))
    run = daemon.connect().start("true")
    launcher = wait_until(daemon.processes, "the launcher")[0]
    assert run.refusal().reason == "ENFORCEMENT_UNAVAILABLE"
    wait_until(lambda: not is_alive(launcher), "the launcher to be killed")


def test_a_launcher_that_dies_refuses_the_run_without_spending_it(make_daemon):
    client = daemon_with_launcher(make_daemon, "exit 0").connect()
    envelope = client.envelope("true")
    assert [client.submit(envelope).refusal().reason for _ in range(2)] == ["ENFORCEMENT_UNAVAILABLE"] * 2
