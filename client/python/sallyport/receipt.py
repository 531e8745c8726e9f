"""The daemon's signed statement about a run, a job on an image, or an event in a session's life."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from .base_errors import VerificationError
from .host_keys import signer_among
from .locations import StrPath
from .signing import PublicKeySource, decode_dsse, sha256, verify_envelope

_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
_PREDICATE_TYPES = ("urn:sallyport:run:v1", "urn:sallyport:session:v1")


def _request_path(receipt: StrPath) -> Path | None:
    """There is no "beside" for /dev/stdout or a pipe."""
    return Path(f"{os.fspath(receipt)}.request") if os.path.isfile(receipt) and not os.path.islink(receipt) else None


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


class Receipt:
    """`predicate` is the result with lengths in place of bytes, and `digests` maps each subject to its SHA-256.

    `request` is the payload of the request, if it is at hand. Believe none of them until `verify` has passed.
    """

    def __init__(self, envelope: dict[str, Any], request: bytes | None = None) -> None:
        self.envelope = envelope
        self.request = request
        try:
            statement = json.loads(decode_dsse(envelope["payload"]))
            if statement["_type"] != _STATEMENT_TYPE or statement["predicateType"] not in _PREDICATE_TYPES:
                raise ValueError("it is another kind of statement")
            self.predicate: dict[str, Any] = dict(statement["predicate"])
            self.digests: dict[str, str] = {each["name"]: each["digest"]["sha256"] for each in statement["subject"]}
        except (KeyError, TypeError, ValueError) as error:
            raise VerificationError(f"not a receipt: {error!r}") from error

    @classmethod
    def load(cls, path: StrPath) -> Receipt:
        beside = _request_path(path)
        request = beside.read_bytes() if beside and os.path.isfile(beside) and os.access(beside, os.R_OK) else None
        try:
            return cls(json.loads(Path(path).read_bytes()), request)
        except ValueError as error:
            raise VerificationError(f"{path} is not a receipt: {error}") from error

    def save(self, path: StrPath) -> None:
        """Writes the file that `sallyport verify` reads, and the request beside it as PATH.request."""
        Path(path).write_text(json.dumps(self.envelope) + "\n", "ascii")
        beside = _request_path(path)
        if beside and self.request is None:
            beside.unlink(missing_ok=True)  # it belongs to the receipt that was here before
        elif beside and self.request is not None:
            with open(beside, "wb", opener=_open_private) as file:
                file.write(self.request)

    def verify(self, key: PublicKeySource, *, request_sha256: str | None = None) -> None:
        """Raises VerificationError unless `key` signed it and, if one is named, it is about that request.

        `key` may also be a folder of `.pub` files, one for each host of a fleet that is trusted.
        """
        verify_envelope(signer_among(key, self.envelope), _PAYLOAD_TYPE, self.envelope)
        if self.request is not None and self.digests.get("request") != sha256(self.request):
            raise VerificationError("the receipt is about another request than the one that came with it")
        if request_sha256 is not None and self.digests.get("request") != request_sha256:
            raise VerificationError("the receipt is about another request")
