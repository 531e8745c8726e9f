"""A run in flight: its output, its input and its result."""

from __future__ import annotations

import asyncio
import codecs
import collections
import contextlib
import hashlib
import math
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple

from . import advice, errors
from .delivery import Delivery
from .files import File
from .request import Request, terminal_size
from .result import Observed, Result
from .signing import decode, encode
from .units import Duration, duration_ms

ENDLESS_UNREAD_BYTES = 32 << 20  # of output that has no limit
_STREAMS = ("stdout", "stderr")
_WRITE_MAX_BYTES = 512 << 10
_CANCEL_WAIT_S = 5
_PACED_UNREAD_BYTES = 2 << 20
_PIECE_COST_BYTES = 128  # what an unread piece takes beside its data


async def wait_at_most(timeout: Duration | None, future: asyncio.Future[Any]) -> None:
    """Unlike a plain await, giving up on this leaves the future alone."""
    await asyncio.wait([future], timeout=None if timeout is None else duration_ms("timeout", timeout) / 1000)
    if not future.done():
        raise TimeoutError(f"still waiting after the timeout of {timeout}")


def result_of(answer: Any, request: Request, observed: Observed, unread: Sequence[tuple[str, bytes]] = ()) -> Result:
    """`unread` is the output that was streamed and not handed over, in pieces that each name their stream."""
    try:
        fields = {name: value for name, value in answer.items() if name not in (*_STREAMS, "files", "receipt")}
        if not isinstance(fields["outcome"], str):
            raise TypeError("outcome")
        stdout, stderr = (
            b"".join(data for name, data in unread if name == stream) + decode(answer[stream]) for stream in _STREAMS
        )
        files = {
            name: File(decode(file["data"]), bool(file.get("executable")))
            for name, file in answer.get("files", {}).items()
        }
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise errors.ProtocolError(f"the daemon sent a malformed result: {error!r}") from error
    receipt = answer.get("receipt")
    return Result(request.args, fields, stdout, stderr, files, receipt, observed, request.encoding, request.errors)


class Output(NamedTuple):
    """A piece of "stdout" or "stderr": bytes, or text if the run asked for text."""

    stream: str
    data: Any


