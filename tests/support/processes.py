"""Looking at processes through /proc."""

import os
from pathlib import Path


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
