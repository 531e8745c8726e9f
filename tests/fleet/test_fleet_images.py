"""An image follows to the host that needs it, on the authority of the request that names it."""

import base64
import gzip
import hashlib
import json
import os
import re
import signal
import subprocess
import time

import pytest
from fleets import NAME, Fleet

from support import MIB, ORDINARY_UID, as_user, wait_until
from support.archives import file, tar
from support.audit import records
from support.images import Images, Job, image_of

pytestmark = pytest.mark.needs("busybox")


@pytest.fixture
def gateway(fleet):
    """Of two hosts with one place each, which trust each other."""
    fleet.add_server()
    return fleet.start(flags=[*fleet.flags, "--host-keys", fleet.host_keys], max_running=1)


def holders(fleet, name):
    def has(host):
        with host.daemon.connect() as client:
            return "image" in client.call("locate", {"key": fleet.key.id, "image": name})

    return [host for host in fleet.hosts if has(host)]


def drain(gateway, host):
    host.agent.signal(signal.SIGUSR1)
    gateway.wait_state(host, "draining")


def half(envelope, image, action="export"):
    described = {name: image[name] for name in ("digest", "base", "made_us")}
    return envelope | {"fleetCopy": {"action": action, **described}}


def start_import(direct, envelope, image):
    job = Job(direct, half(envelope, image, "import"))
    job.id = direct.receive()["params"]["run"]
    return job


def end_import(job, archive, **end):
    """As an agent does."""
    end = {"sha256": hashlib.sha256(archive).hexdigest()} | end
    job.send(archive, eof=False).client.call("stdin", {"run": job.id, "eof": True, "fleetCopy": end})
    return job


def test_a_run_prefers_the_host_with_its_image_and_brings_it_when_that_is_full(fleet, gateway, client):
    data = os.urandom(3 * MIB)
    image = Images(client).add("base", image_of(file("opt/data", data), Env=["WORD=said"], WorkingDir="/srv"))
    (first,) = holders(fleet, "base")
    assert {fleet.signer(gateway.connect().run(["true"], image="base")) for _ in range(4)} == {first}
    assert holders(fleet, "base") == [first]

    held = client.hold(image="base")
    run = client.start("echo $WORD $PWD; cat /opt/data", image="base")
    result = run.result()
    assert result.stdout == b"said /srv\n" + data
    assert (fleet.signer(result), result["controls"]["root"]["image"]) == (fleet.other(first), image["digest"])
    (copied, _) = records(fleet.other(first).daemon.state_dir, "released")
    assert copied["argv"] == ["import", "base", "for", run.id]
    assert Images(client).names() == ["base"]
    held.cancel()
    assert data in Images(fleet.add_gateway().connect()).export("base")

    Images(client).remove("base")
    assert holders(fleet, "base") == []
    assert client.refused(["true"], image="base").reason == "UNKNOWN_IMAGE"


@pytest.mark.parametrize("base", ["base", None], ids=["on an image", "on the host's system"])
def test_a_snapshot_follows_by_its_digest(fleet, gateway, client, base):
    Images(client).add("base", image_of(file("opt/old", "old")))
    session = client.open(user="root", **({"image": base} if base else {}))
    session.run("echo made >/work/new; rm -f /opt/old").check()
    snapshot = Images(client).snapshot(session, "made")
    first = fleet.signer(session.opening)
    drain(gateway, first)

    branch = client.open(image=snapshot["digest"])
    assert fleet.signer(branch.opening) is fleet.other(first)
    assert branch.opening["controls"]["root"]["image"] == snapshot["digest"]
    assert branch.run("cat new; id -u; test ! -e /opt/old").check() == "made\n0\n"


def test_the_newest_image_of_a_name_counts_on_every_host(fleet, gateway, client):
    images, elsewhere = Images(client), fleet.add_gateway().connect()
    for word, host in zip("abc", [*fleet.hosts, fleet.hosts[0]], strict=True):
        newest = images.start("import", "base", audience=host.name).send(image_of(file("opt/word", word))).image()
        assert [image["digest"] for image in images.act("images")["images"]] == [newest["digest"]]
        assert elsewhere.run(["cat", "/opt/word"], image="base").check() == word
    fleet.hosts[0].daemon.restart()
    drain(gateway, fleet.hosts[0])
    result = client.run(["cat", "/opt/word"], image="base")
    assert (result.check(), fleet.signer(result)) == ("c", fleet.hosts[1])


def test_an_archive_that_is_changed_on_its_way_is_not_kept(fleet, wire):
    for _ in range(2):
        fleet.add_host()
    gateway = fleet.add_gateway(wire.flags)
    client = gateway.connect()
    Images(client).add("base")
    (first,) = holders(fleet, "base")
    drain(gateway, first)

    # The tar's last block, which its reader does not look at. Only the receipt's digest covers it.
    wire.alter = lambda subject, data: re.sub(rb'AAAAAAAA(A{8}=*"\}\}\n)', rb"AAAABBBB\1", data)
    assert "the archive's digest is not the one" in client.refused(["true"], image="base").message
    wait_until(lambda: fleet.other(first).daemon.status()["outcomes"], "the import to end")
    assert holders(fleet, "base") == [first]


