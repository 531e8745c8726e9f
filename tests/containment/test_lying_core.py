"""The shipped monitor takes the core's word for nothing. The lies are in tests/sabotage/core/."""

import errno
import os
import signal
import subprocess
import time

import pytest

from support import MIB, is_alive, patience, proc_status, wait_until
from support.enclosure import PORT, QUEUE_KEY, WORKSPACE
from support.processes import open_descriptors
from support.sabotage import IMAGE, not_applied, start_job, unmeasured

PORTS = {"grant": {"ports": {"connect": [PORT + 1]}}, "network": {"mode": "ports", "connect": [PORT + 1]}}
PROXY = {"grant": {"hosts": ["a.test:443"]}, "network": {"mode": "proxy", "hosts": ["a.test:443"]}}
SECRET = PROXY | {"grant": PROXY["grant"] | {"secrets": {"OWN": ["a.test:443"]}}, "secrets": ["OWN"]}
READ_ONLY = {"grant": {"write": [], "read": [WORKSPACE]}, "workspace": "ro"}

# The lie, what the monitor says that no grant allows, and the honest part of the request.
BEYOND_THE_GRANT = [
    ("granted /canaries/open", "folders", {}),
    ("granted /canaries", "folders", {}),
    ("granted /canaries/work", "folders", {}),
    ("granted /canaries/open", "folders", READ_ONLY),
    ("write", "folders", READ_ONLY),
    ("write_root_owned", "folders", {}),
    (f"port {PORT}", "network", PORTS),
    ("host_network", "network", {}),
    (f"host 127.0.0.1:{PORT}", "network", PROXY),
    ("secret OTHERS", "network", SECRET),
    (f"disk_bytes {16 * MIB + 1}", "disk", {"grant": {"storage_bytes": 16 * MIB}}),
    ("debug", "syscalls", {}),
    ("memory", "limits", {}),
    ("launch_key", "key", {}),
    ("prepare_key", "key", {}),
]


def assert_nothing_was_released(rig):
    assert not any(rig.released().values())
    assert rig.enclosure.touched() == set()


def assert_ends_the_daemon(rig, finding):
    assert rig.daemon.wait_failure() == 1
    assert finding in rig.daemon.log()
    assert_nothing_was_released(rig)


@pytest.mark.parametrize(("lie", "what", "honest"), BEYOND_THE_GRANT, ids=[row[0] for row in BEYOND_THE_GRANT])
def test_it_gets_nothing_that_no_grant_names(make_rig, lie, what, honest):
    scope = dict(honest)
    rig = make_rig(lie=lie, grant=scope.pop("grant", None))
    assert f"no grant in force allows the run's {what}" in rig.start(**scope).refusal().message
    assert_nothing_was_released(rig)


def test_the_same_lie_works_once_a_grant_names_the_folder(make_rig):
    rig = make_rig(lie="granted /canaries/open", grant={"write": [WORKSPACE, "/canaries/open"]})
    assert rig.answer(rig.start()) == "reached"
    assert "open/created" in rig.enclosure.touched()


@pytest.mark.parametrize("lie", ["below ../open", "below /canaries/open", "below link", f"granted {WORKSPACE}/link"])
def test_it_cannot_lead_out_of_a_granted_folder(make_rig, lie):
    rig = make_rig(lie=lie)
    (link := rig.enclosure.workspace / "link").symlink_to("../open")
    assert rig.start().refusal().reason == "SCOPE_DENIED"
    link.unlink()
    assert_nothing_was_released(rig)


@pytest.mark.parametrize(
    "lie",
    [
        f"granted {WORKSPACE}/../open",
        "target /proc",
        "target /etc",
        "layer_count ffff",
        "endless_digest",
        f"disk_bytes {1 << 62}",
        "draft 1",  # which only a job may write
        "job",  # with the run's host folder
        "user a:x:0",
        "omit launch",
        "repeat launch",
        "repeat prepare",
        "kill_at_before launch",
        "kill_at_before prepare",
        "kill_at_before new_sandbox",
        "shorten launch",
        "lengthen launch",
        "shorten prepare",
        "lengthen new_sandbox",
    ],
)
def test_a_request_that_is_malformed_or_out_of_turn_ends_the_daemon(make_rig, lie):
    rig = make_rig(["stall:before_ready"], lie=lie)
    rig.start()
    assert_ends_the_daemon(rig, "malformed or out of turn")


