"""Gets one envelope answered. It is never signed again, so however often it is sent, it runs once at most."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from . import errors
from .connection import Connection, Listener
from .link import Backoff, Link
from .receipt import Receipt

# The daemon gives these without knowing whether it ran the envelope earlier: it has forgotten, or never looked.
_INCONCLUSIVE = (errors.Expired, errors.UnknownKey, errors.WrongAudience)


class Signed(NamedTuple):
    envelope: dict[str, Any]
    sha256: str
    receipt_key: bytes


class Delivery:
    """`connection` is the one on which the envelope is now awaiting its answer, if any."""

    def __init__(self, link: Link, signed: Signed, listener: Listener) -> None:
        self.id = signed.sha256[:32]
        self.connection: Connection | None = None
        self._link = link
        self._signed = signed
        self._listener = listener
        self._may_have_run = False
        self._cancelled = False

    async def answer(self) -> dict[str, Any]:
        backoff = Backoff(self._link.retry_for)
        busy: errors.Busy | None = None
        while True:
            try:
                return await self._send()
            except errors.Replayed as replayed:
                self._may_have_run = True
                if replayed.data.get("state") not in ("queued", "running"):
                    raise self._result_lost(replayed) from None
                backoff.extend()  # the run's own limits bound this wait
                if not await backoff.pause():
                    raise self._in_doubt(f"it is still {replayed.data['state']}") from None
            except errors.Busy as refused:
                busy, self._may_have_run = refused, False
                if not await backoff.pause():
                    raise
            except _INCONCLUSIVE as refused:
                if self._may_have_run:
                    raise self._in_doubt(str(refused)) from refused
                if busy and isinstance(refused, errors.Expired):
                    raise busy from None
                raise
            except (errors.ConnectionLost, errors.DaemonUnavailable) as error:
                if self._cancelled or self._link.is_closed or not await backoff.pause():
                    why = "the client was closed" if self._link.is_closed else str(error)
                    raise (self._in_doubt(why) if self._may_have_run else errors.DaemonUnavailable(why)) from error

    async def cancel(self) -> None:
        self._cancelled = True
        if self.connection:
            with contextlib.suppress(errors.UnknownRun, errors.Forbidden, errors.ConnectionLost):
                await self.connection.call("cancel", {"run": self.id})

    async def _send(self) -> dict[str, Any]:
        connection = None if self._cancelled or self._link.is_closed else await self._link.connect()
        if self._cancelled or not connection:  # sending it now could start it
            if self._may_have_run:
                raise errors.ConnectionLost("it was cancelled meanwhile")
            raise errors.Cancelled("the run was cancelled before it started", {"reason": "CANCELLED"})
        answer = connection.call("run", self._signed.envelope)
        connection.listeners[self.id] = self._listener
        self.connection = connection
        try:
            return await answer
        except errors.ConnectionLost:
            self._may_have_run = True
            raise
        finally:
            self.connection = None
            del connection.listeners[self.id]

    def _in_doubt(self, why: str) -> errors.ConnectionLost:
        return errors.ConnectionLost(f"run {self.id} lost its connection and may have run: {why}")

    def _result_lost(self, replayed: errors.Replayed) -> errors.ResultLost:
        state = str(replayed.data.get("state"))
        receipt = Receipt(replayed.data["receipt"]) if replayed.data.get("receipt") else None
        ending = f"the daemon has it as {state!r} and cannot tell how it ended"
        if receipt:
            receipt.verify(self._signed.receipt_key, request_sha256=self._signed.sha256)
            ending = f"it finished with outcome {receipt.predicate.get('outcome')}, as its receipt shows"
        message = f"run {self.id} was started, but its output went with the connection; {ending}"
        return errors.ResultLost(message, state, receipt)
