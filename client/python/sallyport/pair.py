"""Two programs that start together, each one's stdout the other's stdin."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from secrets import token_urlsafe
from typing import Any, Literal, NamedTuple, Union

from . import errors
from .async_run import result_of
from .caller import Caller
from .delivery import Delivery, Signed
from .locations import StrPath
from .request import Request
from .result import Observed, Result
from .signing import sha256

Program = Union[Request, Mapping[str, Any], StrPath, Sequence[StrPath]]

_CANCEL_WAIT_S = 5


class _Results(NamedTuple):
    first: Result
    second: Result


class Pair(_Results):
    """Unpacks as the two results. `ended_first` is the daemon's word, and is in neither receipt."""

    ended_first: Literal["first", "second"]

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, ended_first={self.ended_first!r})"


def _request_of(name: str, program: Program) -> Request:
    if not isinstance(program, Request):
        program = Request(**program) if isinstance(program, Mapping) else Request(program)
    if program.task.keys() & {"stdin", "stream_stdin", "stdin_file", "terminal"}:
        raise ValueError(
            f"{name}: its stdin is the other's stdout, so it takes no input, stdin, stdin_file or terminal"
        )
    return program


def _fields_of(caller: Caller, request: Request, token: str) -> dict[str, Any]:
    task = {name: value for name, value in request.task.items() if name != "stream_output"}
    return {"pair": token, "scope": caller.scope_of(request), "task": task}


async def _answer(caller: Caller, delivery: Delivery) -> dict[str, Any]:
    answer = asyncio.ensure_future(caller.answer(delivery))
    answer.add_done_callback(lambda _: answer.cancelled() or answer.exception())  # nobody may be left to ask
    try:
        return await asyncio.shield(answer)
    except errors.Replayed as replayed:
        message = "the pair was started, but its answer went with the connection"
        raise errors.ResultLost(message, str(replayed.data.get("state")), None) from None
    finally:
        if not answer.done():
            await asyncio.wait([asyncio.ensure_future(delivery.cancel()), answer], timeout=_CANCEL_WAIT_S)


def _result(answer: Any, request: Request, signed: Signed) -> Result:
    observed = Observed(signed.sha256, (sha256(b""),), {}, signed.receipt_key, signed.payload())
    return result_of(answer, request, observed)


async def run_pair(caller: Caller, first: Program, second: Program) -> Pair:
    requests = _request_of("first", first), _request_of("second", second)
    token = token_urlsafe(18)
    fields = [_fields_of(caller, request, token) for request in requests]
    link = caller.link()
    async with link.places:  # one for both: pairs that each held one of two could wait for each other for ever
        sign_first, sign_second = [await caller.signer(each) for each in fields]
        delivery = Delivery(link, lambda: sign_first()._replace(second=sign_second()), "pair", for_effect=True)
        answer = await _answer(caller, delivery)

    if answer.get("ended_first") not in ("first", "second") or not delivery.signed.second:
        raise errors.ProtocolError("the daemon's answer does not say which of the pair ended first")
    pair = Pair(
        _result(answer.get("first"), requests[0], delivery.signed),
        _result(answer.get("second"), requests[1], delivery.signed.second),
    )
    pair.ended_first = answer["ended_first"]
    if caller.pinned:
        for result in pair:
            result.verify()
    for request, result in zip(requests, pair):
        if request.check:
            result.check_returncode()
    return pair
