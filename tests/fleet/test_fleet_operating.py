"""Status, who is an operator, TLS and credentials, and what is said when something is missing."""

import json
import re
import subprocess

import pytest
from fleets import NAME, free_port
from network import BUCKET, Wire
from operator_mode import Account

from support import REPOSITORY, run_cli, wait_until
from support.schemas import validator


def failure(*arguments):
    done = run_cli("fleet", *arguments)
    assert (done.returncode, done.stdout) == (125, ""), done
    return done.stderr


def both_fail(fleet, host, *flags):
    """What a host and a gateway say, which must be the same."""
    said = failure("host", "--socket", host.daemon.socket, *flags)
    assert said == failure("gateway", NAME, "--listen", fleet.folder / "never.sock", *flags)
    assert not (fleet.folder / "never.sock").exists()
    return said


def test_status_and_metrics_show_the_fleet_and_each_host(fleet):
    gateway = fleet.start(hosts=1, max_running=1)
    host = fleet.add_host(max_running=2, start=False)
    host.daemon.configure({"fleet": NAME, "audience": 'odd "name\\', "max_running": 2})
    host.daemon.restart()
    host.agent.start()
    client = gateway.connect()
    client.run(["true"]).check()
    held = client.submit(fleet.key.sign(client.payload(["sleep", "60"]) | {"audience": "host0"}))

    def have_reported():
        """A report that was made during the first run also shows one as running."""
        hosts = gateway.status()["hosts"]
        return len(hosts) == 2 and all(sum(each[name] for each in hosts) == 1 for name in ("running", "ended"))

    wait_until(have_reported, "the hosts to report")

    status = gateway.status()
    validator("fleet-status").validate(status)
    validator("status").validate(host.daemon.status())
    validator("hello").validate(host.daemon.connect().hello)
    assert (status["capacity"]["max_running"], status["outcomes"]) == (3, {"exited": 1})
    assert [(each["key"], each["running"]) for each in status["hosts"]] == [
        (fleet.hosts[0].key_id, 1),
        (host.key_id, 0),
    ]
    assert [(run["run"], run["host"], run["program"]) for run in status["runs"]] == [(held.id, "host0", "sleep")]
    assert re.search(r"^host0 +ready +1/1 ", gateway.cli("status").stdout, re.MULTILINE)
    metrics = gateway.cli("metrics").stdout
    assert 'sallyport_fleet_hosts{state="ready"} 2\n' in metrics
    assert f'sallyport_host_running_limit{{host="odd \\"name\\\\",key="{host.key_id[:16]}"}} 2\n' in metrics


def test_coming_through_nats_makes_nobody_an_operator(fleet, nats):
    """The agent here is the daemon's own user, who would be one."""
    gateway = fleet.start(hosts=1)
    client, local = gateway.connect(), fleet.hosts[0].daemon.connect()
    held, session = local.hold(), local.open()
    for method, params in (("keys", {}), ("sessions", {}), ("cancel", {"session": session.id})):
        assert client.call_refused(method, params).reason == "FORBIDDEN"
    assert client.call_refused("cancel", {"run": held.id}).reason == "UNKNOWN_RUN"
    client.call("renounce")
    assert client.call_refused("status").reason == "FORBIDDEN"

    sender = nats()
    address = sender.presence()["address"]
    for method in ("status", "metrics", "keys", "sessions", "cancel"):
        answer = sender.call_host(address, (b"C", {"id": 0, "method": method, "params": {"run": held.id}}))
        assert answer["error"]["data"]["reason"] == "FORBIDDEN"
    carrier = (b"C", {"id": 0, "method": "run", "params": client.envelope(["sleep", "0.2"])})
    cancels = [
        (b"S", {"id": 1, "method": "cancel", "params": each}) for each in ({"run": held.id}, {"session": session.id})
    ]
    assert sender.call_host(address, carrier, *cancels)["result"]["outcome"] == "exited"
    session.run(["true"]).check()
    held.write(eof=True)
    held.result().check()


