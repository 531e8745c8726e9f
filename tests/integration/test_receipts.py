"""Receipts, checked with another Ed25519 library and with `sallyport verify`."""

import hashlib
import json

import pytest
from cryptography.exceptions import InvalidSignature

from support import CGROUP_VERSION, MIB, Key, b64, unb64
from support.audit import records
from support.keys import open_envelope

COMMAND = "cat; echo warning >&2; mkdir out; printf made > out/file; : > out/empty"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def subjects(statement):
    return {subject["name"]: subject["digest"]["sha256"] for subject in statement["subject"]}


def test_the_receipt_attests_the_result(daemon, client):
    run = client.start(COMMAND, stdin="given", collect=["out"])
    result = run.result()
    key = client.hello["receipt_key"]
    assert key == (daemon.state_dir / "receipt.pub").read_text()
    assert result["receipt"]["payloadType"] == "application/vnd.in-toto+json"
    statement = open_envelope(result["receipt"], key)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["predicateType"] == "urn:sallyport:run:v1"
    contents = {"request": unb64(run.envelope["payload"]), "stdin": b"given", "stdout": b"given"}
    contents |= {"stderr": b"warning\n", "files/out/file": b"made", "files/out/empty": b""}
    assert subjects(statement) == {name: sha256(data) for name, data in contents.items()}

    predicate = statement["predicate"]
    assert predicate.pop("released_at").endswith("Z")
    files = {"out/file": {"data": 4, "executable": False}, "out/empty": {"data": 0, "executable": False}}
    lengths = {"stdin": 5, "stdout": 5, "stderr": 8, "files": files}
    extras = {"audience": client.hello["audience"], "key_name": "default", "streamed": False}
    assert predicate | {"receipt": result["receipt"]} == dict(result) | lengths | extras
    with pytest.raises(InvalidSignature):
        open_envelope(result["receipt"], Key().public_pem.decode())


def test_streamed_bytes_count(client):
    run = client.start("cat", stdin="signed ", stream_stdin=True, stream_output=True)
    pieces = [b"x" * size for size in (1, 63, 0, 65, 300_000)]
    for piece in pieces:
        run.write(piece)
    run.write(eof=True)
    statement = open_envelope(run.result()["receipt"], client.hello["receipt_key"])
    whole = b"signed " + b"".join(pieces)
    assert subjects(statement)["stdin"] == subjects(statement)["stdout"] == sha256(whole)
    assert statement["predicate"]["stdin"] == statement["predicate"]["stdout"] == len(whole)


def test_a_killed_run_attests_what_was_kept(client):
    result = client.run(["yes"], limits={"output_bytes": 5000})
    statement = open_envelope(result["receipt"], client.hello["receipt_key"])
    assert (statement["predicate"]["outcome"], subjects(statement)["stdout"]) == ("output_limit", sha256(b"y\n" * 2500))


@pytest.mark.needs("perl")
def test_the_largest_result_fits_in_a_message_and_in_the_log(daemon, client, folder):
    script = r"""
        sub make { open my $file, ">", $_[0] or die $!; print $file "x" x $_[1] }
        make(sprintf("%045d", $_), 2095) for 1 .. 10000;
        $deep = join "/", ('"' x 250) x 3;
        system "mkdir", "-p", $deep;
        symlink "nowhere", sprintf("%s/%s%03d", $deep, '"' x 250, $_) for 1 .. 100;
    """
    limits = {"collect_files": 10000, "collect_bytes": 20 * MIB - 1024, "output_bytes": 1024}
    run = client.start(["perl", "-e", script], collect=["**"], limits=limits)
    result = run.result()
    assert (len(result["files"]), len(result["omitted"])) == (10000, 100)
    text = json.dumps(result, separators=(",", ":"))
    assert 30 * MIB < len(text) < 32 * MIB - 1024
    assert client.submit(run.envelope).refusal().data["receipt"] == result["receipt"]
    (folder / "result").write_text(text)
    assert daemon.cli("verify", folder / "result", "--key", daemon.state_dir / "receipt.pub").returncode == 0


def test_the_key_lasts_and_is_never_replaced(daemon):
    private, public = daemon.state_dir / "receipt.key", daemon.state_dir / "receipt.pub"
    pem = public.read_bytes()
    assert (private.stat().st_mode & 0o777, Key(private.read_bytes()).public_pem) == (0o600, pem)
    public.unlink()
    assert daemon.restart().connect().hello["receipt_key"].encode() == public.read_bytes() == pem

    daemon.stop()
    private.write_text("broken")
    done = daemon.run_once()
    assert (done.returncode, private.read_text()) == (1, "broken")
    assert "receipt.key" in done.stderr

    private.unlink()
    assert daemon.start().connect().hello["receipt_key"].encode() == public.read_bytes() != pem
    assert [path.read_bytes() for path in daemon.state_dir.glob("receipt-*.pub")] == [pem]


