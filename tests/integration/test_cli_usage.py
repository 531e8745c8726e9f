"""What the command line does with no daemon: help, mistakes, keys and signing."""

import json
import re
import stat
import time

import pytest

from support.host import REPOSITORY
from support.keys import Key, open_envelope

COMMANDS = ["run", "keygen", "sign", "send", "batch", "mcp", "status", "cancel", "metrics", "keys", "reload", "doctor"]
COMMANDS += ["up", "down", "session", "exec", "cp", "forward", "image", "pair"]


@pytest.mark.parametrize("command", [*COMMANDS, "apparmor"])
def test_help_has_examples_and_the_manual_has_every_flag(cli, command):
    done = cli(command, "--help")
    assert (done.returncode, done.stderr) == (0, "")
    assert f"sallyport {command}" in done.stdout.partition("Examples:")[2]
    assert f"\n  {command} " in cli("--help").stdout
    manual = (REPOSITORY / "docs/cli.md").read_text()
    assert [flag for flag in re.findall(r"^  (-[-a-z]+)", done.stdout, re.MULTILINE) if f"`{flag}" not in manual] == []


def test_version(cli):
    assert re.fullmatch(r"sallyport \d+\.\d+\.\d+\n", cli("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("rnu", "did you mean 'run'"),
        ("run", "an argument is missing"),
        ("run --timout 2s -- true", "did you mean --timeout"),
        ("run --mem 2G -- true", "did you mean --memory"),
        ("run --mem=2G -- true", "unknown flag --mem; did you mean --memory"),
        ("run --hel", "unknown flag --hel; did you mean --help"),
        ("run -nh -- true", "unknown flag -nh"),
        ("run -n=1 -- true", "-n takes no value"),
        ("run --timeout", "--timeout needs a value"),
        ("run --timeout -- true", "--timeout needs a value"),
        ("run --timeout soon -- true", "--timeout: "),
        ("run --memory 256 -- true", "--memory: 256 is out of range: give 4M"),
        ("run --processes -1 -- true", "not a whole number"),
        ("run --processes 99999999999999999999999 -- true", "out of range"),
        ("run --json=yes -- true", "takes no value"),
        ("run --env PATH -- true", "NAME=VALUE"),
        ("run --workspace /no/such/folder -- true", "No such file"),
        ("run --workspace /usr:readonly -- true", "ro, rw and overlay"),
        ("run --workspace /usr --workspace /usr -- true", "one workspace"),
        ("run --mount /usr:overlay -- true", "ro and rw"),
        ("run --mount /dev/null -- true", "nor a regular file"),
        ("run --workspace-at no/such/folder -- true", "neither an absolute path"),
        ("run --mount /usr:data -- true", "absolute"),
        ("run --root /dev/null -- true", "not a folder; store an archive with `sallyport image import"),
        ("run --root /usr --image a -- true", "not from both"),
        ("run --image a --root /usr -- true", "not from both"),
        ("run --image a,b -- true", "cannot name an image"),
        ("run --user 1000:1000 -- true", "not a uid or a group"),
        ("run --disk 1M -- true", "give 16M to 64T"),
        ("run --standalone --image a -- true", "has no images: start one that lasts with `sallyport up`"),
        ("mcp --standalone --image a", "has no images"),
        ("run --file a=/no/such/file -- true", "/no/such/file"),
        ("run --connect-port 65536 -- true", "1 to 65535"),
        ("run --allow localhost:1 --bind-port 2 -- true", "one network mode"),
        ("run --syscalls all -- true", "neither default nor debug"),
        ("run --standalone --key k -- true", "drop --key"),
        ("run -- true", "--standalone"),
        ("status", "no daemon listens"),
        ("status now", "unexpected argument 'now'"),
        ("status -- --json", "unexpected argument '--json'"),
        ("cancel xyz", "hex digits"),
        ("session opne", "did you mean open"),
        ("session snapshot work", "session snapshot ID NAME"),
        ("session snapshot work a,b", "cannot name an image"),
        ("session snapshot work a --disk 1G", "flags are for `open`"),
        ("session close", "session close ID"),
        ("session close work --memory 1G", "flags are for `open`"),
        ("session extend work", "--ttl is missing"),
        ("session pause work --all-keys", "for list and close"),
        ("session signal work 3f LOUD", "not a signal"),
        ("session open --label a", "NAME=VALUE"),
        ("exec work", "an argument is missing"),
        ("exec work --allow a.org:1 -- true", "unknown flag --allow"),
        ("exec --detach --receipt r work -- true", "no result yet"),
        ("exec work --user root -- true", "unknown flag --user"),
        ("image lst", "did you mean list"),
        ("image import a.tar", "image import SOURCE NAME"),
        ("image import a.tar a,b", "cannot name an image"),
        ("image pull oci:layout/", "give a NAME"),
        ("image export a - --json", "cannot both go to stdout"),
        ("image list", "`sallyport up`\n"),
        ("cp a b", "one side must be ID:PATH"),
        ("cp a:b c:d", "only one side"),
        ("forward work 80:http", "LOCAL_PORT:PORT"),
    ],
)
def test_a_mistake_is_named_in_one_line(cli, arguments, complaint):
    done = cli(*arguments.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (125, "", 1)
    assert complaint in done.stderr


def test_flags_may_follow_operands_but_not_a_program(cli):
    strict = {"POSIXLY_CORRECT": "1"}
    assert "unknown flag --colour" in cli("cancel", "abcdef12", "--colour", env=strict).stderr
    assert "no signing key" in cli("run", "ls", "--colour", "--help", env=strict).stderr


def test_an_argument_that_is_not_utf8_is_named(cli):
    done = cli("run", "--", "echo", b"\xff")
    assert done.returncode == 125
    assert "argument 1" in done.stderr


def test_keygen_with_no_name_makes_the_key_that_others_look_for(cli, folder):
    made = cli("keygen", env={"HOME": folder})
    assert (folder / ".config/sallyport/client.pub").exists()
    signed = cli("sign", "--audience", "a", "-", input='{"task": {"argv": ["true"]}}', env={"HOME": folder})
    assert made.stdout.strip() in signed.stdout, signed.stderr


def test_keygen_writes_a_pair_and_never_overwrites(cli, folder):
    done = cli("keygen", folder / "ci")
    private = (folder / "ci.key").read_bytes()
    assert done.stdout == Key(private).id + "\n"
    assert (folder / "ci.pub").read_bytes() == Key(private).public_pem
    assert stat.S_IMODE((folder / "ci.key").stat().st_mode) == 0o600
    assert cli("keygen", folder / "ci").returncode == 125
    assert (folder / "ci.key").read_bytes() == private


@pytest.fixture
def sign(cli, folder):
    """Gives the process, and the payload if an independent verifier accepts the signature."""
    cli("keygen", folder / "ci")

    def signed(text, *flags):
        done = cli("sign", "--key", folder / "ci.key", *flags, "-", input=text.encode())
        public = (folder / "ci.pub").read_text()
        return done, open_envelope(json.loads(done.stdout), public) if done.returncode == 0 else None

    return signed


def test_sign_takes_a_request_as_people_write_it(sign):
    text = '\ufeff{\r\n\t"scope": {"limits": {"wall_ms": "2s", "memory_bytes": "256M"}},\r\n"task": {"argv": ["id"]}}'
    _, payload = sign(text, "--audience", "host", "--lifetime", "2m")
    assert payload["scope"]["limits"] == {"wall_ms": 2000, "memory_bytes": 256 << 20}
    assert (payload["version"], payload["audience"]) == (1, "host")
    assert abs(payload["issued_at"] - time.time()) < 60
    assert payload["expires_at"] == payload["issued_at"] + 120
    assert payload["nonce"] != sign(text, "--audience", "host")[1]["nonce"]


def test_sign_keeps_the_header_fields_that_are_there(sign):
    request = {"audience": "a", "nonce": "n" * 16, "issued_at": 1000, "expires_at": 1001, "task": {"argv": ["id"]}}
    assert request.items() <= sign(json.dumps(request))[1].items()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"task": {"argv": ["id"]}\n,}', b"line 2"),
        ('{"task": {"argv": ["id"], "colect": []}}', b"collect"),
        ('{"scope": {"limits": {"wall_ms": "soon"}}, "task": {"argv": ["id"]}}', b"wall_ms"),
        ('{"scope": 1, "task": {"argv": ["id"]}}', b"scope"),
        ('{"key": "other", "task": {"argv": ["id"]}}', b"another key"),
        ('{"issued_at": 9223372036854775807, "task": {"argv": ["id"]}}', b"issued_at"),
        ("{}", b"task"),
        ("[]", b"object"),
    ],
)
def test_sign_refuses_a_bad_request(sign, text, complaint):
    done, _ = sign(text, "--audience", "host")
    assert (done.returncode, done.stdout) == (125, b"")
    assert complaint in done.stderr