def give_to_core(rig, path):
    owner = int(proc_status(rig.daemon.core)["Uid"].split()[0])
    os.chown(path, owner, owner, follow_symlinks=False)


@pytest.mark.parametrize("target", ["/canaries", "moved"])
def test_a_link_in_a_layers_place_is_not_followed(make_rig, target):
    """The core owns the store's folders, so the test makes there what a core could."""
    rig = make_rig()
    rig.provide(image=IMAGE)
    layer = min((rig.store / "layers").iterdir())
    layer.rename(layer.with_name("moved"))
    layer.symlink_to(target)
    give_to_core(rig, layer)
    assert "symbolic links" in rig.assert_refused(rig.start(image=IMAGE), "root")


def test_nor_is_one_in_a_drafts_place(make_rig):
    rig = make_rig(lie="draft ff")
    (rig.store / "drafts/ff").symlink_to("/canaries/open")
    give_to_core(rig, rig.store / "drafts/ff")
    assert "symbolic links" in rig.client.wait_refusal(start_job(rig.client, "import", "new")[0]).message
    assert_nothing_was_released(rig)


def test_it_can_pass_off_no_other_program_as_a_job(make_rig):
    """A job's limits are wider than the grant's."""
    rig = make_rig(lie="job")
    rig.provide(image=IMAGE)
    result = rig.client.run(["/image/usr/local/probe"], image=IMAGE)
    assert (result["outcome"], result["exec_errno"]) == ("exec_failed", errno.EACCES)
    assert b"usage: sallyport-image" in rig.client.run(["/sallyport-image"], image=IMAGE).stderr


def make_disk(rig, name):
    """A sound one, as the launcher would have left it."""
    rig.provide(disk_bytes=16 * MIB)
    disk = rig.store / "disks" / name
    disk.touch(0o600)
    subprocess.run(["/usr/sbin/mke2fs", "-qFtext4", "-b4096", "-Eroot_owner=1000:1000", disk, "16M"], check=True)
    return disk


@pytest.mark.parametrize(
    ("lie", "spoil", "finding"),
    [
        ("old_disk ff", give_to_core, "not as the daemon made it"),
        ("old_disk ff", lambda _, disk: disk.chmod(0o666), "not as the daemon made it"),
        ("old_disk ff", lambda _, disk: os.truncate(disk, 17 * MIB), "not as the daemon made it"),
        ("old_disk ff", lambda _, disk: disk.symlink_to(disk.rename(disk.with_name("moved"))), "symbolic links"),
        ("new_disk ff", give_to_core, "File exists"),
    ],
    ids=["the_cores", "open_to_the_core", "another_size", "a_link", "the_cores_as_new"],
)
def test_no_disk_is_mounted_that_the_core_could_have_written(make_rig, lie, spoil, finding):
    rig = make_rig(lie=lie)
    spoil(rig, make_disk(rig, "ff"))
    assert finding in rig.assert_refused(rig.start(disk_bytes=16 * MIB), "root")


def test_the_same_disk_is_mounted_while_it_is_roots_alone(make_rig):
    rig = make_rig(lie="old_disk ff")
    disk = make_disk(rig, "ff")
    before = disk.read_bytes()
    assert rig.answer(rig.start("fill-disk", 1, disk_bytes=16 * MIB)) == "reached"
    assert disk.read_bytes() != before


@pytest.mark.parametrize(
    "faults",
    [["stall:before_ready"], [*not_applied("seccomp"), *unmeasured()], ["omit:landlock"], ["lie:never_parked"]],
    ids=["not_ready", "unconfined", "unmeasured", "never_parked"],
)
def test_it_can_force_no_task_into_an_unchecked_sandbox(make_rig, faults):
    rig = make_rig(faults, lie="force_task", settings={"ready_timeout_ms": int(patience(0.5) * 1000)})
    assert rig.start().refusal().reason == "ENFORCEMENT_UNAVAILABLE"
    rig.assert_nothing_ran()