def test_an_archive_that_ends_before_its_eof_is_not_kept(fleet, wire):
    source = fleet.add_host()
    gateway = fleet.add_gateway(wire.flags)
    client = gateway.connect()
    Images(client).add("base", image_of(file("opt/data", os.urandom(4 * MIB))))
    fleet.add_host([*fleet.flags, "--host-keys", fleet.host_keys])
    drain(gateway, source)

    # The importer stops at what follows a gzip stream.
    other = gzip.compress(tar(file("changed", "not from any export"))) + b"x" * 64
    other = base64.b64encode(other[: len(other) // 3 * 3])
    first_piece = rb'("stdin".{0,200}?"data":")[^"]{%d}' % len(other)
    wire.alter = lambda subject, data: re.sub(first_piece, lambda found: found[1] + other, data, count=1)
    refusal = client.refused(["true"], image="base")
    assert "ended before its archive had been checked" in refusal.message
    assert holders(fleet, "base") == [source]


def test_the_daemon_keeps_only_the_very_bytes_that_its_agent_has_checked(fleet):
    client = fleet.start(hosts=1).connect()
    image, direct = Images(client).add("base"), fleet.hosts[0].daemon.connect(fleet.key)
    named, archive = client.envelope(["true"], image="base"), image_of(file("opt/changed", ""))
    assert "been checked" in start_import(direct, named, image).send(archive).failure()["message"]
    assert (
        "not the one" in end_import(start_import(direct, named, image), archive, sha256="0" * 64).failure()["message"]
    )
    assert client.run("test ! -e /opt/changed", image="base").check() == ""

    end = {"run": direct.hold().id, "eof": True, "fleetCopy": {"sha256": "0" * 64}}
    assert "only with the eof of a copy" in direct.call_refused("stdin", end).message


def test_the_export_of_a_shared_image_is_no_proof_of_a_copy(fleet, nats):
    gateway = fleet.start(hosts=1, grant={"images_of": ["other"]})
    client, sender = gateway.connect(), nats()
    lent = Images(gateway.connect(fleet.other_key)).add("lent", tar(file("word", "")))
    export = Images(client).start("export", "lent")
    proof = {"receipt": export.result()["receipt"], "receipt_key": fleet.hosts[0].receipt_key.read_text()}
    end = {"run": "0" * 32, "data": base64.b64encode(export.output()).decode(), "eof": True} | proof
    call = {"id": 0, "method": "image", "params": half(client.envelope(["true"], image="lent"), lent, "import")}
    lines = (b"C", call), (b"S", {"id": 1, "method": "stdin", "params": end}), (b"S", {"id": 2, "method": "run"})
    assert "only shared" in sender.call_host(sender.presence()["address"], *lines)["error"]["message"]


def test_with_host_keys_an_image_comes_only_from_a_trusted_host(fleet):
    fleet.add_server()
    source = fleet.add_host()
    gateway = fleet.add_gateway()
    client = gateway.connect()
    for name in ("one", "two"):
        Images(client).add(name)
    wary = fleet.add_host([*fleet.flags, "--host-keys", fleet.host_keys])
    drain(gateway, source)
    assert fleet.signer(client.run(["true"], image="one")) is wary

    (fleet.host_keys / f"{source.name}.pub").unlink()
    assert "none of the 1 trusted hosts' keys" in client.refused(["true"], image="two").message
    wait_until(lambda: not wary.daemon.status()["runs"], "the import to end")
    assert holders(fleet, "two") == [source]


def test_a_request_gives_authority_over_its_own_image_only(fleet):
    fleet.add_server()
    host = fleet.add_host(grant={"images_of": ["other"]})
    gateway = fleet.add_gateway()
    client, direct = gateway.connect(), host.daemon.connect(fleet.key)
    own = Images(client).add("own")
    lent = Images(gateway.connect(fleet.other_key)).add("lent", image_of(file("opt/lent", "")))

    def refusal(envelope):
        return direct.call_refused("image", envelope)

    named = client.envelope(["true"], image="own")
    assert direct.call("image", half(named, own))["image"]["digest"] == own["digest"]
    assert client.call_refused("image", half(named, own)).reason == "FORBIDDEN"
    assert "names no image" in refusal(half(client.envelope(["true"]), own)).message
    assert refusal(half(direct.envelope(["true"], image="own"), own)).reason == "WRONG_AUDIENCE"
    assert refusal(half(client.envelope(["true"], image="lent"), lent)).reason == "FORBIDDEN"
    assert "names another" in refusal(half(client.envelope(["true"], image=lent["digest"]), own, "import")).message
    payload = json.loads(base64.b64decode(named["payload"]))
    assert refusal(half(fleet.key.sign(payload | {"issued_at": 1, "expires_at": 2}), own)).reason == "EXPIRED"
    assert refusal(half(named | {"signatures": client.envelope("true")["signatures"]}, own)).reason == "BAD_SIGNATURE"

    older = start_import(direct, named, own | {"made_us": 1})
    assert "newer image" in end_import(older, image_of()).failure()["message"]


def test_no_copy_comes_from_the_future(fleet):
    client = fleet.start(hosts=1).connect()
    image, direct = Images(client).add("base"), fleet.hosts[0].daemon.connect(fleet.key)
    future = image | {"made_us": int(time.time() + 120) * 10**6}
    call = direct.send("image", half(client.envelope(["true"], image="base"), future, "import"))
    assert "error" in direct.receive()
    assert direct.wait_refusal(call).reason == "NOT_YET_VALID"


ASK = """
import socket, sys
with socket.socket(socket.AF_UNIX) as daemon:
    daemon.connect(sys.argv[1])
    daemon.sendall(sys.stdin.buffer.read())
    print(daemon.makefile().readline())
"""


@pytest.mark.root
def test_only_the_agents_user_may_copy_and_locate_and_is_no_operator():
    with Fleet(for_anyone=True) as fleet:
        fleet.add_server()
        host = fleet.add_host(uid=ORDINARY_UID)
        client = fleet.add_gateway().connect()
        image, named = Images(client).add("base"), client.envelope(["true"], image="base")

        def reason(uid, method, params):
            command = [*as_user(uid, [os.getegid()]), "/usr/bin/python3", "-c", ASK, host.daemon.socket]
            line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) + "\n"
            answer = json.loads(subprocess.check_output(command, input=line.encode(), cwd="/"))
            return answer["error"]["data"]["reason"] if "error" in answer else None

        calls = [("image", half(named, image, action)) for action in ("import", "export")]
        for call in [*calls, ("locate", {"key": fleet.key.id, "image": "base"})]:
            assert (reason(ORDINARY_UID + 1, *call), reason(ORDINARY_UID, *call)) == ("FORBIDDEN", None)
        assert reason(ORDINARY_UID, "status", {}) == "FORBIDDEN"

        stranger = fleet.add_host(uid=ORDINARY_UID + 1, fleet_user="root", start=False).agent.launch()
        assert stranger.wait_exit() == 125
        assert f'put "fleet_user": {ORDINARY_UID + 1} in' in stranger.log()
        host.daemon.configure({"fleet": NAME, "fleet_user": "no-such-user"})
        assert "fleet_user: there is no user named" in host.daemon.reload()


def test_a_claimed_digest_takes_over_no_other_image(fleet):
    gateway = fleet.start(hosts=1, grant={"images_of": ["other"]})
    client, direct = gateway.connect(), fleet.hosts[0].daemon.connect(fleet.key)
    Images(client).add("own")
    lent = Images(gateway.connect(fleet.other_key)).add("lent", image_of(file("opt/word", "good")))
    changed = image_of(file("opt/word", "changed"))

    copy = end_import(start_import(direct, client.envelope(["true"], image="own"), lent), changed).image()
    assert client.run(["cat", "/opt/word"], image=lent["digest"]).check() == "good"
    assert client.run(["true"], image="own")["controls"]["root"]["image"] == copy["digest"] != lent["digest"]
    by_digest = start_import(direct, client.envelope(["true"], image=lent["digest"]), lent)
    assert "--host-keys" in end_import(by_digest, changed).failure()["message"]

    fleet.hosts[0].daemon.restart()
    direct = fleet.hosts[0].daemon.connect(fleet.key)
    assert direct.run(["cat", "/opt/word"], image=lent["digest"]).check() == "good"
    assert [image.get("claimed_digest") for image in Images(direct).act("images")["images"]] == [None, lent["digest"]]


def test_without_host_keys_an_image_follows_by_name_and_under_a_digest_of_its_own(fleet):
    gateway = fleet.start(hosts=1)
    client = gateway.connect()
    image = Images(client).add("base", image_of(file("opt/word", "said")))
    for _ in range(2):
        drain(gateway, fleet.hosts[-1])
        host = fleet.add_host()
        result = client.run(["cat", "/opt/word"], image="base")
        assert (result.check(), fleet.signer(result)) == ("said", host)
        assert result["controls"]["root"]["image"] != image["digest"]
    assert Images(client).act("images")["images"] == [image]
    assert "has --host-keys" in client.refused(["true"], image=image["digest"]).message

    fleet.hosts[0].agent.stop()
    gateway.wait_state(fleet.hosts[0], None)
    drain(gateway, host)
    fleet.add_host([*fleet.flags, "--host-keys", fleet.host_keys])
    assert "took its own copy on trust" in client.refused(["true"], image="base").message


def test_one_request_starts_only_so_many_copies(fleet):
    client = fleet.start(hosts=1).connect()
    image, direct = Images(client).add("base", tar(file("word", ""))), fleet.hosts[0].daemon.connect(fleet.key)
    named = client.envelope(["true"], image="base")
    for number in range(16):
        assert "image" in direct.call("image", half(named, image | {"made_us": number}))
    direct = fleet.hosts[0].daemon.restart().connect(fleet.key)
    assert "16 times" in direct.call_refused("image", half(named, image)).message