def test_no_unclaimed_run_can_follow_a_claimed_one(fleet, nats):
    client, sender = fleet.start(hosts=1).connect(), nats()
    carrier = (b"C", {"id": 0, "method": "run", "params": client.envelope(["sleep", "0.2"])})
    rider = (b"S", {"id": 1, "method": "run", "params": client.envelope(["true"])})
    answer = sender.call_host(sender.presence()["address"], carrier, rider)
    assert "only stdin, cancel and resize" in answer["error"]["message"]


def test_a_daemon_in_no_fleet_takes_neither_its_audience_nor_an_agent(make_daemon):
    daemon = make_daemon()
    client = daemon.connect()
    for audience in (NAME, ""):
        envelope = daemon.key.sign(client.payload(["true"]) | {"audience": audience})
        assert client.submit(envelope).refusal().reason == "WRONG_AUDIENCE"
    assert client.call_refused("locate", {"key": daemon.key.id, "image": "any"}).reason == "FORBIDDEN"
    nowhere = ["--nats", f"nats://127.0.0.1:{free_port()}"]
    assert 'put "fleet": "NAME" in its sallyportd.json' in failure("host", "--socket", daemon.socket, *nowhere)
    assert "cannot connect to" in failure("host", "--socket", daemon.folder / "absent", *nowhere)

    daemon.configure({"fleet": "a.>"})
    assert "fleet: must be 1 to 64 letters" in daemon.reload()
    daemon.configure({"fleet": NAME})
    daemon.reload()
    client.submit(daemon.key.sign(client.payload(["true"]) | {"audience": NAME})).result().check()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("host", "--nats is missing"),
        ("hots --nats x", "there is no `fleet hots`"),
        ("host main --nats x", "takes no name"),
        ("gateway main --nats x", "--listen SOCKET_PATH"),
        ("gateway a.b --nats x --listen s", "1 to 64 letters"),
        ("gateway main --nats x --listen s --socket s", "--socket does not go with"),
        ("gateway main --nats x --listen s --tls-cert c", "go together"),
        ("gateway main --nats x --listen s --tls-ca /absent", "--tls-ca: /absent: No such file"),
    ],
)
def test_mistakes_in_the_flags_are_named(arguments, said):
    assert said in failure(*arguments.split())


@pytest.mark.parametrize("greeting", [[], [b"INFO {}", b"-ERR 'Authorization Violation'"]], ids=["silent", "refused"])
def test_the_first_connection_gets_another_try(fleet, greeting):
    wire = Wire(fleet.add_server())
    fleet.cleanup.callback(wire.close)
    wire.greetings.append(greeting)
    fleet.flags = wire.flags
    fleet.start(hosts=1).connect().run(["true"]).check()
    assert not wire.greetings


def test_no_server_and_no_jetstream_are_named(fleet):
    host, port = fleet.add_host(["--nats", "unused"], start=False), free_port()
    said = both_fail(fleet, host, "--nats", f"nats://user:hunter2@127.0.0.1:{port}")
    assert f"no NATS server answers at nats://127.0.0.1:{port};" in said
    fleet.add_server(jetstream=False)
    assert "has no JetStream" in both_fail(fleet, host, *fleet.flags)


def test_a_bucket_that_forgets_too_soon_is_refused(fleet, nats):
    fleet.add_server()
    config = {"name": f"KV_{BUCKET}", "subjects": [f"$KV.{BUCKET}.>"], "max_age": 60 * 10**9}
    assert "error" not in nats().ask(f"$JS.API.STREAM.CREATE.KV_{BUCKET}", json.dumps(config).encode())
    assert "would forget claims too soon" in both_fail(fleet, fleet.add_host(start=False), *fleet.flags)


def test_a_gateway_takes_over_no_file_and_no_live_socket(fleet):
    gateway = fleet.start(hosts=0)
    assert "no host is in the fleet" in gateway.connect().refused(["true"]).message
    assert "listens at" in failure("gateway", NAME, "--listen", gateway.socket, *fleet.flags)
    assert "is no socket" in failure("gateway", NAME, "--listen", fleet.key_file, *fleet.flags)
    assert gateway.socket.stat().st_mode & 0o777 == 0o660


