"""A daemon in an enclosure, with a launcher that has faults. tests/sabotage/launcher/faults.h lists their kinds."""

import contextlib
import functools
import os
import secrets
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from . import archives
from .attempts import import_image
from .daemon import Daemon
from .enclosure import WORKSPACE, Enclosure
from .host import MIB
from .keys import run_id
from .processes import is_alive, proc_status
from .programs import LANDLOCK_CAP, TEST_PROGRAMS, Programs, cap_landlock, programs
from .tap import Tap
from .waiting import wait_until

PROXY_PORT = 3128
CEILINGS = {"processes": 8, "memory_bytes": 128 * MIB}
STDIN = b"the task's input"
IMAGE = "probe"  # a scope that names it has it imported first
LOOP_DEVICES = 64


@functools.cache
def table(kind):
    """The names of the launcher's own controls or stages, in order; none if the test programs were not built."""
    launcher = TEST_PROGRAMS / "sabotaged-launcher"
    if not launcher.exists():
        return ()
    lines = subprocess.run([launcher, "--table"], capture_output=True, text=True, check=True).stdout.splitlines()
    return tuple(line.split()[1] for line in lines if line.split()[0] == kind)


def not_applied(*controls):
    return [f"apply:{control}" for control in controls]


def unmeasured(but=None):
    return [f"measure:{control}" for control in table("control") if control != but]


def only_in(number, faults):
    """For one command of a session, counted from 1. The opening is 0."""
    return [f"{number}:{fault}" for fault in faults]


@functools.cache
def probe_image():
    """Two layers. The upper has the probe, and deletes the lower's /deleted."""
    probe = archives.file("usr/local/probe", (TEST_PROGRAMS / "probe").read_bytes(), mode=0o755)
    layers = [archives.tar(probe, archives.file("deleted")), archives.tar(probe, archives.whiteout("deleted"))]
    return archives.oci_archive(layers, compression="plain")


def start_job(client, action, name, **fields):
    """Returns the id of the call, and that of its run."""
    envelope = client.action(action, name=name, **fields)
    return client.send("image", envelope), run_id(envelope)


def _with_workspace(mode, scope):
    if isinstance(mode, dict):
        return scope | {"workspace": mode}
    return scope | ({"workspace": {"path": WORKSPACE, "mode": mode}} if mode else {})


