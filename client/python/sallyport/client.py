"""The blocking client: the asyncio one, on a thread of its own."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from .archive import Readable, Writable
from .async_client import AsyncClient
from .async_session import open_session
from .image import Image, Storage
from .locations import StrPath
from .loop_thread import LoopThread
from .pair import Pair, Program
from .request import Opening, Request, arguments_of
from .result import Result
from .run import Run as Run
from .session import Session
from .signing import PublicKeySource
from .units import Duration


class Client:
    """Runs programs in sandboxes. Threads may share one, and a forked process gets a connection of its own.

    The arguments are those of AsyncClient.
    """

    def __init__(
        self,
        socket: StrPath | None = None,
        key: StrPath | Ed25519PrivateKey | None = None,
        *,
        receipt_key: PublicKeySource | None = None,
        no_cgroup: bool = False,
        retry_for: Duration = 30,
        lifetime: Duration = 60,
        max_in_flight: int = 256,
    ) -> None:
        self._wrap(
            AsyncClient(
                socket,
                key,
                receipt_key=receipt_key,
                no_cgroup=no_cgroup,
                retry_for=retry_for,
                lifetime=lifetime,
                max_in_flight=max_in_flight,
            )
        )

    @classmethod
    def standalone(cls, *, no_cgroup: bool = False, program: StrPath | None = None, **grant: Any) -> Client:
        """A client with a private daemon and a throwaway key, which last until it is closed or this process ends.

        The other keywords are the fields of that key's grant, such as read, write, hosts, limits and max_running.
        """
        client = cls.__new__(cls)
        client._wrap(AsyncClient.standalone(no_cgroup=no_cgroup, program=program, **grant))
        return client

    @arguments_of(Request)
    def run(self, request: Request) -> Result:
        """Runs a program to its end. Ctrl-C cancels the run."""
        return self._thread().wait(self._inner._caller.run(request))

    @arguments_of(Request)
    def start(self, request: Request) -> Run:
        """Submits a program whose output is to be read as it comes. With stdin=PIPE, it can be written to."""
        return Run(self._thread, self._thread().wait(self._inner._caller.start(request.stream())))

    def pair(self, first: Program, second: Program) -> Pair:
        """Runs two programs together, each one's stdout the other's stdin. Ctrl-C cancels both.

        Each is a Request, which takes the arguments of `run`, or a dict of those arguments, or only a command.
        """
        return self._thread().wait(self._inner.pair(first, second))

    @arguments_of(Opening)
    def session(self, opening: Opening) -> Session:
        """Opens a sandbox for many commands. It lasts until it is closed or its ttl passes, and outlives the client."""
        return Session(self._thread, self._thread().wait(open_session(self._inner._caller, opening)))

    def get_session(self, id_or_name: str) -> Session:
        """One of this key's open sessions, by its name, its id or the beginning of its id."""
        return Session(self._thread, self._thread().wait(self._inner.get_session(id_or_name)))

    def sessions(self) -> list[Session]:
        """This key's open sessions, oldest first."""
        return [Session(self._thread, inner) for inner in self._thread().wait(self._inner.sessions())]

    def import_image(self, source: StrPath | Readable, name: str) -> Image:
        """Stores a root file system's tar, an OCI layout or a `docker save` archive, from a path or a binary file."""
        return self._thread().wait(self._inner.import_image(source, name))

    def pull_image(self, reference: str, name: str | None = None) -> Image:
        """Fetches an image from a registry with skopeo, and stores it, by default as the reference's last part."""
        return self._thread().wait(self._inner.pull_image(reference, name))

    def export_image(self, name: str | Image, target: StrPath | Writable) -> Image:
        """Writes an OCI archive to a path, which gets it whole or not at all, or to a binary file."""
        return self._thread().wait(self._inner.export_image(name, target))

    def images(self) -> list[Image]:
        """This key's images, and those that its grant shares with it."""
        return self._thread().wait(self._inner.images())

    def storage(self) -> Storage:
        """How much this key's images and disks take, and how much they may."""
        return self._thread().wait(self._inner.storage())

    def remove_image(self, name: str | Image) -> None:
        """Frees the name at once, and the files when no sandbox uses them."""
        self._thread().wait(self._inner.remove_image(name))

    def hello(self) -> dict[str, Any]:
        """The daemon's version, audience and receipt key."""
        return self._thread().wait(self._inner.hello())

    def status(self) -> dict[str, Any]:
        """The daemon's load and live runs. For operators."""
        return self._thread().wait(self._inner.status())

    def keys(self) -> list[dict[str, Any]]:
        """The keys in force, in order of id, each with `key`, `key_name`, `expired` and `grant`. For operators."""
        return self._thread().wait(self._inner.keys())

    def close(self) -> None:
        """Hangs up, which cancels every run in flight, and stops a private daemon."""
        self._thread().stop(self._inner.close())

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wrap(self, inner: AsyncClient) -> None:
        self.key_id = inner.key_id
        self._inner = inner
        self._locks: dict[int, threading.Lock] = {}
        self._threads: dict[int, LoopThread] = {}
        self._thread()

    def _thread(self) -> LoopThread:
        """One for each process, since a fork leaves the parent's thread behind, perhaps with its lock held."""
        pid = os.getpid()
        with self._locks.setdefault(pid, threading.Lock()):
            if pid not in self._threads:
                thread, inner = LoopThread(), self._inner
                self._threads[pid] = thread
                weakref.finalize(self, lambda: thread.stop(inner.close()))
            return self._threads[pid]