class AsyncRun:
    """Made by `start`. As a context manager, it cancels the run on the way out unless it has ended.

    A `paced` run has a connection of its own, and is held up while its output is not read.
    """

    def __init__(
        self, delivery: Delivery, request: Request, always_verify: bool, is_standalone: bool, paced: bool = False
    ) -> None:
        self._request = request
        self._delivery = delivery
        delivery.listener = self._on_notification

        self._paced = paced
        is_endless = "terminal" in request.task and "output_bytes" not in request.scope.get("limits", ())
        self._drop_above = ENDLESS_UNREAD_BYTES if is_endless else math.inf
        self._unread_cost = self._dropped_bytes = 0

        self._news = asyncio.Event()
        self._started = False
        self._unread: collections.deque[tuple[str, bytes]] = collections.deque()
        self._digests = {stream: hashlib.sha256() for stream in _STREAMS}
        self._handed_over: set[str] = set()
        decoder = codecs.getincrementaldecoder(request.encoding) if request.encoding else None
        self._decoders = {stream: decoder(request.errors) for stream in _STREAMS} if decoder else {}

        self._writing = asyncio.Lock()
        self._input_digest = hashlib.sha256(b"" if request.streams_input else request.input)
        self._input_taken = self._input_digest.hexdigest()
        self._input_open = request.live_stdin or request.streams_input

        self._always_verify = always_verify
        self._is_standalone = is_standalone
        self._result: Result | None = None
        self._answer = asyncio.ensure_future(self._deliver())
        self._answer.add_done_callback(lambda _: self._on_answer())

    @property
    def id(self) -> str:
        """It changes if the request has to be signed again, which can happen only before the start."""
        return self._delivery.id

    async def wait_started(self) -> None:
        """Waits until the program has been released into its sandbox. Raises the refusal if it never is."""
        while not self._started and not self._answer.done():
            await self._wait_for_news()
        if not self._started:
            self._answer.result()

    async def read(self, timeout: Duration | None = None) -> Output | None:
        """The next piece of output, or None once the run has ended. Raises the refusal if it never started."""
        while self._unread or not self._answer.done():
            if not self._unread:
                await self._wait_for_news(timeout)
                continue
            stream, data = self._take_oldest()
            piece = self._decoders[stream].decode(data) if self._decoders else data
            if piece:
                return Output(stream, piece)
        self._answer.result()
        for stream, decoder in self._decoders.items():
            if rest := decoder.decode(b"", True):
                return Output(stream, rest)
        return None

    async def __aiter__(self) -> AsyncIterator[Output]:
        while output := await self.read():
            yield output

    async def write(self, data: bytes | str) -> None:
        """Returns once the program's stdin has taken it all. Raises StdinClosed if it takes no more."""
        if not self._request.live_stdin:
            raise ValueError("the run was not started with stdin=sallyport.PIPE")
        await self._write(self._request.input_bytes(data), eof=False)

    async def close_stdin(self) -> None:
        if self._request.live_stdin:
            with contextlib.suppress(errors.StdinClosed):
                await self._write(b"", eof=True)

    async def resize(self, rows: int, columns: int) -> None:
        """Sets the size of its terminal. It does nothing once the run has ended."""
        size = terminal_size((rows, columns))
        await self.wait_started()
        if connection := self._delivery.connection:
            with contextlib.suppress(errors.UnknownRun, errors.Forbidden, errors.ConnectionLost):
                await connection.call("resize", {"run": self.id, **size})

    async def cancel(self) -> None:
        """The result then has outcome "cancelled"; a run that had not started raises Cancelled instead."""
        await self._delivery.cancel()

    async def result(self, timeout: Duration | None = None) -> Result:
        """Waits for the end. The result's stdout and stderr are whatever has not been read by then."""
        await wait_at_most(timeout, self._answer)
        if self._result is None:
            result = self._build_result(self._answer.result())
            if self._always_verify:
                result.verify()
            self._result = result
        if self._request.check:
            self._result.check_returncode()
        return self._result

    async def close(self) -> None:
        """Cancels the run unless it has ended, and waits a few seconds for the daemon to confirm."""
        if not self._answer.done():
            if self._paced:  # the answer would wait behind output that nobody wants
                self._drop_above = 0
                self._drop_excess()
            cancelling = asyncio.ensure_future(self.cancel())
            await asyncio.wait([cancelling, self._answer], timeout=_CANCEL_WAIT_S)

    async def __aenter__(self) -> AsyncRun:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _deliver(self) -> dict[str, Any]:
        feeding = asyncio.ensure_future(self._feed_input()) if self._request.streams_input else None
        try:
            return await self._delivery.answer()
        except (errors.ScopeDenied, errors.Busy) as refused:
            raise (advice.for_standalone(refused) if self._is_standalone else refused) from None
        finally:
            if feeding:
                feeding.cancel()
            await self._delivery.link.release()

    async def _feed_input(self) -> None:
        with contextlib.suppress(errors.Error):  # a program need not read its input; the answer reports the rest
            await self._write(self._request.input, eof=True)

    async def _write(self, data: bytes, eof: bool) -> None:
        # Not before the start: an envelope that is sent again would have lost what was written.
        await self.wait_started()
        async with self._writing:
            for at in range(0, max(len(data), 1), _WRITE_MAX_BYTES):
                piece = data[at : at + _WRITE_MAX_BYTES]
                await self._write_piece(piece, eof and at + len(piece) == len(data))

    async def _write_piece(self, piece: bytes, eof: bool) -> None:
        connection = self._delivery.connection
        if not self._input_open or not connection:
            raise errors.StdinClosed("the run's stdin is closed", {"reason": "STDIN_CLOSED"})
        self._input_open = False  # and it stays so if this write fails or is given up half-way
        self._input_digest.update(piece)
        try:
            await connection.call("stdin", {"run": self.id, "data": encode(piece), "eof": eof})
        except (errors.UnknownRun, errors.Forbidden, errors.ConnectionLost) as error:
            raise errors.StdinClosed("the run has ended or lost its connection", {"reason": "STDIN_CLOSED"}) from error
        self._input_taken = self._input_digest.hexdigest()
        self._input_open = not eof

    async def _wait_for_news(self, timeout: Duration | None = None) -> None:
        self._news.clear()
        if timeout is None:
            await self._news.wait()
            return
        news = asyncio.ensure_future(self._news.wait())
        try:
            await wait_at_most(timeout, news)
        finally:
            news.cancel()

    def _take_oldest(self) -> tuple[str, bytes]:
        stream, data = self._unread.popleft()
        self._unread_cost -= len(data) + _PIECE_COST_BYTES
        self._handed_over.add(stream)
        self._pace()
        return stream, data

    def _pace(self) -> None:
        if self._paced and (connection := self._delivery.connection):
            connection.set_reading(self._unread_cost <= _PACED_UNREAD_BYTES)

    def _on_notification(self, method: str, params: dict[str, Any]) -> None:
        if method == "started":
            self._started = True
        elif method == "output" and params["stream"] in _STREAMS:
            self._add_output(params["stream"], decode(params["data"]))
        self._news.set()

    def _add_output(self, stream: str, data: bytes) -> None:
        self._digests[stream].update(data)
        self._unread.append((stream, data))
        self._unread_cost += len(data) + _PIECE_COST_BYTES
        self._drop_excess()
        self._pace()

    def _drop_excess(self) -> None:
        while self._unread_cost > self._drop_above:
            self._dropped_bytes += len(self._take_oldest()[1])

    def _on_answer(self) -> None:
        self._delivery.link.places.release()
        self._news.set()
        if not self._answer.cancelled():
            self._answer.exception()  # nobody is obliged to ask for the result

    def _build_result(self, answer: dict[str, Any]) -> Result:
        result = result_of(answer, self._request, self._observe(), self._unread)
        self._unread.clear()
        self._unread_cost = 0
        return result

    def _observe(self) -> Observed:
        return Observed(
            request=self._delivery.signed.sha256,
            stdin=(self._input_taken, self._input_digest.hexdigest()),
            handed_over={stream: self._digests[stream].hexdigest() for stream in self._handed_over},
            receipt_key=self._delivery.signed.receipt_key,
            payload=self._delivery.signed.payload(),
            dropped_bytes=self._dropped_bytes,
        )
