"""Gives each test daemon a cgroup of its own, so that whatever is left in it afterwards is that daemon's leak."""

import contextlib
import os
import secrets
import shutil
import subprocess
from pathlib import Path

from .host import IS_ROOT

MOUNT = Path("/sys/fs/cgroup")
V1_CONTROLLERS = {"memory", "pids", "cpuacct", "cpu", "freezer"}
SYSTEMD_SCOPE = ["systemd-run", *([] if IS_ROOT else ["--user"]), "--scope", "--quiet", "--collect"]
# tests/guest/containers/engines.py starts the tests in this cgroup, so that the container's own can have children.
IN_CONTAINER = Path("/proc/self/cgroup").read_text() == "0::/sp-tests\n"


def _memberships(pid="self"):
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    return {controllers: path.lstrip("/") for _, controllers, path in (line.split(":", 2) for line in lines)}


def _own_v1_folders():
    return [MOUNT / names / path for names, path in _memberships().items() if V1_CONTROLLERS & set(names.split(","))]


def _find_version():
    if not (MOUNT / "cgroup.controllers").exists():
        folders = _own_v1_folders()
        return "v1" if folders and all(os.access(folder, os.W_OK) for folder in folders) else None
    if IN_CONTAINER:
        return "v2"
    if not shutil.which("systemd-run"):
        return None
    trial = subprocess.run([*SYSTEMD_SCOPE, "-p", "Delegate=yes", "true"], capture_output=True, check=False)
    return "v2" if trial.returncode == 0 else None


# The kind of cgroup that we can hand to a daemon, or None.
CGROUP_VERSION = _find_version()


class Delegation:
    """No cgroup of its own: the daemon stays in ours."""

    def __init__(self):
        self.folders = []

    def prefix(self):
        """A command prefix that enters the cgroup."""
        return []

    def attach(self, pid):
        """Called once the daemon runs."""

    def children(self):
        """The cgroups that were made inside this one."""
        return [Path(path) for top in self.folders for path, _, _ in os.walk(top) if Path(path) != top]

    def processes(self):
        pids = set()
        for folder in self.folders + self.children():
            with contextlib.suppress(OSError):
                pids.update(map(int, (folder / "cgroup.procs").read_text().split()))
        return pids

    def thaw(self):
        """On v1, what a failed test has left frozen cannot be killed."""
        for folder in self.children():
            with contextlib.suppress(OSError), (folder / "freezer.state").open("r+") as state:
                state.write("THAWED")

    def move_beside(self, pid, other):
        """Moves a process into the cgroups, of those in here, that `other` is in."""
        for folder in self.folders + self.children():
            with contextlib.suppress(FileNotFoundError):  # an earlier run's may just have gone
                if str(other) in (folder / "cgroup.procs").read_text().split():
                    (folder / "cgroup.procs").write_text(str(pid))

    def remove(self):
        """Called once no process is left."""


class V1Delegation(Delegation):
    """Folders beneath our own cgroup. They outlast a daemon, so a restarted one finds what the last one left."""

    def __init__(self, owner):
        name = f"sp-test-{secrets.token_hex(6)}"
        self.folders = [parent / name for parent in _own_v1_folders()]
        for folder in self.folders:
            folder.mkdir()
            if owner is not None:
                for path in (folder, folder / "cgroup.procs", folder / "tasks"):
                    os.chown(path, owner, owner)

    def prefix(self):
        script = 'while [ "$1" != -- ]; do echo 0 > "$1/tasks" || exit; shift; done; shift; exec "$@"'
        return ["sh", "-c", script, "sh", *self.folders, "--"]

    def remove(self):
        for folder in self.children()[::-1] + self.folders:
            folder.rmdir()


class ScopeDelegation(Delegation):
    """A new systemd scope at each start. systemd removes it when its last process ends."""

    def __init__(self, owner):
        super().__init__()
        self.owner = owner
        self.unit = None

    def prefix(self):
        self.unit = f"sp-test-{secrets.token_hex(6)}.scope"
        prefix = [*SYSTEMD_SCOPE, f"--unit={self.unit}", "-p", "Delegate=yes", "-p", "TasksMax=infinity", "--"]
        if self.owner is None:
            return prefix
        # No dollar sign here may be one that systemd-run would expand as a variable.
        files = ". cgroup.procs cgroup.threads cgroup.subtree_control"
        enter = f'cd "{MOUNT}`sed -n s/^0:://p /proc/self/cgroup`"'
        return [*prefix, "sh", "-c", f'({enter} && chown {self.owner}:{self.owner} {files}) && exec "$@"', "sh"]

    def attach(self, pid):
        path = MOUNT / _memberships(pid)[""]
        self.folders += [folder for folder in (path, *path.parents) if folder.name == self.unit]


class ContainerDelegation(Delegation):
    """A new folder in the container's cgroup at each start, since a killed daemon leaves one that none can enter."""

    def __init__(self, owner):
        super().__init__()
        self.owner = owner

    def prefix(self):
        folder = MOUNT / f"sp-test-{secrets.token_hex(6)}"
        folder.mkdir()
        self.folders.append(folder)
        if self.owner is not None:
            for name in (".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"):
                os.chown(folder / name, self.owner, self.owner)
        return ["sh", "-c", 'echo 0 > "$0/cgroup.procs" && exec "$@"', folder]

    remove = V1Delegation.remove


def delegate(owner=None):
    """A cgroup for one daemon, which runs as `owner` if that is given."""
    if CGROUP_VERSION is None:
        return Delegation()
    if IN_CONTAINER:
        return ContainerDelegation(owner)
    return V1Delegation(owner) if CGROUP_VERSION == "v1" else ScopeDelegation(owner)
