"""Whatever the daemon says fits the schemas, which allow no field that docs/protocol.md does not describe."""

import json
import re
import socket

import jsonschema
import pytest

from support import REPOSITORY, Key, give_folder, unb64
from support.schemas import SCHEMAS, validator


@pytest.fixture
def watch():
    """Has a client validate every line that it receives, and every receipt."""

    def watch(client):
        receive = client.receive

        def receive_and_validate():
            message = receive()
            validator("daemon-message").validate(message)
            holder = message.get("result") or message.get("error", {}).get("data", {})
            if "receipt" in holder:
                statement = json.loads(unb64(holder["receipt"]["payload"]))
                if statement["predicateType"] == "urn:sallyport:session:v1":
                    validator("session").validate(statement["predicate"])
                else:
                    validator("receipt").validate(statement)
            return message

        client.receive = receive_and_validate
        return client

    return watch


def vocabulary(node):
    """Every field name and enumerated word of a schema."""
    if isinstance(node, list):
        return {word for item in node for word in vocabulary(item)}
    if not isinstance(node, dict):
        return set()
    words = {*node.get("properties", ()), *(word for word in node.get("enum", ()) if isinstance(word, str))}
    return (words - {""}) | vocabulary(list(node.values()))


def table_in(source, pattern):
    table = re.search(pattern + r".*?= \{(.*?)\};", (REPOSITORY / source).read_text(), re.S)[1]
    return set(re.findall(r'"(\w+)"', table))


def enumeration(place):
    document, *steps = place.split()
    node = SCHEMAS[f"{document}.json"]["$defs"]
    for step in steps:
        node = node[int(step) if step.isdigit() else step]
    return set(node["enum"]) - {None}


def test_the_schemas_are_valid_and_the_manual_has_every_word_of_them():
    manual = "".join(
        (REPOSITORY / "docs" / page).read_text()
        for page in ("protocol.md", "session-protocol.md", "receipts.md", "fleet.md")
    )
    described = {*re.findall(r'(?<=[`"])\w+(?=[`"])', manual), "jsonrpc", "method", "params", "result", "error"}
    for schema in SCHEMAS.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    assert vocabulary(list(SCHEMAS.values())) - described == set()


@pytest.mark.parametrize(
    ("source", "pattern", "place"),
    [
        ("proto/base/error.c", r"names\[REASON_COUNT\]", "common reason"),
        ("proto/messages/control.c", "control_names", "common control"),
        ("proto/messages/report.c", "outcome_names", "common outcome"),
        ("proto/messages/report.c", "killer_names", "result killed_by"),
        ("proto/messages/report.c", "exec_step_names", "result exec_step"),
        ("proto/messages/report.c", "hint_names", "result denied items oneOf 0 properties hint"),
        ("proto/messages/report.c", "omission_names", "result omitted items properties reason"),
    ],
)
def test_each_enumeration_is_the_daemons_own_table(source, pattern, place):
    """Covers the words that no test here can provoke."""
    assert enumeration(place) == table_in(source, pattern)


def test_the_proxys_reasons_are_the_daemons_own_table():
    """A stand-in that was not swapped refuses no destination, and `denied` gives no reason where no rule allows."""
    rulings = table_in("daemon/core/sandbox/traffic.c", "ruling_names")
    assert enumeration("result destination properties reason") == rulings - {"secret"}
    assert enumeration("result denied items oneOf 2 properties reason") == rulings - {"no_rule"}


def test_results(make_daemon, watch, folder, ordinary_uid):
    (folder / "old").touch()
    give_folder(folder, ordinary_uid)
    client = watch(make_daemon(grant={"read": [folder]}).connect())
    endings = {
        "exited": client.start("echo a; echo b >&2", stdin=b"in", stream_output=True),
        "signaled": client.start("kill -SEGV $$"),
        "wall_timeout": client.start("sleep 60", limits={"wall_ms": 20, "address_space_bytes": 1 << 30}),
        "cpu_timeout": client.start("while :; do :; done", limits={"cpu_ms": 20}),
        "output_limit": client.start("yes", limits={"output_bytes": 10}),
        "exec_failed": client.start(["absent"]),
        "cancelled": client.hold(),
    }
    endings["cancelled"].cancel()
    assert [run.result()["outcome"] for run in endings.values()] == list(endings)

    script = "rm old; ln -s old link; head -c 99 /dev/zero >big; unshare -U true"
    overlay = {"path": folder, "mode": "overlay"}
    result = client.run(script, workspace=overlay, collect=["absent"], limits={"file_bytes": 9})
    assert all((result["files"], result["omitted"], result["changes"]["deleted"]))
    assert {"syscall", "limit"} <= {name for denial in result["denied"] for name in denial}

    for spoil in ({"novelty": 1}, {"usage": result["usage"] | {"novelty": 1}}, {"signal": 9}, {"outcome": "new"}):
        assert not validator("result").is_valid(result | spoil)