def test_a_host_of_another_version_is_named_and_gets_no_work(fleet, nats):
    gateway = fleet.start(hosts=0)
    future = {"fleet_protocol": 2, "address": 7, "audience": "future", "version": "9.0.0", "novelty": []}
    for junk in (b"", b"{", b'{"address": 8, "fleet_protocol": 1}'):
        nats().publish(f"sallyport.{NAME}.presence", junk)
    nats().publish(f"sallyport.{NAME}.presence", json.dumps(future).encode())
    said = "the host future (Sallyport 9.0.0) speaks version 2 of the fleet's protocol"
    gateway.wait_log(said)
    assert gateway.states() == {"future": "incompatible"}
    assert said in gateway.connect().refused(["true"]).message


def make_certificate(folder, name):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", folder / f"{name}.key"]
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run(
        ["openssl", "req", "-x509", *key, *names, "-out", folder / f"{name}.crt"], check=True, capture_output=True
    )
    return folder / f"{name}.crt"


@pytest.mark.needs("openssl")
def test_the_sample_configuration_with_tls_and_least_permissions(fleet):
    authority, stranger = make_certificate(fleet.folder, "server"), make_certificate(fleet.folder, "stranger")
    config = (REPOSITORY / "packaging/nats/nats-server.conf").read_text().replace("/etc/nats", str(fleet.folder))
    config = re.sub(r"^jetstream .*", "", config, flags=re.MULTILINE)
    passwords = {"host": "first-secret", "gateway": "second-secret"}
    server = fleet.add_server(config=config, env={f"{user.upper()}_PASSWORD": word for user, word in passwords.items()})

    def flags(user, password=None, trusted=authority, name="localhost"):
        login = fleet.folder / f"{user}-{password}.login"
        login.write_text(f"{user}:{password or passwords[user]}\n")
        return ["--nats", f"tls://{name}:{server.port}", "--tls-ca", trusted, "--login-file", login]

    host = fleet.add_host(flags("host"))
    client = fleet.add_gateway(flags("gateway")).connect()
    envelope = client.envelope(["true"])
    client.submit(envelope).result().check()
    assert client.submit(envelope).refusal().reason == "REPLAYED"
    assert "Violation" not in server.log()

    assert "refused the credentials" in both_fail(fleet, host, *flags("host", "wrong"))
    assert "TLS with the NATS server" in both_fail(fleet, host, *flags("host", trusted=stranger))
    assert "TLS with the NATS server" in both_fail(fleet, host, *flags("host", name="127.0.0.1"))
    assert "are not for a host" in failure("host", "--socket", host.daemon.socket, *flags("gateway"))


@pytest.mark.needs("openssl")
def test_a_client_certificate_and_a_token(fleet):
    authority, own = make_certificate(fleet.folder, "server"), make_certificate(fleet.folder, "client")
    files = f'cert_file: "{authority}", key_file: "{authority.with_suffix(".key")}", ca_file: "{own}"'
    server = fleet.add_server(config=f'tls {{ {files}, verify: true }}\nauthorization {{ token: "a-token" }}')
    (fleet.folder / "login").write_text("a-token\n")
    flags = ["--nats", f"tls://localhost:{server.port}", "--tls-ca", authority, "--login-file", fleet.folder / "login"]
    fleet.flags = [*flags, "--tls-cert", own, "--tls-key", own.with_suffix(".key")]
    fleet.start(hosts=1).connect().run(["true"]).check()
    assert "--tls-cert" in failure("host", "--socket", fleet.hosts[0].daemon.socket, *flags)


@pytest.mark.needs("openssl")
def test_tls_is_not_given_up_for_a_server_without_it(fleet):
    fleet.add_server()
    flags = [*fleet.flags, "--tls-ca", make_certificate(fleet.folder, "server")]
    assert "offers no TLS" in both_fail(fleet, fleet.add_host(start=False), *flags)


def test_a_credentials_file(fleet):
    account, stranger = Account(), Account()
    server = fleet.add_server(config=account.server_config())

    def flags(issuer):
        path = fleet.folder / f"{issuer.key.public}.creds"
        path.write_text(issuer.credentials())
        return ["--nats", server.url, "--credentials", path]

    fleet.flags = flags(account)
    fleet.start(hosts=1).connect().run(["true"]).check()
    assert "refused the credentials" in both_fail(fleet, fleet.hosts[0], *flags(stranger))
