"""A state folder of format 1.3, whose store has version 1, still opens.

The store is in a tar, since git keeps neither whiteouts nor holes. Its images have no programs, so that any
architecture can use them. The session `fixture` was stopped, resumed and stopped again. A second store, copy.tar.gz,
has a fleet's copy of an image, whose record has `claimed_digest` and `made_us`.
"""

import json
import shutil
import subprocess
import time

import pytest

from support import REPOSITORY, Key
from support.audit import assert_intact, records
from support.client import Session
from support.images import Images, events, stored, wait_stored

pytestmark = pytest.mark.cgroup
FIXTURE = REPOSITORY / "tests/fixtures/state-v1.3"


def start_on_fixture(daemon, store="images.tar.gz"):
    """Returns a connection with the fixture's key. A session's times are moved, so that it has not expired."""
    shutil.copytree(FIXTURE / "state", daemon.state_dir, dirs_exist_ok=True)
    (daemon.state_dir / "receipt.key").chmod(0o600)
    subprocess.run(["tar", "--xattrs", "-xpf", FIXTURE / store, "-C", daemon.state_dir], check=True)
    now = int(time.time())
    for path in stored(daemon, "sessions"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"opened_at": now, "expires_at": now + 3600}))
    key = Key((FIXTURE / "client.key").read_bytes())
    (daemon.config_dir / "keys/fixture.pub").write_bytes(key.public_pem)
    return daemon.start().connect(key)


def names_in(session, folder):
    entries = session.tool("list", folder).check().split("\0")[:-1:2]
    return sorted(entry.split()[-1] for entry in entries)


def test_its_images_and_snapshots_open(make_daemon, daemon_uid):
    daemon = make_daemon(uid=daemon_uid, start=False)
    client = start_on_fixture(daemon)
    images = Images(client)
    layered, over_host, snapshot = images.act("images")["images"]
    assert (layered["env"], layered["workdir"], layered["user"]) == (["A=b"], "/app", "root")
    assert (layered["layers"], over_host["base"], snapshot["layers"]) == (2, "host", 3)
    assert client.run("cat f", image="over-host").check() == "snapshot\n"

    session = client.open(image="layered")
    assert names_in(session, "/opt") == ["deleted", "hidden", "kept", "link"]
    assert (names_in(session, "/opt/hidden"), session.tool("read", "/opt/link").check()) == (["new"], "lower\n")
    session.close()
    session = client.open(image=snapshot["digest"])
    assert (names_in(session, "/opt"), session.tool("read", "f").check()) == (["hidden", "kept", "link"], "snapshot\n")
    session.close()

    client.act("close", session="fixture")
    for name in images.names():
        images.remove(name)
    wait_stored(daemon)


def test_a_fleets_copy_opens_with_its_two_digests_and_its_time(make_daemon, daemon_uid):
    daemon = make_daemon(uid=daemon_uid, start=False, settings={"fleet": "main"})
    client = start_on_fixture(daemon, "copy.tar.gz")
    (path,) = stored(daemon, "records")
    record = json.loads(path.read_text())
    (image,) = Images(client).act("images")["images"]
    for field in ("name", "digest", "claimed_digest", "base", "created_at", "made_us", "env", "workdir", "user"):
        assert image.get(field) == record[field], field
    located = client.call("locate", {"key": record["key"], "image": "copy"})["image"]
    assert (located["digest"], located["made_us"]) == (record["claimed_digest"], 1798619178123456)

    assert client.refused(["true"], image=record["claimed_digest"]).reason == "UNKNOWN_IMAGE"
    assert client.open(image=record["digest"]).tool("read", "word").check() == "copied\n"


@pytest.mark.root
def test_its_stopped_session_resumes(make_daemon):
    daemon = make_daemon(start=False)
    client = start_on_fixture(daemon)
    session = Session(client, client.act("list")["sessions"][0])
    assert (session.opening["name"], session.opening["state"]) == ("fixture", "stopped")
    assert [len(records(daemon.state_dir, kind)) for kind in ("session_stopped", "resumed")] == [2, 1]
    session.act("resume")
    assert (names_in(session, "/opt"), session.tool("read", "f").check()) == (["kept", "link", "renamed"], "disk\n")
    assert names_in(session, "/opt/renamed") == ["new"]
    session.close()
    story = [event for event in events(daemon, session) if event != "command"]
    assert story == ["opened", "stopped", "resumed", "stopped", "resumed", "closed"]
    assert_intact(daemon.state_dir)