class Rig:
    """trusting: the daemon has no check of its own. launcher: another one than the sabotaged.

    lie: what the daemon's core is to get wrong, as tests/sabotage/core/ reads it.
    """

    def __init__(self, faults=(), *, trusting=False, launcher=None, lie=None, settings=None, grant=None):
        # Daemons agree on ids through a file in /run, so one in an enclosure needs a range to itself.
        ids = {"first": 0x71000000 + 64 * secrets.randbelow(1 << 20), "count": 64}
        settings = {"warm_sandboxes": 0, "uid_range": ids} | (settings or {})
        self.built_ahead = settings["warm_sandboxes"] > 0
        self._jobs = 0
        with contextlib.ExitStack() as cleanup:
            self.daemon = Daemon(settings=settings, grant={"write": [WORKSPACE]} | (grant or {}), env={"LIE": lie})
            cleanup.callback(self.daemon.close)
            self.store = self.daemon.state_dir / "images"
            folder = self._install("trusting-daemon" if trusting else lie and "lying-core", launcher)
            self.set_faults(faults)
            self.tap = Tap(folder / "tap")
            cleanup.callback(self.tap.close)
            self.enclosure = Enclosure(TEST_PROGRAMS / "enclosure", self.daemon.folder, folder)
            cleanup.callback(self.enclosure.close)
            cleanup.callback(self._stop)
            self.daemon.programs = Programs.find(folder)
            self.daemon.prefix = self.enclosure.prefix
            self.client = self.daemon.start().connect()
            self.close = cleanup.pop_all().close

    def _install(self, stand_in, launcher):
        folder = self.daemon.folder / "programs"
        folder.mkdir()
        shutil.copy(TEST_PROGRAMS / stand_in if stand_in else programs().daemon, folder / "sallyportd")
        shutil.copy(launcher or TEST_PROGRAMS / "sabotaged-launcher", folder / "sallyport-launcher")
        if LANDLOCK_CAP and not launcher:
            cap_landlock(folder / "sallyport-launcher", LANDLOCK_CAP)
        shutil.copy(programs().proxy, folder)
        shutil.copy(programs().image, folder)
        shutil.copy(TEST_PROGRAMS / "probe", folder)
        (folder / "root-only").touch(0o400)
        return folder

    def set_faults(self, faults):
        """For the launchers that start from now on."""
        self._faults = faults
        (self.daemon.folder / "programs/faults").write_text("".join(f"{fault}\n" for fault in faults))

    def _stop(self):
        if self.daemon.process is not None:
            self.daemon.stop()

    def provide(self, image=None, disk_bytes=None, **_):
        """Gives the daemon what a scope needs, with no fault and no trace in the tap."""
        needs_disk = disk_bytes or "break:unplanned_disk" in self._faults
        if needs_disk and not (self.enclosure.root / "dev/loop-control").exists():
            self._add_loop_devices()
        if image == IMAGE and not any((self.store / "layers").iterdir()):
            faults = self._faults
            self.set_faults([])
            import_image(self.daemon, IMAGE, probe_image())
            wait_until(lambda: not self.daemon.processes(), "the import's sandbox to go")
            self.set_faults(faults)
            self.tap.forget()
            self._jobs = 1

    def _add_loop_devices(self):
        """The enclosure has no devtmpfs, in which the kernel would make a node for a new one."""
        control = Path("/dev/loop-control")
        if not control.exists() or not Path("/usr/sbin/mke2fs").exists():
            pytest.skip("needs loop devices and mke2fs")
        os.mknod(self.enclosure.root / "dev/loop-control", stat.S_IFCHR | 0o600, control.stat().st_rdev)
        minors = int(Path("/sys/module/loop/parameters/max_part").read_text()) + 1
        for number in range(LOOP_DEVICES):
            os.mknod(self.enclosure.root / f"dev/loop{number}", stat.S_IFBLK | 0o600, os.makedev(7, number * minors))

    def start(self, action="create", argument="created", *, workspace="rw", limits=None, stdin=STDIN, **scope):
        """Submits the probe of tests/sabotage/probe.c. `workspace` is a mode, a scope's field, or None."""
        self.provide(**scope)
        command = ["/usr/local/probe", action, str(argument)]
        scope = scope if "session" in scope else _with_workspace(workspace, scope)
        return self.client.start(command, stdin=stdin, limits=CEILINGS | (limits or {}), **scope)

    def open(self, *, workspace="rw", limits=None, **fields):
        """A session, whose id `start` takes as `session`."""
        self.provide(**fields)
        return self.client.open(limits=CEILINGS | (limits or {}), **_with_workspace(workspace, fields))

    def build_ahead(self, faults, **scope):
        """Leaves a sandbox with these faults waiting, unless they keep it from getting that far.

        The pool builds only for a scope that has run, so an intact run comes first. The faults change while it stalls.
        """
        self.provide(**scope)
        self.set_faults(["stall:before_ready"])
        first = self.start("variable", "HOME", **(scope | {"limits": None, "stdin": b""}))
        supervisor = self.process_named("stalled")
        self.set_faults(faults)
        os.kill(supervisor, signal.SIGUSR1)
        first.result().check()
        (self.enclosure.workspace / "started").unlink(missing_ok=True)
        self.tap.forget()
        wait_until(lambda: self.tap.launchers() == self._jobs + 2, "the pool to start a launcher")
        wait_until(
            lambda: self.daemon.status()["pool"]["waiting"] or self.is_cleared(), "that launcher to park or fail"
        )

    def is_cleared(self):
        """A sandbox with no network of its own holds the proxy's port in the daemon's, until the monitor lets go."""
        if any(map(is_alive, self.daemon.processes())):
            return False
        with open(f"/proc/{self.daemon.pid}/net/tcp") as sockets:
            return f":{PROXY_PORT:04X} " not in sockets.read()

    def answer(self, run):
        """What the probe printed, or the outcome if it was killed."""
        result = run.result()
        assert result["built_ahead"] == self.built_ahead
        return result.check().strip() if result["outcome"] == "exited" else result["outcome"]

    def process_named(self, name):
        def find():
            return next((pid for pid in self.daemon.processes() if proc_status(pid).get("Name") == name), None)

        return wait_until(find, f"a process named {name}")

    def kill_daemon(self):
        """Returns the processes that it had, without waiting for them."""
        family = self.daemon.processes()
        self.daemon.signal(signal.SIGKILL)
        self.daemon.process.wait()
        self.daemon.process = None
        return family

    def released(self):
        """Stops the daemon, and returns all that it ever wrote to the task and stdin pipes."""
        self._stop()
        return self.tap.close()

    def assert_nothing_ran(self):
        assert self.released() == {"task": b"", "stdin": b""}
        assert self.enclosure.touched() == set()

    def assert_refused(self, run, control):
        """Returns the refusal's message."""
        refusal = run.refusal()
        assert (refusal.reason, refusal.data.get("control")) == ("ENFORCEMENT_UNAVAILABLE", control), refusal.message
        self.assert_nothing_ran()
        return refusal.message
