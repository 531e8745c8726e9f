"""The asyncio client, which the blocking one wraps."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from . import async_images, host_keys, locations, signing
from .archive import Readable, Writable
from .async_run import AsyncRun
from .async_session import AsyncSession, find_sessions, open_session
from .caller import Caller
from .image import Image, Storage
from .locations import StrPath
from .pair import Pair, Program, run_pair
from .request import Opening, Request, arguments_of
from .result import Result
from .signing import PublicKeySource
from .standalone import PrivateDaemon
from .units import Duration, count, duration_ms


class AsyncClient:
    """Runs programs in sandboxes, any number at once, over one connection that is opened on first use.

    socket, key: by default, where the command line looks for them.
    receipt_key: pins the daemon's key, and has every result verified before it is returned.
    no_cgroup: accept a daemon that has no cgroup.
    retry_for: how long to keep trying while the daemon is busy or the connection is down.
    lifetime: how long a signed request is valid.
    max_in_flight: runs beyond this many wait here, unsigned, rather than overflow the daemon's queue.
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
        if count("max_in_flight", max_in_flight) == 0:
            raise ValueError("max_in_flight: must be 1 or more")
        paths = locations.socket_candidates(socket)
        secrets: dict[Path, str] = {}
        if not isinstance(key, Ed25519PrivateKey):
            path = locations.key_path(key)
            secrets[path] = f"the signing key {path}"
            key = signing.load_private_key(path)
        self.key_id = signing.key_id(key.public_key())
        self._caller = Caller(
            paths=paths,
            key=key,
            key_id=self.key_id,
            secrets=secrets,
            pinned=None if receipt_key is None else host_keys.pem_of_all(receipt_key),
            no_cgroup=no_cgroup,
            retry_for=duration_ms("retry_for", retry_for) / 1000,
            lifetime=math.ceil(duration_ms("lifetime", lifetime) / 1000),
            max_in_flight=max_in_flight,
        )
        self._daemon: PrivateDaemon | None = None

    @classmethod
    def standalone(cls, *, no_cgroup: bool = False, program: StrPath | None = None, **grant: Any) -> AsyncClient:
        """A client with a private daemon and a throwaway key, which last until it is closed or this process ends.

        The other keywords are the fields of that key's grant, such as read, write, hosts, limits and max_running.
        """
        key = Ed25519PrivateKey.generate()
        daemon = PrivateDaemon(program, key.public_key(), grant, no_cgroup)
        client = cls(daemon.socket, key, no_cgroup=no_cgroup)
        client._daemon = daemon
        client._caller.is_standalone = True
        client._caller.max_in_flight = max(client._caller.max_in_flight, grant.get("max_running", 0))
        client._caller.secrets[daemon.folder] = f"the private daemon's keys, in {daemon.folder}"
        return client

    @arguments_of(Request)
    async def run(self, request: Request) -> Result:
        """Runs a program to its end. Cancelling the caller cancels the run."""
        return await self._caller.run(request)

    @arguments_of(Request)
    async def start(self, request: Request) -> AsyncRun:
        """Submits a program whose output is to be read as it comes. With stdin=PIPE, it can be written to."""
        return await self._caller.start(request.stream())

    async def pair(self, first: Program, second: Program) -> Pair:
        """Runs two programs together, each one's stdout the other's stdin. Cancelling the caller cancels both.

        Each is a Request, which takes the arguments of `run`, or a dict of those arguments, or only a command.
        """
        return await run_pair(self._caller, first, second)

    @arguments_of(Opening)
    async def session(self, opening: Opening) -> AsyncSession:
        """Opens a sandbox for many commands. It lasts until it is closed or its ttl passes, and outlives the client."""
        return await open_session(self._caller, opening)

    async def get_session(self, id_or_name: str) -> AsyncSession:
        """One of this key's open sessions, by its name, its id or the beginning of its id."""
        return (await find_sessions(self._caller, {"session": id_or_name}))[0]

    async def sessions(self) -> list[AsyncSession]:
        """This key's open sessions, oldest first."""
        return await find_sessions(self._caller, {})

    async def import_image(self, source: StrPath | Readable, name: str) -> Image:
        """Stores a root file system's tar, an OCI layout or a `docker save` archive, from a path or a binary file."""
        return await async_images.import_image(self._caller, source, name)

    async def pull_image(self, reference: str, name: str | None = None) -> Image:
        """Fetches an image from a registry with skopeo, and stores it, by default as the reference's last part."""
        return await async_images.pull_image(self._caller, reference, name)

    async def export_image(self, name: str | Image, target: StrPath | Writable) -> Image:
        """Writes an OCI archive to a path, which gets it whole or not at all, or to a binary file."""
        return await async_images.export_image(self._caller, name, target)

    async def images(self) -> list[Image]:
        """This key's images, and those that its grant shares with it."""
        return await async_images.list_images(self._caller)

    async def storage(self) -> Storage:
        """How much this key's images and disks take, and how much they may."""
        return await async_images.storage(self._caller)

    async def remove_image(self, name: str | Image) -> None:
        """Frees the name at once, and the files when no sandbox uses them."""
        await async_images.remove_image(self._caller, name)

    async def hello(self) -> dict[str, Any]:
        """The daemon's version, audience and receipt key."""
        return dict((await self._caller.link().connect_patiently()).hello)

    async def status(self) -> dict[str, Any]:
        """The daemon's load and live runs. For operators."""
        connection = await self._caller.link().connect_patiently()
        status = page = await connection.call("status", {})
        while (after := page.pop("next", None)) is not None:
            page = await connection.call("status", {"after": after})
            status["runs"] += page["runs"]
        return status

    async def keys(self) -> list[dict[str, Any]]:
        """The keys in force, in order of id, each with `key`, `key_name`, `expired` and `grant`. For operators."""
        connection = await self._caller.link().connect_patiently()
        page = await connection.call("keys", {})
        keys = list(page["keys"])
        while "next" in page:
            page = await connection.call("keys", {"after": page["next"]})
            keys += page["keys"]
        return keys

    async def close(self) -> None:
        """Hangs up, which cancels every run in flight, and stops a private daemon."""
        await self._caller.close()
        if self._daemon:
            await self._daemon.stop()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
