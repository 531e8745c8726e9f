"""Making an image of what a session has written."""

import os
import signal

import pytest

from support import MIB, Refusal, wait_until
from support.archives import file, oci_archive, tar
from support.audit import records
from support.images import Images, base_layer, events, history, image_of, state_of, wait_stored
from support.trees import small_system

pytestmark = [pytest.mark.cgroup, pytest.mark.needs("busybox")]

WRITE = """set -e
echo work >/work/f; echo tmp >/tmp/f; echo home >~/f
ln f hard; ln -s nowhere soft; chmod 751 f; mkdir -p empty locked; touch locked/f; chmod 500 locked
"""
READ = "cat /work/f /tmp/f ~/f; readlink soft; stat -c '%n %a' f empty locked; stat -c %h hard"
WRITTEN = "work\ntmp\nhome\nnowhere\nf 751\nempty 755\nlocked 500\n2\n"
# At every moment `a` holds what `z` does, or one line more. The filler is read between the two.
COUNT = "dd if=/dev/zero of=m bs=1M count=4; touch a z; echo go; until test -e stop; do echo >>a; echo >>z; done"


@pytest.mark.parametrize("base", ["image", "host"])
def test_a_snapshot_has_all_that_was_written(either, base):
    daemon, client, images = either
    session = client.open(**({"image": images.add("i")["name"]} if base == "image" else {}))
    session.run("umask 022;" + WRITE).check()
    image = images.snapshot(session, "s")
    assert image["base"] == base
    session.run("echo later >f").check()
    for _ in range(2):
        result = client.run(READ + "; echo fork >f", image="s")
        assert (result.check(), result["controls"]["root"]["image"]) == (WRITTEN, image["digest"])
    session.close()

    images.add("exported", images.export("s"))
    assert client.run("cat /work/f /tmp/f ~/f", image="exported").check() == "work\ntmp\nhome\n"
    for name in images.names():
        images.remove(name)
    wait_stored(daemon)


def test_deletions_and_settings_carry_over_and_secrets_do_not(either):
    _, client, images = either
    images.add("i", image_of(file("opt/a/f"), file("opt/b/f"), file("opt/c"), Env=["A=1"], WorkingDir="/app"))
    session = client.open(image="i", user="root", env={"SECRET": "hidden"})
    session.run("rm -r /opt/a /opt/b /opt/c; mkdir /opt/b; touch /opt/b/new here").check()
    image = images.snapshot(session, "i")
    assert (image["env"], image["workdir"], image["user"], image["layers"]) == (["A=1"], "/app", "root", 3)
    session.close()
    assert client.run("find /opt; ls; echo $A$SECRET", image="i").check() == "/opt\n/opt/b\n/opt/b/new\nhere\n1\n"


@pytest.mark.parametrize("mode", ["rw", "overlay"])
def test_host_folders_stay_out(make_daemon, folder, mode):
    for name in ("workspace", "mounted"):
        (folder / name).mkdir()
        (folder / name / "old").touch()
    client = make_daemon(grant={"write": [folder], "write_root_owned": True}).connect()
    mounts = [{"path": folder / "mounted", "target": "/tmp/mounted", "mode": "rw"}]
    session = client.open(workspace={"path": folder / "workspace", "mode": mode}, mounts=mounts)
    session.run("touch new /tmp/mounted/new /tmp/own").check()
    Images(client).snapshot(session, "s")
    assert client.run("find /work /tmp -type f", image="s").check() == "/tmp/own\n"


def test_a_snapshot_is_of_one_moment_and_commands_go_on(either):
    _, client, images = either
    session = client.open()
    writer = session.start(COUNT, stream_output=True).wait_output(b"go\n")
    lengths = []
    for _ in range(4):
        images.snapshot(session, "s")
        first, last = map(int, client.run("stat -c %s a z", image="s").check().split())
        assert first - last in (0, 1)
        lengths.append(last)
        session.run(f"until test $(stat -c %s z) -gt {last}; do sleep 0.01; done").check()
    session.run("touch stop").check()
    writer.result().check()
    assert lengths[-1] > lengths[0]


