"""A private sallyportd that lives as long as one client."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from .errors import SetupError
from .locations import StrPath, daemon_program, folder_holds, unnamed_runtime_dir
from .request import listed
from .signing import public_pem

_START_TIMEOUT_S = 30
_PARENT_MAX_BYTES = 80  # leaves room in a socket's address

# Runs before the folder exists, so that the folder is never without it. It starts the daemon at the word "start",
# stops it when its stdin gives another line or ends, as it does however we die, and then removes the folder, in which
# an image may have left folders that are not writable.
_KEEPER = """
folder=$1; shift
read -r word; [ "$word" = start ] || exec rm -rf -- "$folder"
exec 3<&0 >>"$folder/log" 2>&1
"$@" 3<&- </dev/null & daemon=$!
{ read -r _ <&3; kill $daemon; } & watcher=$!
wait $daemon; kill $watcher 2>/dev/null
rm -rf -- "$folder" 2>/dev/null || { chmod -R u+rwx -- "$folder"; rm -rf -- "$folder"; }
"""


def _folder_names(granted: list[str]) -> Iterator[Path]:
    parents = [os.environ.get("XDG_RUNTIME_DIR"), os.environ.get("TMPDIR"), "/tmp", "/dev/shm", "/var/tmp", "/run"]
    for parent in (os.path.realpath(parent) for parent in parents if parent):
        if len(os.fsencode(parent)) <= _PARENT_MAX_BYTES and not any(folder_holds(each, parent) for each in granted):
            yield Path(parent, f"sallyport-{secrets.token_urlsafe(6)}")


def _ways_to_start(no_cgroup: bool) -> list[list[str]]:
    """On cgroup v2 the daemon must be alone in its cgroup. Failing that, it starts anyway and says what it lacks."""
    if no_cgroup or not os.path.exists("/sys/fs/cgroup/cgroup.controllers") or not os.path.isdir("/run/systemd/system"):
        return [[]]
    manager = "--system" if os.geteuid() == 0 else "--user"
    return [["systemd-run", manager, "--scope", "--quiet", "--collect", "-p", "Delegate=yes", "--"], []]


def _secret_values(names: Iterable[str]) -> dict[str, bytes]:
    for name in names:
        if not (name.isascii() and name.isidentifier()):
            raise ValueError("secrets: each key must be the name of a variable")
        if not os.environ.get(name):
            raise SetupError(f"secrets: the value of {name} is that of your own variable, which is empty or not set")
    return {name: os.fsencode(os.environ[name]) for name in names}


class PrivateDaemon:
    def __init__(self, program: StrPath | None, key: Ed25519PublicKey, grant: dict[str, Any], no_cgroup: bool) -> None:
        found = daemon_program() if program is None else shutil.which(os.fspath(program))
        if not found:
            raise SetupError(
                f"cannot find {program or 'sallyportd'}: install the wheel or the .deb, or give its path as program="
            )
        folders = {use: [os.path.realpath(path) for path in listed(grant.get(use, ()))] for use in ("read", "write")}
        lists = {
            name: listed(grant[name]) for name in ("hosts", "syscalls", "images_of", "hide", "protect") if name in grant
        }
        if not isinstance(bound := grant.get("secrets", {}), Mapping):
            raise TypeError('secrets: give each name with its hosts, as in {"TOKEN": "example.org:443"}')
        values = _secret_values(bound)
        if bound:
            grant = {**grant, "secrets": {name: listed(hosts) for name, hosts in bound.items()}}
            lists["hosts"] = [*lists.get("hosts", ()), *(host for hosts in bound.values() for host in listed(hosts))]
        grant_text = json.dumps({"write_root_owned": bool(folders["write"]), **grant, **folders, **lists})
        # A grant only narrows the daemon's own cap, so that has to rise with it.
        settings = {name: grant[name] for name in ("max_running", "max_sessions") if name in grant}
        self._owner = os.getpid()

        for prefix in _ways_to_start(no_cgroup):
            command = [*prefix, os.path.abspath(found), *(["--no-cgroup"] if no_cgroup else [])]
            self._make_folder(folders["read"] + folders["write"], command, withheld=("NOTIFY_SOCKET", *values))
            keys = self.folder / "config/keys"
            for folder in (self.folder / "state", keys.parent, keys, keys.parent / "secrets"):
                folder.mkdir(0o700)
            for path, data in (
                (keys / "standalone.pub", public_pem(key)),
                (keys / "standalone.json", grant_text.encode()),
                (keys.parent / "sallyportd.json", json.dumps(settings).encode()),
                *((keys.parent / "secrets" / name, value) for name, value in values.items()),
            ):
                path.touch(0o600)
                path.write_bytes(data)
            failure = self._start()
            for name in values:  # the daemon has read them
                (keys.parent / "secrets" / name).unlink(missing_ok=True)
            if failure is None:
                return
        raise SetupError(f"the private daemon did not start: {failure}")

    async def stop(self) -> None:
        if self._owner == os.getpid():
            self._ask_to_stop()
            while self._keeper.poll() is None:
                await asyncio.sleep(0.005)

    def _make_folder(self, granted: list[str], command: list[str], withheld: tuple[str, ...]) -> None:
        """Starts the keeper too, which will give `command` the places in the folder."""
        environment = {name: value for name, value in os.environ.items() if name not in withheld}
        if runtime := unnamed_runtime_dir():  # where systemd-run finds the user's manager
            environment["XDG_RUNTIME_DIR"] = str(runtime)
        for folder in _folder_names(granted):
            self.folder, self.socket = folder, folder / "socket"
            places = [f"--socket={self.socket}", f"--config-dir={folder}/config", f"--state-dir={folder}/state"]
            self._keeper = subprocess.Popen(
                ["/bin/sh", "-c", _KEEPER, "sallyport-keeper", folder, *command, *places],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                cwd="/",
                env=environment,
                start_new_session=True,  # Ctrl-C is for the client, which then cancels its runs
            )
            with contextlib.suppress(OSError):
                folder.mkdir(0o700)
                return
            self._keeper.kill()  # whatever has that name is not ours to remove
            self._keeper.communicate()
        raise SetupError("no writable temporary folder lies outside the granted ones; grant narrower folders")

    def _start(self) -> str | None:
        """Returns the end of the log if it fails."""
        with open(self.folder / "log", "a+b") as log:
            if self._keeper.stdin:
                self._keeper.stdin.write(b"start\n")
            deadline = time.monotonic() + _START_TIMEOUT_S
            while self._keeper.poll() is None and time.monotonic() < deadline:
                with socket.socket(socket.AF_UNIX) as probe:
                    if probe.connect_ex(str(self.socket)) == 0:
                        return None
                time.sleep(0.002)
            self._ask_to_stop()
            log.seek(0)
            return " ".join(log.read()[-600:].decode(errors="replace").split()) or "it never opened its socket"

    def _ask_to_stop(self) -> None:
        """With a line, since forked children may hold the pipe open."""
        pipe = self._keeper.stdin
        if pipe and not pipe.closed:
            with contextlib.suppress(BrokenPipeError), pipe:
                pipe.write(b"\n")
