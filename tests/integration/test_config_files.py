"""Settings, grants and keys work as people save them, and a mistake in one is explained."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from support import MIB

Encoding, PublicFormat, PrivateFormat = serialization.Encoding, serialization.PublicFormat, serialization.PrivateFormat

EDITORS = {
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n\n" + text.replace("\n", "\n\n") + "\n\n",
    "indented": lambda text: "".join(f" \t{line} \n" for line in text.splitlines()),
    "no final newline": str.rstrip,
}


@pytest.fixture
def daemon(make_daemon):
    return make_daemon(start=False)


def complaint(daemon, name, contents):
    (daemon.config_dir / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    done = daemon.run_once("--check-config")
    assert done.returncode > 0, done
    assert name.rpartition("/")[2] in done.stderr
    return done.stderr.replace(str(daemon.folder), "")


def test_checking_a_good_configuration_starts_nothing(daemon):
    (daemon.config_dir / "sallyportd.json").unlink()
    done = daemon.run_once("--check-config")
    assert done.returncode == 0, done.stderr
    assert not daemon.socket.exists()
    assert not list(daemon.state_dir.iterdir())


@pytest.mark.parametrize("editor", EDITORS)
def test_files_as_editors_save_them(daemon, editor):
    for name, text in {
        "sallyportd.json": json.dumps({"max_running": 3, "ready_timeout_ms": "100s"}, indent=2) + "\n",
        "keys/default.json": json.dumps({"limits": {"processes": 17}}, indent=2) + "\n",
        "keys/default.pub": daemon.key.public_pem.decode(),
    }.items():
        (daemon.config_dir / name).write_bytes(EDITORS[editor](text).encode())
    assert daemon.start().connect().run(["true"])["limits"]["processes"] == 17
    assert daemon.status()["capacity"]["max_running"] == 3


def test_durations_and_sizes_take_the_usual_spellings(daemon):
    spelled = {
        "wall_ms": ("25s", 25_000),
        "cpu_ms": ("9500ms", 9500),
        "memory_bytes": ("256M", 256 * MIB),
        "scratch_bytes": ("1.5MiB", 3 * MIB // 2),
        "file_bytes": ("64K", 65536),
        "address_space_bytes": ("1GiB", 1024 * MIB),
    }
    daemon.set_grant({"limits": {name: text for name, (text, _) in spelled.items()}})
    applied = daemon.start().connect().run(["true"])["limits"]
    assert {name: applied[name] for name in spelled} == {name: value for name, (_, value) in spelled.items()}


@pytest.mark.parametrize(
    ("name", "text", "mentions"),
    [
        ("sallyportd.json", '{"max_runing": 4}', ["max_runing", "max_running"]),
        ("sallyportd.json", '{\n"max_running": 4\n"max_queued": 2}', ["line 3"]),
        ("sallyportd.json", '{"max_running": "many"}', ["max_running"]),
        ("sallyportd.json", '{"max_running": 0}', ["max_running"]),
        ("sallyportd.json", '{"max_queued": -1}', ["max_queued"]),
        ("sallyportd.json", '{"max_queued": 1, "max_queued": 2}', ["max_queued"]),
        ("sallyportd.json", '{"uid_range": {"first": 0, "count": 100}}', ["uid_range"]),
        ("sallyportd.json", '{"operator_group": "no-such-group"}', ["operator_group", "no-such-group"]),
        ("sallyportd.json", "[]", ["object"]),
        ("keys/default.json", '{"limit": {}}', ["limits"]),
        ("keys/default.json", '{"limits": {"memory_byte": 1}}', ["memory_bytes"]),
        ("keys/default.json", '{"limits": {"wall_ms": "2 fortnights"}}', ["wall_ms"]),
        ("keys/default.json", '{"limits": {"memory_bytes": "2s"}}', ["memory_bytes"]),
        ("keys/default.json", '{"limits": {"memory_bytes": "99999999999999G"}}', ["memory_bytes"]),
        ("keys/default.json", '{"read": "/srv"}', ["read"]),
        ("keys/default.json", '{"write": ["relative"]}', ["write", "absolute"]),
        ("keys/default.json", '{"syscalls": ["debugg"]}', ["syscalls", "debug"]),
        ("keys/default.json", '{"ports": {"connect": [70000]}}', ["connect"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named_with_its_file_and_place(daemon, name, text, mentions):
    message = complaint(daemon, name, text)
    assert [word for word in mentions if word not in message] == [], message


def public_pem(key):
    return key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def private_pem(form=PrivateFormat.PKCS8, password=None):
    encryption = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return ed25519.Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, form, encryption)


def openssh_public():
    return ed25519.Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: public_pem(rsa.generate_private_key(65537, 2048)), "the key is damaged, or is not an Ed25519 key"),
        (lambda: public_pem(ec.generate_private_key(ec.SECP256R1())), "Ed25519"),
        (openssh_public, "this is not a PEM key: it has no BEGIN line for one"),
        (lambda: private_pem(PrivateFormat.OpenSSH), 'this PEM block is labelled "OPENSSH PRIVATE KEY"'),
        (private_pem, "private key"),
        (lambda: private_pem(password=b"secret"), 'this PEM block is labelled "ENCRYPTED PRIVATE KEY"'),
        (lambda: b"", "empty"),
    ],
)
def test_the_wrong_kind_of_key_is_named_for_what_it_is(daemon, make, named):
    assert named in complaint(daemon, "keys/wrong.pub", make())


def test_one_key_under_two_names(daemon):
    assert "default" in complaint(daemon, "keys/twin.pub", daemon.key.public_pem)


def test_a_daemon_with_a_broken_configuration_does_not_start(daemon):
    daemon.configure({"max_runing": 1})
    done = daemon.run_once()
    assert done.returncode > 0
    assert "max_runing" in done.stderr
    assert not daemon.socket.exists()
