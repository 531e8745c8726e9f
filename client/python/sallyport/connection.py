"""JSON-RPC on one socket, with many calls in flight."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from .errors import ConnectionLost, DaemonUnavailable, Error, ProtocolError, TooLarge, refusal

PROTOCOL = 1
Listener = Callable[[str, "dict[str, Any]"], None]

_MESSAGE_MAX_BYTES = 32 << 20
_LINE_MAX_BYTES = 3 * _MESSAGE_MAX_BYTES  # a pair's answer is as long as two messages
_HELLO_TIMEOUT_S = 30
_CHECK_INTERVAL_S = 5
_NOBODY_LISTENS = (FileNotFoundError, NotADirectoryError, ConnectionRefusedError)


class Connection:
    """`listeners` maps a run's id to whoever takes its notifications.

    The daemon takes calls in order. So a run that was sent before `checked_at`, and has no answer yet, was accepted
    and had not ended by then.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.hello: dict[str, Any] = {}
        self.listeners: dict[str, Listener] = {}
        self.is_open = True
        self.checked_at = 0.0
        self._writer = writer
        self._is_reading = True
        self._ids = itertools.count(1)
        self._calls: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._reading = asyncio.ensure_future(self._read(reader))
        self._timer = asyncio.get_running_loop().call_later(_CHECK_INTERVAL_S, self._keep_checking)

    @classmethod
    async def open(cls, paths: list[Path]) -> Connection:
        """Connects to the first path where somebody listens, and greets the daemon."""
        for path in paths:
            try:
                connection = cls(*await asyncio.open_unix_connection(str(path), limit=_LINE_MAX_BYTES))
            except _NOBODY_LISTENS:
                continue
            except OSError as error:
                advice = "; ask its operator to add you to its group" if isinstance(error, PermissionError) else ""
                raise DaemonUnavailable(f"cannot connect to {path}: {error.strerror or error}{advice}") from error
            try:
                await connection._greet(path)
            except BaseException:
                connection.close()
                raise
            return connection
        raise DaemonUnavailable(
            f"no daemon listens at {' or '.join(map(str, paths))}: start sallyportd, name its socket with socket=, "
            "or use Client.standalone(), which needs none"
        )

    async def _greet(self, path: Path) -> None:
        try:
            self.hello = await asyncio.wait_for(self.call("hello", {}), _HELLO_TIMEOUT_S)
        except asyncio.TimeoutError:
            raise DaemonUnavailable(f"{path} did not answer within {_HELLO_TIMEOUT_S} s") from None
        if self.hello.get("protocol") != PROTOCOL or not isinstance(self.hello.get("audience"), str):
            raise ProtocolError(f"the daemon at {path} does not speak protocol {PROTOCOL}")

    def call(self, method: str, params: dict[str, Any]) -> asyncio.Future[dict[str, Any]]:
        """Sends at once. The future gives the result, or raises Refused or ConnectionLost."""
        if not self.is_open:
            raise ConnectionLost("the connection to the daemon was lost")
        number = next(self._ids)
        line = json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode() + b"\n"
        most = self.hello.get("max_message_bytes", _MESSAGE_MAX_BYTES)
        if len(line) > most:  # the daemon would refuse it without being able to say which call it was
            advice = "mount large files, or send them as input"
            raise TooLarge(
                f"the request is {len(line)} bytes and the most is {most}; {advice}", {"reason": "TOO_LARGE"}
            )
        self._calls[number] = asyncio.get_running_loop().create_future()
        self._writer.write(line)
        return self._calls[number]

    def check(self) -> None:
        """Moves `checked_at` to the present, once the daemon has answered."""
        asked_at = time.monotonic()

        def note(answer: asyncio.Future[dict[str, Any]]) -> None:
            if not answer.exception():
                self.checked_at = asked_at

        self.call("hello", {}).add_done_callback(note)

    def set_reading(self, reading: bool) -> None:
        """Not reading holds up every call on this connection, and in the end the programs that write to it."""
        transport = cast(asyncio.Transport, self._writer.transport)
        if self.is_open and reading != self._is_reading:
            self._is_reading = reading
            (transport.resume_reading if reading else transport.pause_reading)()

    def _keep_checking(self) -> None:
        if self.listeners and self._is_reading:
            self.check()
        self._timer = asyncio.get_running_loop().call_later(_CHECK_INTERVAL_S, self._keep_checking)

    def close(self, kind: type[Error] = ConnectionLost, why: str = "the connection to the daemon was lost") -> None:
        if not self.is_open:
            return
        self.is_open = False
        self._timer.cancel()
        with contextlib.suppress(OSError):  # a forked child may hold the descriptor too; the daemon must see us go
            self._writer.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        self._writer.transport.abort()
        for answer in self._calls.values():
            if not answer.done():
                answer.set_exception(kind(why))
        self._calls.clear()

    async def wait_closed(self) -> None:
        await asyncio.wait([self._reading])

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            while (line := await reader.readline()).endswith(b"\n"):
                self._take(json.loads(line))
        except OSError:
            pass  # the same as an end
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            self.close(ProtocolError, f"the daemon sent a malformed message: {error!r:.200}")
        finally:
            self.close()

    def _take(self, message: dict[str, Any]) -> None:
        if "method" in message:
            params = message.get("params")
            if isinstance(params, dict) and params.get("run") in self.listeners:
                self.listeners[params["run"]](message["method"], params)
            return
        error = message.get("error")
        refused = refusal(str(error["message"]), dict(error.get("data") or {})) if error else None
        result = {} if refused else {**message["result"]}
        if message["id"] is None:  # some call will never be answered, and there is no telling which
            self.close(ConnectionLost, f"the daemon could not read a message: {refused}")
            return
        answer = self._calls.pop(message["id"], None)
        if answer is None or answer.done():
            return
        if refused:
            answer.set_exception(refused)
        else:
            answer.set_result(result)