def test_verify_compares_what_it_is_given(daemon, client, folder):
    run = client.start(COMMAND + " # \x1b[2J\x9b", stdin="given", collect=["out"])
    result = run.result()
    (folder / "out").mkdir()
    texts = {"receipt": json.dumps(result["receipt"]), "request": json.dumps(run.envelope), "given": "given"}
    for name, text in (texts | {"warning": "warning\n", "out/file": "made", "out/empty": ""}).items():
        (folder / name).write_text(text)

    def verify(*flags):
        return daemon.cli("verify", "receipt", "--key", daemon.state_dir / "receipt.pub", *flags, cwd=folder)

    flags = ["--request", "request", "--stdin", "given", "--stdout", "given", "--stderr", "warning", "--dir", "."]
    done = verify(*flags)
    assert (done.returncode, done.stdout.count("matches")) == (0, 6), done
    assert all(word in done.stdout for word in (run.id, "mkdir out", "exited", *result["controls"]))
    assert not set(done.stdout) & {"\x1b", "\x9b"}
    assert json.loads(verify("--file", "out/file=out/file", "--json").stdout)["matched"] == ["files/out/file"]

    for wrong, named in [
        (["--stdout", "warning"], "stdout: warning differs"),
        (["--request", "given"], "request: given differs"),
        (["--stdin", "absent"], "cannot read absent"),
        (["--file", "other=given"], "no such subject"),
        (["--dir", "out"], "files/out/file: cannot read"),
        (["--key", daemon.config_dir / "keys/default.pub"], "names the key"),
    ]:
        done = verify(*wrong)
        assert (done.returncode, done.stdout) == (1, "")
        assert named in done.stderr


def test_verify_finds_an_altered_result(daemon, client):
    result = dict(client.run(COMMAND, stdin="given", collect=["out"]))

    def problems(saved):
        done = daemon.cli("verify", "-", "--key", daemon.state_dir / "receipt.pub", "--json", input=json.dumps(saved))
        findings = json.loads(done.stdout)
        assert done.returncode == (not findings["ok"]) == bool(findings["problems"])
        return " ".join(findings["problems"])

    assert problems(result) == problems({"line": 1, "result": result}) == ""
    assert problems(dict(client.run("echo streamed", stream_output=True))) == ""
    forged = result["receipt"] | {"payload": b64(unb64(result["receipt"]["payload"]).replace(b"exited", b"failed"))}
    for change, named in [
        ({"stdout": ""}, "stdout"),
        ({"stderr": 7}, "stderr"),
        ({"exit_code": 1}, "exit_code"),
        ({"controls": {}}, "controls"),
        ({"verdict": "pass"}, "verdict"),
        ({"files": {}}, "files"),
        ({"files": result["files"] | {"out/file": {"data": b64("fake"), "executable": False}}}, "files/out/file"),
        ({"receipt": forged}, "signature does not hold"),
        ({"receipt": []}, "not a receipt"),
    ]:
        assert named in problems(result | change)

    altered, error = result | {"exit_code": 1}, {"data": {"receipt": result["receipt"]}}
    for disguise in ({"seq": 1}, {"error": error}, {"result": result}):
        assert "exit_code" in problems(altered | disguise)
        assert "exit_code" in problems(disguise | {"result": altered | {"seq": 1}})
    record = records(daemon.state_dir, "finished")[0]
    assert problems(record) == ""
    assert "outcome" in problems(record | {"outcome": "cancelled"})


def test_a_saved_receipt_shows_its_command(daemon, folder):
    flags = [] if CGROUP_VERSION else ["--no-cgroup"]
    path, beside = folder / "r", folder / "r.request"
    verify = ["verify", path, "--key", daemon.state_dir / "receipt.pub"]
    for word in ("a longer first run", "é"):
        assert daemon.cli("run", *flags, "--timeout", "1m", "--receipt", path, "echo", word).returncode == 0
        assert f'["echo","{word}"]' in daemon.cli(*verify).stdout
    assert beside.stat().st_mode & 0o777 == 0o600

    beside.write_bytes(beside.read_bytes().replace(b"echo", b"true"))
    forged = daemon.cli(*verify)
    assert (forged.returncode, forged.stdout) == (1, "")
    assert "r.request differs" in forged.stderr

    beside.unlink()
    beside.mkdir()
    ran = daemon.cli("run", *flags, "--receipt", path, "true")
    assert (ran.returncode, "the request will not be saved" in ran.stderr) == (0, True)
    assert daemon.cli(*verify).returncode == 0


def test_a_standalone_receipt_comes_with_its_key(cli, folder):
    flags = [] if CGROUP_VERSION else ["--no-cgroup"]
    for word in ("a longer first run", "second"):
        ran = cli("run", "--standalone", *flags, "--receipt", "r", "--", "echo", word, cwd=folder)
        assert (ran.returncode, ran.stdout) == (0, word + "\n"), ran
        done = cli("verify", "r", "--key", "r.pub", "--stdout", "-", input=ran.stdout, cwd=folder)
        assert done.returncode == 0, done
