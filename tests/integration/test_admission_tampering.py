"""No change to a signed request is admitted, wherever it falls."""

import collections
import json

from support import b64, unb64

ED25519_ORDER = 2**252 + 27742317777372353535851937790883648493


def with_each_byte_changed(data, masks):
    for index in range(len(data)):
        for mask in masks:
            yield data[:index] + bytes([data[index] ^ mask]) + data[index + 1 :]


def with_signature(envelope, signature):
    return envelope | {"signatures": [envelope["signatures"][0] | {"sig": b64(signature)}]}


def reasons(client, envelopes):
    return {client.call_refused("run", envelope).reason for envelope in envelopes}


def test_every_byte_of_an_envelope_as_it_is_sent(client, long):
    envelope = client.envelope(["true"])
    seen = collections.Counter()
    text = json.dumps(envelope, separators=(",", ":")).encode()
    for changed in with_each_byte_changed(text, [1 << bit for bit in range(8)] if long else [1]):
        client.send_raw(b'{"jsonrpc":"2.0","id":"changed","method":"run","params":%b}\n' % changed)
        seen[client.receive()["error"]["data"]["reason"]] += 1
    assert set(seen) == {"INVALID_REQUEST", "UNKNOWN_KEY", "BAD_SIGNATURE"}
    assert client.call("status")["outcomes"].get("exited", 0) == 0
    client.submit(envelope).result().check()


def test_every_byte_of_the_payload_and_of_the_signature(client):
    envelope = client.envelope(["true"])
    payload, signature = unb64(envelope["payload"]), unb64(envelope["signatures"][0]["sig"])
    payloads = [*with_each_byte_changed(payload, [1]), payload + b" ", payload[:-1], b""]
    assert reasons(client, (envelope | {"payload": b64(changed)} for changed in payloads)) == {"BAD_SIGNATURE"}
    signatures = with_each_byte_changed(signature, [1, 0x80])
    assert reasons(client, (with_signature(envelope, changed) for changed in signatures)) == {"BAD_SIGNATURE"}
    client.submit(envelope).result().check()


def test_a_signature_whose_scalar_is_not_reduced(client):
    envelope = client.envelope(["true"])
    signature = unb64(envelope["signatures"][0]["sig"])
    scalar = int.from_bytes(signature[32:], "little") + ED25519_ORDER
    assert reasons(client, [with_signature(envelope, signature[:32] + scalar.to_bytes(32, "little"))]) == {
        "BAD_SIGNATURE"
    }


def test_one_enrolled_keys_signature_under_anothers_id(make_daemon):
    daemon = make_daemon(start=False)
    other = daemon.add_key("other")
    client = daemon.start().connect()
    envelope = other.sign(client.payload(["true"]))
    envelope["signatures"][0]["keyid"] = client.key.id
    assert reasons(client, [envelope]) == {"BAD_SIGNATURE"}


def test_another_spelling_of_a_spent_envelope_is_a_replay(client):
    envelope = client.envelope(["echo", "???>>>~~~"])
    client.submit(envelope).result().check()
    respelled = envelope["payload"].translate(str.maketrans("+/", "-_", "="))
    assert respelled != envelope["payload"]
    assert reasons(client, [envelope | {"payload": respelled}]) == {"REPLAYED"}


def test_one_envelope_sent_on_many_connections_at_once_runs_once(daemon, client):
    envelope = client.envelope(["true"])
    connections = [daemon.connect() for _ in range(8)]
    for connection in connections:
        connection.send("run", envelope)
    answers = [connection.receive() for connection in connections]
    refusals = [answer["error"]["data"]["reason"] for answer in answers if "error" in answer]
    assert refusals == ["REPLAYED"] * 7
