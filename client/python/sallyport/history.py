"""The check of a session's chain of receipts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .base_errors import VerificationError
from .host_keys import signer_among
from .image import Image, described
from .receipt import Receipt
from .signing import PublicKeySource, decode_dsse, sha256


class History(NamedTuple):
    """Receipts from the opening on, with no gap. Unless the close has `sealed` them, later ones may be missing."""

    session: str
    receipts: list[Receipt]
    sealed: bool

    @property
    def unfinished(self) -> int:
        """How many more commands ran, which have no receipt because the daemon crashed."""
        return sum(int(each.predicate.get("unfinished", 0)) for each in self.receipts)

    @property
    def snapshots(self) -> list[Image]:
        """The images that were made of the session, oldest first, each with its receipt."""
        return [described(each.predicate["image"], each) for each in self.receipts if "image" in each.predicate]


def _digest(receipt: Receipt) -> str:
    return sha256(decode_dsse(receipt.envelope["payload"]))


def verify_session(receipts: Iterable[Receipt], key: PublicKeySource) -> History:
    """Raises VerificationError unless `key` signed them all and they are one chain. Order and repeats do not matter."""
    public = None
    distinct = {}
    for receipt in receipts:
        public = public or signer_among(key, receipt.envelope)  # a session is on one host
        receipt.verify(public)
        if not isinstance(receipt.predicate.get("sequence"), int):
            raise VerificationError("one receipt is of a run, which is in no session; verify it by itself")
        distinct[_digest(receipt)] = receipt
    sessions = sorted({str(receipt.predicate.get("session")) for receipt in distinct.values()})
    if not sessions:
        raise VerificationError("there are no receipts")
    if len(sessions) > 1:
        raise VerificationError(f"the receipts are of more than one session: {sessions[0]} and {sessions[1]}")

    chain = sorted(distinct.values(), key=lambda receipt: int(receipt.predicate["sequence"]))
    previous = None
    for expected, receipt in enumerate(chain):
        sequence = receipt.predicate["sequence"]
        if sequence > expected:
            gap = f"receipt {expected} is" if sequence == expected + 1 else f"receipts {expected} to {sequence - 1} are"
            raise VerificationError(f"there is a gap: {gap} missing")
        if sequence < expected or receipt.predicate.get("previous") != previous:
            raise VerificationError(f"receipt {sequence} does not follow from receipt {expected - 1}")
        previous = _digest(receipt)
    return History(sessions[0], chain, chain[-1].predicate.get("event") == "closed")