@pytest.mark.needs("curl")
def test_network_results(make_daemon, watch):
    with socket.socket() as ours, socket.socket() as unlisted:  # bound and not listening, so nobody answers
        ours.bind(("127.0.0.1", 0))
        unlisted.bind(("127.0.0.1", 0))
        port = ours.getsockname()[1]
        hosts = [f"127.0.0.1:{port}", f"127.0.0.1:{unlisted.getsockname()[1]}"]
        client = watch(make_daemon(grant={"hosts": hosts[:1], "ports": {"connect": [port]}}).connect())
        result = client.run(["curl", "--noproxy", "", *hosts], network={"mode": "proxy", "hosts": hosts[:1]})
        assert [each["allowed"] for each in result["network"]["destinations"]] == [True, False]
        assert {"host": hosts[1], "count": 1} in result["denied"]
        assert client.run("true", network={"mode": "ports", "connect": [port]})["network"]["connect"] == [port]


def test_keys_and_the_status_after_a_failed_reload(make_daemon, watch):
    grant = {"read": ["/opt"], "hosts": ["example.org:443"], "ports": {"bind": [80]}, "syscalls": ["debug"]}
    daemon = make_daemon(grant=grant | {"max_running": 1, "expires_at": "2001-01-01"})
    client = watch(daemon.connect())
    validator("keys").validate(client.call("keys"))
    daemon.configure({"max_running": 0})
    daemon.reload()
    validator("status").validate(status := client.call("status"))
    assert status["config"]["warnings"] and status["config"]["last_reload"]["error"]


@pytest.mark.cgroup
def test_sessions(daemon, watch):
    client = watch(daemon.connect())
    sign = client.key.sign

    def validate_and_sign(payload):
        validator("action" if "action" in payload else "request").validate(payload)
        return sign(payload)

    client.key.sign = validate_and_sign
    session = client.open(name="n", ttl_ms=60000, labels={"a": "b"}, env={"A": "1"}, cwd="/tmp", limits={"cpu_ms": 900})
    session.tool("stat", ".").check()
    sleeper = session.detach(["sleep", "60"], terminal={"rows": 1, "columns": 2})
    assert client.call("status")["runs"][0]["session"] == session.id
    session.act("signal", run=sleeper, signal=15)
    assert session.act("attach", run=sleeper)["signal"] == 15
    assert all(
        (session.act("commands")["commands"], client.act("list")["sessions"], client.call("sessions")["sessions"])
    )
    session.act("extend", ttl_ms=9000)
    session.act("pause")
    refusals = [session.refused("true"), client.refused("true", session="other")]
    session.close()
    assert len(session.act("receipts")["receipts"]) == 4
    refusals.append(session.act_refused("resume"))
    assert [each.reason for each in refusals] == ["SESSION_PAUSED", "UNKNOWN_SESSION", "SESSION_ENDED"]
    assert not validator("action").is_valid(client.with_header({"action": "pause", "session": "n", "name": "n"}))


def test_hello_status_and_refusals(make_daemon, watch):
    daemon = make_daemon(settings={"max_running": 1, "max_queued": 1}, no_cgroup=True)
    client, other = watch(daemon.connect()), watch(daemon.connect())
    validator("hello").validate(client.hello)
    assert client.call("metrics")["text"]

    held, queued, payload = client.hold(), client.start("true"), client.payload("true")
    forged = client.envelope("true") | {"payload": held.envelope["payload"]}
    shifted = [payload | {name: payload[name] + by for name in ("issued_at", "expires_at")} for by in (-999, 999)]
    refusals = [
        client.refused("true"),
        client.refused([]),
        client.refused("true", cwd="x" * 2000),
        client.refused("true", syscalls="debug"),
        client.refused("true", cgroup="required"),
        *(client.call_refused("run", each) for each in (forged, Key().sign(payload), held.envelope, queued.envelope)),
        *(client.call_refused("run", daemon.key.sign(each)) for each in (*shifted, payload | {"audience": "other"})),
        client.call_refused("cancel", {"run": "0" * 32}),
        client.call_refused("stdin", {"run": queued.id}),
        other.call_refused("stdin", {"run": held.id}),
        client.call_refused("dance"),
    ]
    status = client.call("status")
    validator("status").validate(status)
    assert [run["state"] for run in status["runs"]] == ["running", "queued"]
    for line in (b"{\n", b"[]\n"):
        client.send_raw(line)
        refusals.append(client.wait_refusal(None))
    queued.cancel()
    held.write(eof=True)
    held.result()
    refusals += [queued.refusal(), client.call_refused("run", held.envelope)]

    assert "receipt" in refusals[-1].data
    unseen = set(SCHEMAS["common.json"]["$defs"]["reason"]["enum"]) - {each.reason for each in refusals}
    unseen = {reason for reason in unseen if not re.search("SESSION|IMAGE|QUOTA", reason)}
    assert unseen == {"SHUTTING_DOWN", "AUDIT_UNAVAILABLE", "REVOKED"}
    assert {each.code for each in refusals} == set(SCHEMAS["error.json"]["properties"]["code"]["enum"])
