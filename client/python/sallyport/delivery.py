"""Gets one request answered. It is signed again only if its envelope expired unused, so it runs once at most."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from . import errors
from .connection import Connection, Listener
from .link import Backoff, Link
from .receipt import Receipt
from .signing import decode

# The daemon may give these without knowing whether it ran the envelope earlier: it has forgotten, or never looked.
_INCONCLUSIVE = (errors.Expired, errors.UnknownKey, errors.WrongAudience)


class Signed(NamedTuple):
    envelope: dict[str, Any]
    sha256: str
    receipt_key: bytes
    second: Signed | None = None  # of a pair, whose first this is

    def params(self) -> dict[str, Any]:
        return {"first": self.envelope, "second": self.second.envelope} if self.second else self.envelope

    def payload(self) -> bytes:
        return decode(self.envelope["payload"])

    def has_expired(self) -> bool:
        return bool(time.time() >= json.loads(self.payload())["expires_at"])


class Delivery:
    """`connection` is the one on which the envelope is now awaiting its answer, if any.

    With `for_effect`, there is no result to wait for, so Replayed is raised if an earlier sending took effect.
    """

    def __init__(self, link: Link, sign: Callable[[], Signed], method: str = "run", for_effect: bool = False) -> None:
        self.signed = sign()
        self.connection: Connection | None = None
        self.listener: Listener = lambda method, params: None
        self.link = link
        self._sign = sign
        self._method = method
        self._for_effect = for_effect
        self._backoff = Backoff(link.retry_for)
        self._may_have_run = False
        self._was_lost = False
        self._started = False
        self._streamed_bytes = 0
        self._cancelled = False
        self._remember_s = 0.0  # how long the daemon that was last asked knows a run after its end
        self._remembered_until = 0.0  # if it did run, the daemon will know so at least until then

    @property
    def id(self) -> str:
        return self.signed.sha256[:32]

    async def answer(self) -> dict[str, Any]:
        backoff = self._backoff
        busy: errors.Busy | None = None
        while True:
            asked_at = time.monotonic()
            try:
                return await self._send()
            except errors.Replayed as replayed:
                self._may_have_run = True
                if self._for_effect and replayed.data.get("state") in ("running", "finished"):
                    raise
                if replayed.data.get("streamed_bytes") == self._streamed_bytes and "result" in replayed.data:
                    return dict(replayed.data["result"])
                if replayed.data.get("state") not in ("queued", "running"):
                    raise self._result_lost(replayed) from None
                self._note_alive(asked_at)  # the run's own limits bound this wait
                if not await backoff.pause():
                    raise self._in_doubt(f"it is still {replayed.data['state']}") from None
            except errors.Busy as refused:
                busy, self._may_have_run = refused, False
                if not await backoff.pause():
                    raise
            except _INCONCLUSIVE as refused:
                # A pause of this process can outlast an envelope that it had not finished sending.
                was_delayed = self._was_lost or (not busy and self.signed.has_expired() and await backoff.pause())
                if isinstance(refused, errors.Expired) and was_delayed and self._expired_unused():
                    self.signed = self._sign()
                    self._may_have_run = self._was_lost = False
                    continue
                if self._may_have_run:
                    raise self._in_doubt(str(refused)) from refused
                if busy and isinstance(refused, errors.Expired):
                    raise busy from None
                raise
            except (errors.ConnectionLost, errors.DaemonUnavailable) as error:
                if self._cancelled or self.link.is_closed or not await backoff.pause():
                    why = "the client was closed" if self.link.is_closed else str(error)
                    raise (self._in_doubt(why) if self._may_have_run else errors.DaemonUnavailable(why)) from error

    def give_up(self) -> None:
        """It is not sent again."""
        self._cancelled = True

    async def cancel(self) -> None:
        self.give_up()
        for signed in (self.signed, self.signed.second):
            if signed and self.connection:
                with contextlib.suppress(errors.UnknownRun, errors.Forbidden, errors.ConnectionLost):
                    await self.connection.call("cancel", {"run": signed.sha256[:32]})

    async def _send(self) -> dict[str, Any]:
        connection = None if self._cancelled or self.link.is_closed else await self.link.connect()
        if self._cancelled or not connection:  # sending it now could start it
            if self._may_have_run:
                raise errors.ConnectionLost("it was cancelled meanwhile")
            raise errors.Cancelled("the run was cancelled before it started", {"reason": "CANCELLED"})
        sent_at = time.monotonic()
        self._remember_s = 0.9 * connection.hello.get("remember_s", 0)  # the rest is a margin
        if not self._may_have_run:
            self._remembered_until = sent_at + self._remember_s
        answer = connection.call(self._method, self.signed.params())
        if self._was_lost:
            connection.check()
        connection.listeners[self.id] = self._on_notification
        self.connection = connection
        try:
            return await answer
        except errors.ConnectionLost:
            self._may_have_run = self._was_lost = True
            if connection.checked_at >= sent_at:
                self._note_alive(connection.checked_at)
            raise
        finally:
            self.connection = None
            del connection.listeners[self.id]

    def _on_notification(self, method: str, params: dict[str, Any]) -> None:
        self._started = True
        if method == "output":
            text = params["data"]
            self._streamed_bytes += len(text.rstrip("=")) * 3 // 4
        self.listener(method, params)

    def _note_alive(self, at: float) -> None:
        self._remembered_until = at + self._remember_s
        self._backoff.extend()

    def _expired_unused(self) -> bool:
        """Whether EXPIRED proves that the envelope never ran: had it run, the daemon would still answer REPLAYED."""
        remembered = self._remember_s > 0 and time.monotonic() < self._remembered_until
        return not self._started and (remembered or not self._may_have_run)

    def _in_doubt(self, why: str) -> errors.ConnectionLost:
        what = "run" if self._method == "run" else "request"
        return errors.ConnectionLost(f"{what} {self.id} lost its connection and may have run: {why}")

    def _result_lost(self, replayed: errors.Replayed) -> errors.ResultLost:
        state = str(replayed.data.get("state"))
        receipt = Receipt(replayed.data["receipt"], self.signed.payload()) if replayed.data.get("receipt") else None
        ending = f"the daemon has it as {state!r} and cannot tell how it ended"
        if receipt:
            receipt.verify(self.signed.receipt_key, request_sha256=self.signed.sha256)
            ending = f"it finished with outcome {receipt.predicate.get('outcome')}, as its receipt shows"
        message = f"run {self.id} was started, but its output went with the connection; {ending}"
        return errors.ResultLost(message, state, receipt)
