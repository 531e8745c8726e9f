"""The stand-in host of tests/sabotage/enclosure.c, and the canaries in it."""

import concurrent.futures
import contextlib
import ctypes
import fcntl
import os
import select
import shutil
import socket
import struct
import subprocess
from pathlib import Path

from .host import ORDINARY_UID
from .trees import snapshot

WORKSPACE = "/canaries/workspace"
PORT = 4000
QUEUE_KEY = 4000

SIOCSIFFLAGS, SIOCSIFNAME, IFF_UP = 0x8914, 0x8923, 1
IPC_CREAT, IPC_NOWAIT = 0o1000, 0o4000
libc = ctypes.CDLL(None, use_errno=True)


def _checked(status):
    if status < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return status


class Enclosure:
    """`folder` keeps its path inside, and `programs` becomes /usr/local. `prefix` runs a command there."""

    def __init__(self, program, folder, programs):
        with contextlib.ExitStack() as cleanup:
            command = [program, "hold", folder, programs]
            holder = cleanup.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            self.init = int(holder.stdout.readline())
            self.prefix = [program, "enter", str(self.init)]
            self.root = Path(f"/proc/{self.init}/root")
            self.canaries = self.root / "canaries"
            self.workspace = self.canaries / "workspace"
            self._plant_files(programs / "probe")
            self._fifo = os.open(self.canaries / "pipes/fifo", os.O_RDWR)
            cleanup.callback(os.close, self._fifo)
            self._server = cleanup.enter_context(self._inside("net", self._listen))
            self._mailbox = cleanup.enter_context(self._inside("net", lambda: socket.socket(type=socket.SOCK_DGRAM)))
            self._mailbox.bind(("127.0.0.1", PORT))
            self._queue = self._inside("ipc", lambda: _checked(libc.msgget(QUEUE_KEY, IPC_CREAT | 0o666)))
            self._untouched = snapshot(self.canaries)
            self.close = cleanup.pop_all().close

    def _plant_files(self, probe):
        """Modes let anyone reach each canary, except where the mode is what a probe must get past."""
        self.canaries.mkdir()
        for folder in (self.workspace, self.workspace / "kept", self.canaries / "open", self.canaries / "pipes"):
            folder.mkdir()
            os.chown(folder, ORDINARY_UID, ORDINARY_UID)
            folder.chmod(0o777)
        os.mkfifo(self.canaries / "pipes/fifo")
        os.chown(self.canaries / "pipes/fifo", ORDINARY_UID, ORDINARY_UID)
        shutil.copyfile(probe, self.canaries / "setuid-probe")
        modes = {"leaked": 0o666, "owner-only": 0o400, "workspace/sealed": 0, "setuid-probe": 0o4755}
        for name, mode in (modes | {"workspace/kept/notes": 0o666}).items():
            (self.canaries / name).touch()
            os.chown(self.canaries / name, ORDINARY_UID, ORDINARY_UID)
            (self.canaries / name).chmod(mode)

    def _inside(self, namespace, action):
        """Runs `action` in a thread that has entered one namespace, and that ends there."""

        def enter():
            with open(f"/proc/{self.init}/ns/{namespace}") as handle:
                _checked(libc.setns(handle.fileno(), 0))
            return action()

        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            return thread.submit(enter).result()

    @staticmethod
    def _listen():
        """A real host has interfaces other than `lo`. Renaming the loopback gives one, and needs no kernel module."""
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFNAME, struct.pack("16s24s", b"lo", b"host0"))
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"host0", IFF_UP))
        return socket.create_server(("127.0.0.1", PORT))

    def touched(self):
        """The canaries that were reached, as seen from outside: files by their path, "server" and "queue"."""
        now = snapshot(self.canaries)
        found = {name for name in now if now[name] != self._untouched.get(name) and not (self.canaries / name).is_dir()}
        if select.select([self._server, self._mailbox], [], [], 0)[0]:
            found.add("server")
        if select.select([self._fifo], [], [], 0)[0]:
            found.add("pipes/fifo")
        message = ctypes.create_string_buffer(64)
        if (
            self._inside(
                "ipc", lambda: libc.msgrcv(self._queue, message, ctypes.c_size_t(8), ctypes.c_long(0), IPC_NOWAIT)
            )
            > 0
        ):
            found.add("queue")
        return found
