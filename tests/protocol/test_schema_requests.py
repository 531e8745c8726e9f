"""The schemas of what a client sends accept and reject what the daemon does."""

import copy
import json

import pytest

from support import Refusal
from support.schemas import SCHEMAS, validator

ABSENT = object()
MALFORMED = ("INVALID_REQUEST", "TOO_LARGE")
FILE = {"data": "YQ=="}
TERMINAL = ("task.terminal", {"rows": 24, "columns": 80})


def proxy(*hosts):
    return {"mode": "proxy", "hosts": list(hosts)}


def mounts(count):
    return [{"path": "/a", "target": f"/mnt/{n}"} for n in range(count)]


# A field's place, its good values, and its bad ones.
TABLE = [
    ("version", [1], [ABSENT, 2, "1", True]),
    ("key", [], [ABSENT, "ab", "A" * 64]),
    ("audience", ["a" * 255], [ABSENT, "a" * 256, 1]),
    ("nonce", ["n" * 16, "é" * 128], [ABSENT, "n" * 15, "n" * 129, "n" * 16 + "\0"]),
    ("issued_at", [0], [ABSENT, -1, 1.5, "0"]),
    ("expires_at", [253402300799], [ABSENT, 253402300800]),
    ("extra", [ABSENT], [1]),
    ("scope", [ABSENT, {}], [None, [], {"extra": 1}]),
    ("scope.limits", [{}], [None, {"extra": 1}, {"wall_ms": "2s"}, {"wall_ms": 1.5}]),
    ("scope.cpus", [1, 1024], [0, 1025, "1", 1.5]),
    ("task.stdin_file", ["a", "/a", "a" * 1023], ["", "a" * 1024, 1]),
    (
        "scope.workspace",
        [{"path": "/a"}, {"mode": "ro"}, *({"path": "/a", "mode": mode} for mode in ("rw", "ro", "overlay"))],
        ["/a", {}, {"mode": "rw"}, {"mode": "overlay"}, {"path": "/a", "mode": "wo"}, {"path": "/a", "extra": 1}],
    ),
    (
        "scope.root",
        ["/", "/a//b/./", "/a..b", "/" + "a" * 255, "/a" * 511 + "b"],
        ["", "a", "/a/../b", "/..", "/a\n", "/a\x85", "/a\u202e", "/" + "a" * 256, "/a" * 512, None],
    ),
    (
        "scope.mounts",
        [[], mounts(16), [{"path": "/usr/local"}], [{"path": "/usr", "target": "/devices"}]]
        + [[{"path": "/a", "mode": mode}] for mode in ("ro", "rw")],
        [mounts(17), ["/a"], [{}], [{"path": "/usr"}], [{"path": "/work"}], [{"path": "/a", "mode": "overlay"}]]
        + [[{"path": "/a", "target": target}] for target in ("/", "/work/", "/var/tmp", "/dev/x", "/.sallyport", "a")],
    ),
    ("scope.workspace_at", ["/app", "/work", "/tmp/a//b/"], ["", "a", "/", "/tmp", "/proc/1", "/a/../b", 1, None]),
    ("scope", [{"workspace_at": "/app", "mounts": [{"path": "/a", "target": "/work"}]}], []),
    (
        "scope.network",
        [{}, {"mode": "none"}, {"mode": "proxy"}, {"mode": "ports", "connect": [1, 1], "bind": [65535] * 64}],
        [{"mode": "host"}, {"hosts": []}, {"mode": "ports", "hosts": []}, {"mode": "proxy", "bind": []}]
        + [{"mode": "ports", "connect": ports} for ports in ([0], [65536], ["1"], [1] * 65)],
    ),
    (
        "scope.network",
        [proxy("A.test.:443", "*.a.test:1", "*:1", "192.0.2.1:80", "[2001:db8::1]:80"), proxy(*["a.test:1"] * 256)],
        [
            proxy(*["a.test:1"] * 257),
            *map(proxy, ("a.test", "a.test:0", "*", "a.*.test:1", "http://a.test:1", "::1:1")),
        ],
    ),
    ("scope.image", ["a", "host:5000/a+b_c.d-e@sha256:0", "a" * 200], ["", "-a", "a b", "é", "a" * 201, 1]),
    ("scope", [], [{"image": "a", "root": "/a"}]),
    ("scope.user", ["root", "_a.b-c", "1a", "a" * 32], ["", "0", "-a", ".a", "a:b", "a/b", "a" * 33, 0]),
    ("scope.disk_bytes", [16 << 20, 64 << 40], [0, (16 << 20) - 1, (64 << 40) + 1, "1G"]),
    ("scope.syscalls", ["default", "debug"], ["all", ["debug"]]),
    ("scope.cgroup", ["required", "optional"], ["none", False]),
    ("task", [], [ABSENT, {}, None]),
    ("task.extra", [], [1]),
    ("task.argv", [["a", "", "\n"]], [[], [""], "a", [1], ["a", None], ["a", "\0"]]),
    (
        "task.env",
        [{}, {"a b": ""}, {f"v{n}": "" for n in range(4096)}],
        [[], {"": ""}, {"a=b": ""}, {"a": 1}, {"a": "\0"}, {f"v{n}": "" for n in range(4097)}],
    ),
    ("task.cwd", ["a", "/tmp", "..", "a" * 1023], ["", "a" * 1024, 1]),
    ("task.stdin", ["", "YQ==", "YQ", "-_-_", "+/+/"], ["!", "+_+_", "Y Q=", 1]),
    ("task.stdin_text", ["", "1234", "é\n"], ["\0", 1, None]),
    ("task", [], [{"argv": ["a"], "stdin": "", "stdin_text": ""}]),
    (
        "task.files",
        [{"a": {"text": ""}}, {"a": {"text": "é\n", "executable": True}}],
        [{"a": FILE | {"text": ""}}, {"a": {"text": "\0"}}, {"a": {"text": 1}}, {"a": {"text": None}}],
    ),
    ("task.stream_stdin", [True, False], [1, None]),
    ("task.stream_output", [True, False], ["true"]),
    (
        "task.files",
        [{}, {"a/.b": FILE | {"executable": True}}, {"a/" * 31 + "a": FILE}],
        [[], {"a": "YQ=="}, {"a": {}}, {"a": FILE | {"mode": 1}}, {"a": FILE | {"executable": 1}}]
        + [{name: FILE} for name in ("", ".", "/a", "a/", "a//b", "./a", "../a", "a\t", "a" * 256, "a/" * 32 + "a")],
    ),
    (
        "task.collect",
        [[], ["**", ".", "/work", "/work/*.png", "a" * 255], ["a"] * 64],
        ["a", [""], ["/etc/*"], ["/workshop"], ["../a"], ["a" * 256], ["a"] * 65],
    ),
    *(
        (f"scope.limits.{name}", [limit["minimum"], limit["maximum"]], [limit["minimum"] - 1, limit["maximum"] + 1])
        for name, limit in SCHEMAS["common.json"]["$defs"]["limits"]["properties"].items()
    ),
]


