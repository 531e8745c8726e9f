"""Looking at processes through /proc."""

import os
import signal
import subprocess
from pathlib import Path

from .host import IS_ROOT, as_user
from .waiting import wait_until


def proc_status(pid):
    """/proc/PID/status as a dict of strings; empty if the process is gone."""
    try:
        text = Path(f"/proc/{pid}/status").read_text(errors="replace")
    except OSError:
        return {}
    return {name: value.strip() for name, _, value in (line.partition(":") for line in text.splitlines())}


def is_alive(pid):
    """A zombie counts as dead: reaping an orphan is up to the machine's init."""
    return proc_status(pid).get("State", "X")[0] not in "ZX"


def stop_process(pid):
    """Returns once it has stopped."""
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: proc_status(pid)["State"][0] == "T", f"process {pid} to stop")


def _parents():
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                parents[int(name)] = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
    return parents


def descendants(pid):
    """Every process below `pid`, zombies too, parents before their children."""
    parents = _parents()
    found = [pid]
    for ancestor in found:
        found.extend(child for child, parent in parents.items() if parent == ancestor)
    return found[1:]


def open_descriptors(pid):
    """What each descriptor of a process points to."""
    targets = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        try:
            targets[int(link.name)] = os.readlink(link)
        except FileNotFoundError:
            continue
    return targets


def set_soft_limit(pid, resource, value):
    """As the process's own user, since root may lack CAP_SYS_RESOURCE. Returns the limit that it had."""
    owner = as_user(int(proc_status(pid)["Uid"].split()[0]) if IS_ROOT else None)
    command = [*owner, "prlimit", f"--pid={pid}"]
    before = subprocess.check_output([*command, f"--{resource}", "--output=SOFT", "--noheadings"], text=True).strip()
    subprocess.run([*command, f"--{resource}={value}:"], check=True)
    return before