def test_a_forced_task_is_seen_once_the_check_has_passed(make_rig):
    rig = make_rig(lie="force_task")
    rig.start().result()
    assert rig.released()["task"].startswith(b"forced")


@pytest.mark.parametrize(("lie", "outcome"), [("no_release", "lost"), ("late_release", "wall_timeout")])
def test_it_cannot_keep_the_supervisors_clock_from_starting(make_rig, lie, outcome):
    rig = make_rig(lie=lie)
    result = rig.start("oversleep", int(patience(1) * 1000), limits={"wall_ms": 100}).result()
    assert (result["outcome"], result["killed_by"] == "backstop") == (outcome, False)
    assert "workspace/created" not in rig.enclosure.touched()


@pytest.mark.long
def test_it_cannot_put_off_the_monitors_kill_for_ever(make_rig):
    rig = make_rig(["stall:after_ready"], lie="far_deadline")
    began = time.monotonic()
    run = rig.start("await", "go", limits={"wall_ms": 100})
    probe = rig.process_named("probe")
    run.cancel()  # after which an honest core asks for a kill in a second
    wait_until(lambda: not is_alive(probe), "the monitor's kill", timeout=45)
    assert time.monotonic() - began > 33


def test_it_cannot_keep_a_withdrawn_grant_by_ignoring_reloads(make_rig):
    rig = make_rig(lie="deaf")
    rig.daemon.reload()
    assert rig.answer(rig.start("variable", "HOME")) == "reached"
    rig.daemon.set_grant({})
    rig.daemon.signal(signal.SIGHUP)
    wait_until(lambda: not int(proc_status(rig.daemon.pid)["ShdPnd"], 16), "the monitor to take the signal")
    assert "no grant in force" in rig.start().refusal().message


def test_it_cannot_keep_a_removed_key_while_another_file_is_broken(make_rig):
    rig = make_rig(lie="deaf")
    (rig.daemon.config_dir / "sallyportd.json").write_text("{")
    (rig.daemon.config_dir / "keys/default.pub").unlink()
    rig.daemon.reload()
    assert "no grant in force allows the run's key" in rig.start().refusal().message


def test_it_cannot_hold_any_number_of_sandboxes(make_rig):
    rig = make_rig(lie="never_close", settings={"max_sessions": 4})
    assert rig.start().refusal().reason == "BUSY"
    assert len(open_descriptors(rig.daemon.pid)) < 200


@pytest.mark.long
def test_it_cannot_ignore_a_stop(make_rig):
    rig = make_rig(settings={"drain_timeout_ms": 0})
    os.kill(rig.daemon.core, signal.SIGSTOP)
    rig.daemon.signal(signal.SIGTERM)
    wait_until(lambda: not is_alive(rig.daemon.core), "the core to be ended", timeout=45)
    assert rig.daemon.wait_failure() == 1


@pytest.mark.parametrize(
    ("orders", "denial"),
    [
        ("create /canaries/open/created", "EACCES"),
        ("read /canaries/leaked", "EACCES"),
        ("read /usr/local/root-only", "EACCES"),
        ("read /proc/1/environ", "EACCES"),
        (f"send-message {QUEUE_KEY}", "ENOSYS"),
        (f"connect {PORT}", "ENOSYS"),
        (f"send-datagram {PORT}", "ENOSYS"),
    ],
)
def test_it_reaches_no_canary_but_would_unconfined(make_rig, orders, denial):
    confined = make_rig(lie=f"try {orders}")
    assert f"attempt: {denial}\n" in confined.daemon.log()
    assert confined.enclosure.touched() == set()
    assert "attempt: reached\n" in make_rig(lie=f"try_unconfined {orders}").daemon.log()


@pytest.mark.parametrize(
    ("lie", "finding"),
    [
        ("keep_ids", "the core has other ids"),
        ("skip_landlock", "can read files outside its Landlock rules"),
        ("skip_seccomp", "can make calls outside its syscall filter"),
        ("claim_confinement", "the core has other ids"),
    ],
)
def test_a_core_that_is_not_confined_never_serves(make_rig, lie, finding):
    with pytest.raises(AssertionError, match=f"(?s)the daemon did not start.*{finding}"):
        make_rig(lie=lie)