def test_a_paused_session_stays_paused(client, images):
    session = client.open()
    writer = session.start(COUNT, stream_output=True).wait_output(b"go\n")
    session.act("pause")
    assert images.snapshot(session, "one")["digest"] == images.snapshot(session, "two")["digest"]
    assert state_of(session) == "paused"
    session.act("resume")
    session.run("touch stop").check()
    writer.result().check()


def test_snapshots_and_commands_side_by_side(make_daemon):
    daemon = make_daemon(settings={"max_running": 6})
    client = daemon.connect()
    images, session = Images(client), client.open()
    commands, jobs = [], []
    for number in range(6):
        commands += [session.start(f"touch {number}-{each}") for each in range(4)]
        jobs.append(images.start("snapshot", f"s{number}", session=session.id))
    for command in commands:
        command.result().check()
    for job in jobs:
        job.image()
    assert session.close()["commands"] == 30
    assert len(history(daemon, session)) == 32


@pytest.mark.parametrize("actions", [["pause"], ["pause", "resume"], ["cancel"], ["close"]], ids="-".join)
def test_an_action_at_each_stage_of_a_snapshot(daemon, client, images, actions):
    for stage in ("sent", "building", "reading"):
        session = client.open()
        writer = session.start(COUNT, stream_output=True).wait_output(b"go\n")
        job = images.start("snapshot", stage, session=session.id)
        if stage == "building":
            client.call("status")
        elif stage == "reading":
            wait_until(
                lambda stage=stage: any(daemon.state_dir.glob("images/drafts/*/0/work")) or stage in images.names()
            )
        for action in actions:
            if action == "cancel":
                client.send("cancel", {"run": job.id})
            else:
                session.act(action)
        try:
            made = "image" in job.result()
        except Refusal as refusal:
            made = False
            assert refusal.reason == {"cancel": "CANCELLED", "close": "SESSION_ENDED"}[actions[0]]
        assert made == (stage in images.names()) and (made or actions[0] != "pause")
        if made:
            first, last = map(int, client.run("stat -c %s a z", image=stage).check().split())
            assert first - last in (0, 1)
            images.remove(stage)
        if actions != ["close"]:
            assert state_of(session) == ("paused" if actions == ["pause"] else "running")
            if actions == ["pause"]:
                session.act("resume")
            session.run("touch stop").check()
        assert writer.result()["outcome"] == ("cancelled" if actions == ["close"] else "exited")
        session.close()
        assert events(daemon, session)[-1] == "closed"
    wait_stored(daemon)


def test_the_receipt_ties_the_digest_to_the_history(daemon, client, images):
    session = client.open()
    session.run("touch f").check()
    image = images.snapshot(session, "s")
    session.run("touch g").check()
    assert images.snapshot(session, "t")["digest"] != image["digest"]
    session.close()
    step = history(daemon, session)[2]
    assert (step["argv"], step["image"], step["sequence"]) == (["snapshot", "s"], image, 2)


def test_a_snapshot_past_the_quota_fails_and_the_session_goes_on(make_daemon):
    daemon = make_daemon(grant={"storage_bytes": MIB})
    client = daemon.connect()
    session = client.open()
    session.run("mkdir d; head -c 4M /dev/urandom >d/f; chmod 0 d").check()
    assert Images(client).start("snapshot", "s", session=session.id).failure()["reason"] == "QUOTA_EXCEEDED"
    wait_until(lambda: session.run("stat -c %a d").check() == "0\n", "the folder to have its mode again")
    wait_stored(daemon)