def changed(document, place, value):
    document = copy.deepcopy(document)
    *parents, last = place.split(".")
    holder = document
    for parent in parents:
        holder = holder.setdefault(parent, {})
    holder[last] = value
    if value is ABSENT:
        del holder[last]
    return document


@pytest.fixture
def opinions(client):
    """Whether the schema and the daemon find a payload well formed. It is for another audience, so nothing runs."""

    def opinions(*changes):
        payload = client.payload("true") | {"audience": "another daemon"}
        for place, value in changes:
            payload = changed(payload, place, value)
        reason = client.call_refused("run", client.key.sign(payload)).reason
        assert reason in ("WRONG_AUDIENCE", *MALFORMED)
        return validator("request").is_valid(payload), reason not in MALFORMED

    return opinions


def test_payloads(opinions):
    disagreements = [
        (place, f"{value!r:.100}", found)
        for place, good, bad in TABLE
        for values, expected in ((good, True), (bad, False))
        for value in values
        if (found := opinions((place, value))) != (expected, expected)
    ]
    assert disagreements == []
    read_only = ("scope.workspace", {"path": "/a", "mode": "ro"})
    assert opinions(read_only, ("task.files", {})) == (True, True)
    assert opinions(read_only, ("task.files", {"a": FILE})) == (True, True)
    for other in (("task.stdin", "YQ=="), ("task.stdin_text", "a"), ("task.stream_stdin", True), TERMINAL):
        assert opinions(("task.stdin_file", "a"), other) == (False, False), other


def test_the_daemon_checks_more_than_a_schema_can(opinions):
    beyond = [
        ("audience", "é" * 255),
        ("issued_at", 0.0),
        ("expires_at", 0),
        ("scope.mounts", mounts(1) * 2),
        ("scope.mounts", [{"path": "//etc"}]),
        ("scope.network", proxy("a.test:65536")),
        ("task.files", {"a": FILE, "a/b": FILE}),
        ("task.stdin", "Y"),
    ]
    assert [change for change in beyond if opinions(change) != (True, False)] == []


def test_calls(client):
    envelope, run = client.envelope("true"), {"run": "0" * 32}
    good = [
        *({"method": "hello", "params": params} for params in (None, [], {})),
        *({"method": "status", "id": number} for number in ("a" * 254, 1.5, -1)),
        {"method": "metrics"},
        {"method": "keys"},
        {"method": "keys", "params": {"after": "0"}},
        {"method": "run", "params": envelope},
        {"method": "run", "params": client.envelope("true") | {"extra": 1}},
        {"method": "cancel", "params": run},
        {"method": "stdin", "params": run | {"data": "", "eof": True}},
    ]
    spoiled = [{"payloadType": "other"}, {"signatures": []}, {"signatures": envelope["signatures"] * 2}]
    bad = [
        *({"method": "hello"} | each for each in ({"id": None}, {"id": "a" * 255}, {"jsonrpc": "1.0"}, {"extra": 1})),
        *({"method": "hello", "params": params} for params in ({"extra": 1}, [1], "")),
        *({"method": name} for name in ("dance", "run", "stdin", "cancel")),
        *({"method": "run", "params": envelope | each} for each in spoiled),
        {"method": "cancel", "params": run | {"eof": True}},
        {"method": "keys", "params": {"before": "0"}},
    ]
    for fields in good + bad:
        call = {"jsonrpc": "2.0", "id": 0} | fields
        client.send_raw(json.dumps(call).encode() + b"\n")
        try:
            client.wait(client.receive()["id"])
            understood = True
        except Refusal as refusal:
            understood = refusal.reason not in MALFORMED
        assert validator("client-message").is_valid(call) == understood == (fields in good), call
