"""Receipts, and answers that were changed on the way or come from a later daemon."""

import pickle

import pytest

import sallyport
from support import Key, b64

SCRIPT = "cat; echo err >&2; echo file >f; exit 1"


def on_results(change):
    return lambda message: "outcome" in message.get("result", {}) and change(message["result"])


def test_a_receipt_verifies_with_the_daemons_key_only(daemon, client, connect, folder):
    result = client.run(SCRIPT, shell=True, input=b"in", collect=["f"])
    assert result.verify().predicate["exit_code"] == 1
    pinned = daemon.state_dir / "receipt.pub"
    for key in (pinned, pinned.read_text(), pinned.read_bytes()):
        result.verify(key)
    with pytest.raises(sallyport.VerificationError, match="signed by the key"):
        result.verify(Key().public_pem)

    assert connect(daemon, receipt_key=pinned).run(["true"]).returncode == 0
    with pytest.raises(sallyport.VerificationError):
        connect(daemon, receipt_key=Key().public_pem).run(["true"])

    result.receipt.save(folder / "receipt")
    sallyport.Receipt.load(folder / "receipt").verify(pinned)
    assert daemon.cli("verify", folder / "receipt", "--key", pinned).returncode == 0


def test_a_saved_receipt_shows_its_command(daemon, client, folder):
    path, beside, key = folder / "receipt", folder / "receipt.request", daemon.state_dir / "receipt.pub"
    receipt = client.run(["echo", "é"]).receipt
    receipt.save(path)
    assert '["echo","é"]' in daemon.cli("verify", path, "--key", key).stdout
    assert (sallyport.Receipt.load(path).request, beside.stat().st_mode & 0o777) == (receipt.request, 0o600)
    beside.write_bytes(receipt.request.replace(b"echo", b"true"))
    with pytest.raises(sallyport.VerificationError, match="another request"):
        sallyport.Receipt.load(path).verify(key)
    sallyport.Receipt(receipt.envelope).save(path)
    assert not beside.exists()


def test_every_change_to_a_result_is_caught(daemon, client, connect, make_relay):
    other = client.run(SCRIPT, shell=True, input=b"in", collect=["f"]).receipt.envelope
    changes = [
        ("stdout", lambda result: result.update(stdout=b64("IN"))),
        ("stderr", lambda result: result.update(stderr="")),
        ("exit_code", lambda result: result.update(exit_code=0)),
        ("usage", lambda result: result["usage"].update(wall_us=0)),
        ("denied", lambda result: result.pop("denied")),
        ("extra", lambda result: result.update(extra=1)),
        ("files/f", lambda result: result["files"]["f"].update(data=b64("FILE\n"))),
        ("files/f", lambda result: result["files"].clear()),
        ("files/g", lambda result: result["files"].update(g={"data": ""})),
        ("'files'", lambda result: result["files"]["f"].update(executable=True)),
        ("another request", lambda result: result.update(receipt=other)),
        ("does not hold", lambda result: result["receipt"].update(payload=other["payload"])),
        ("not a receipt", lambda result: result.pop("receipt")),
    ]

    def make_next_change(result):
        changes[0][1](result)

    relay = make_relay(daemon, on_results(make_next_change))
    client = connect(daemon, socket=relay.socket)
    while changes:
        result = client.run(SCRIPT, shell=True, input=b"in", collect=["f"])
        with pytest.raises(sallyport.VerificationError, match=changes.pop(0)[0]):
            result.verify()


@pytest.mark.parametrize(("method", "subject"), [("stdin", "stdin"), ("output", "stdout")])
def test_a_change_to_a_stream_is_caught(daemon, connect, make_relay, method, subject):
    def rule(message):
        if message.get("method") == method and message["params"]["data"]:
            message["params"]["data"] = b64("changed")

    run = connect(daemon, socket=make_relay(daemon, rule).socket).start(["cat"], stdin=sallyport.PIPE)
    run.write(b"written")
    run.close_stdin()
    assert list(run) == [("stdout", b"changed")]
    with pytest.raises(sallyport.VerificationError, match=f"about '{subject}'$"):
        run.result().verify()


def test_new_outcomes_reasons_and_fields_are_accepted(daemon, connect, make_relay):
    def rule(message):
        on_results(lambda result: result.update(outcome="disk_limit", novelty=1))(message)
        if "error" in message:
            message["error"]["data"] = {"reason": "OVER_QUOTA", "quota": 5}
        if message.get("method") == "started":
            message["method"] = "progress"

    client = connect(daemon, socket=make_relay(daemon, rule).socket)
    result = client.start(["true"]).result()
    assert (result.outcome, result.returncode, result.fields["novelty"]) == ("disk_limit", 125, 1)
    with pytest.raises(sallyport.Refused) as refused:
        client.run([])
    copy = pickle.loads(pickle.dumps(refused.value))
    assert (type(copy), copy.reason, copy.data["quota"]) == (sallyport.Refused, "OVER_QUOTA", 5)


@pytest.mark.parametrize(
    "rule",
    [
        on_results(lambda result: result.update(stdout="!")),
        lambda message: "result" in message and message.update(result=[]),
        lambda message: "protocol" in message.get("result", {}) and message["result"].update(protocol=2),
    ],
    ids=["bytes", "shape", "version"],
)
def test_a_peer_that_breaks_the_protocol(daemon, connect, make_relay, rule):
    with pytest.raises(sallyport.ProtocolError):
        connect(daemon, socket=make_relay(daemon, rule).socket).run(["true"])