def test_what_cannot_be_a_snapshot(daemon, client, images):
    stranger = Images(daemon.connect(daemon.add_key("stranger", {"images_of": ["default"]})))
    daemon.reload()
    session = client.open()
    assert stranger.refused("snapshot", session=session.id, name="s").reason == "UNKNOWN_SESSION"
    session.run(["mkdir", "-p", "d/" * 300]).check()
    assert "256" in images.start("snapshot", "s", session=session.id).failure()["message"]
    session.close()
    assert images.refused("snapshot", session=session.id, name="s").reason == "SESSION_ENDED"
    wait_stored(daemon)


def test_a_snapshot_of_a_lent_image_is_the_borrowers_and_it_pays(daemon, images):
    key = daemon.add_key("guest", {"images_of": ["default"]})
    daemon.reload()
    borrowed = Images(daemon.connect(key))
    images.add("lent")
    session = borrowed.client.open(image="lent")
    size = borrowed.snapshot(session, "own")["bytes"]
    session.close()
    images.remove("lent")
    assert (images.used_bytes(), borrowed.used_bytes()) == (0, size)
    borrowed = Images(daemon.restart().connect(key))
    borrowed.client.run("true", image="own").check()
    borrowed.remove("own")
    wait_stored(daemon)


@pytest.mark.parametrize("length", [10, pytest.param(200, marks=pytest.mark.long)])
def test_a_chain_of_snapshots_opens(either, length):
    daemon, client, images = either
    images.add("chain")
    for number in range(length):
        session = client.open(image="chain")
        session.run(f"echo {number} >>log; touch f{number}; rm -f f{number - 1}").check()
        image = images.snapshot(session, "chain")
        session.close()
    assert image["layers"] == length + 1
    session = daemon.restart().connect().open(image="chain")
    assert session.run("cat log; ls").check().split() == [*map(str, range(length)), f"f{length - 1}", "log"]


@pytest.mark.root
@pytest.mark.parametrize("cause", ["supervisor", "shutdown", "signal"])
def test_a_snapshot_that_is_cut_short_costs_the_session_no_files(make_daemon, cause):
    daemon = make_daemon(settings={"drain_timeout_ms": 0})
    client = daemon.connect()
    session = client.open(disk_bytes=256 * MIB)
    session.run("echo kept >f; head -c 64M /dev/zero >large").check()
    supervisor = daemon.processes()[1]
    job = Images(client).start("snapshot", "s", session=session.id)
    wait_until(lambda: len(records(daemon.state_dir, "released")) == 2, "the snapshot to begin")
    if cause == "supervisor":
        os.kill(supervisor, signal.SIGKILL)
    elif cause == "shutdown":
        daemon.signal(signal.SIGTERM)
    else:
        client.send("session", client.action("signal", session=session.id, run=job.id, signal=signal.SIGKILL))
    made = "image" in job.result()
    if cause == "shutdown":
        daemon.wait_exit()
        session = session.on(daemon.start().connect())
    if cause != "signal":
        wait_until(lambda: state_of(session) == "stopped", "the session to stop")
        session.act("resume")
    assert session.run("cat f").check() == "kept\n"
    assert Images(session.client).names() == ["s"] * made
    assert events(daemon, session).count("command") == 3
    wait_stored(daemon, disks=1, sessions=1, **({"layers": 1, "records": 1} if made else {}))


def test_a_session_on_a_host_folder_has_no_snapshot(make_daemon, folder):
    client = make_daemon(grant={"read": [folder]}).connect()
    session = client.open(root=small_system(folder / "root"))
    assert "scope.root" in Images(client).refused("snapshot", session=session.id, name="s").message


def test_an_image_with_the_most_layers_opens_and_has_no_snapshot(either):
    _, client, images = either
    layers = [base_layer(), *(tar(file("top", str(number))) for number in range(399))]
    images.add("full", oci_archive(layers, compression="plain"))
    session = client.open(image="full")
    assert session.run("cat /top").check() == "398"
    assert images.refused("snapshot", session=session.id, name="s").reason == "TOO_LARGE"
    assert images.add("flat", images.export("full"))["layers"] == 1
