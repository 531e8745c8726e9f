"""The units of a fleet's agent and gateway, set up as docs/fleet.md says, with the sample NATS configuration."""

import json

import pytest
from machine import add_user, shell

from support import patience, wait_until

pytestmark = pytest.mark.xdist_group("machine")
UNITS = "sallyport-fleet-host sallyport-fleet-gateway"
SOCKET = "/run/sallyport-fleet/socket"

SET_UP = r"""
mkdir -p /etc/nats /var/lib/nats /etc/sallyport-fleet/hosts
cd /etc/nats
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout server.key -out server.crt \
    -subj /CN=localhost -addext subjectAltName=DNS:localhost
cd /etc/sallyport-fleet
cp /etc/nats/server.crt ca.crt
(umask 077; echo host:one >host.login; echo gateway:two >gateway.login)
options='--nats tls://localhost:4222 --tls-ca /etc/sallyport-fleet/ca.crt'
echo "OPTIONS=$options --host-keys /etc/sallyport-fleet/hosts" >host.options
printf 'FLEET=main\nOPTIONS=%s\n' "$options" >gateway.options
systemd-run --unit broker -E HOST_PASSWORD=one -E GATEWAY_PASSWORD=two \
    nats-server -c /usr/share/sallyport/nats/nats-server.conf
"""


def host_states():
    done = shell(f"sallyport status --json --socket {SOCKET}", check=False)
    return [host["state"] for host in json.loads(done.stdout)["hosts"]] if done.returncode == 0 else None


@pytest.fixture
def member(system):
    """A user who may reach the gateway, and whose key the fleet's one host knows."""
    user = add_user("carol", "sallyport")
    shell("rm -f carol.*; sallyport keygen carol", user)
    shell(f"cp {user.pw_dir}/carol.pub /etc/sallyport/keys/")
    settings = {"fleet": "main", "ready_timeout_ms": int(patience(10) * 1000)}
    (system.config / "sallyportd.json").write_text(json.dumps(settings))
    shell(SET_UP)
    shell(f"systemctl start sallyport {UNITS}; cp /var/lib/sallyport/receipt.pub /etc/sallyport-fleet/hosts/one.pub")
    yield user
    print(shell("journalctl --no-pager -o cat -n 30 -u broker -u 'sallyport-fleet-*'").stdout)
    shell(f"systemctl stop {UNITS}; systemctl stop broker")


def test_they_run_without_privilege_and_a_session_outlasts_them(member):
    reach = f"--socket {SOCKET} --key carol.key"
    wait_until(lambda: host_states() == ["ready"], "the host to join", timeout=30)
    uids = shell("ps -o uid= -C sallyport-fleet").stdout.split()
    assert len(set(uids) - {"0"}) == len(uids) == 2

    assert shell(f"sallyport run {reach} --receipt r.json -- uname -s", member).stdout == "Linux\n"
    assert "by the host one," in shell("sallyport verify r.json --key /etc/sallyport-fleet/hosts", member).stdout
    assert "ermission denied" in shell(f"sallyport status --socket {SOCKET}", add_user("alice"), check=False).stderr

    shell(f"sallyport session open {reach} --name kept && sallyport exec {reach} kept -- touch mark", member)
    shell(f"systemctl restart {UNITS}")
    wait_until(lambda: host_states() == ["ready"], "the host to join again", timeout=30)
    assert shell(f"sallyport exec {reach} kept -- ls", member).stdout == "mark\n"
