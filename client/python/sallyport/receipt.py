"""The daemon's signed statement about a run."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .base_errors import VerificationError
from .locations import StrPath
from .signing import PublicKeySource, decode, load_public_key, verify_envelope

_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_STATEMENT_TYPES = ("https://in-toto.io/Statement/v1", "urn:sallyport:run:v1")


class Receipt:
    """`predicate` is the result with lengths in place of bytes, and `digests` maps each subject to its SHA-256.

    Neither is to be believed until `verify` has passed.
    """

    def __init__(self, envelope: dict[str, Any]) -> None:
        self.envelope = envelope
        try:
            statement = json.loads(decode(envelope["payload"]))
            if (statement["_type"], statement["predicateType"]) != _STATEMENT_TYPES:
                raise ValueError("it is another kind of statement")
            self.predicate: dict[str, Any] = dict(statement["predicate"])
            self.digests: dict[str, str] = {each["name"]: each["digest"]["sha256"] for each in statement["subject"]}
        except (KeyError, TypeError, ValueError) as error:
            raise VerificationError(f"not a receipt: {error!r}") from error

    @classmethod
    def load(cls, path: StrPath) -> Receipt:
        try:
            return cls(json.loads(Path(path).read_bytes()))
        except ValueError as error:
            raise VerificationError(f"{path} is not a receipt: {error}") from error

    def save(self, path: StrPath) -> None:
        """Writes the file that `sallyport verify` reads."""
        Path(path).write_text(json.dumps(self.envelope) + "\n", "ascii")

    def verify(self, key: PublicKeySource, *, request_sha256: str | None = None) -> None:
        """Raises VerificationError unless `key` signed it and, if one is named, it is about that request."""
        verify_envelope(load_public_key(key), _PAYLOAD_TYPE, self.envelope)
        if request_sha256 is not None and self.digests.get("request") != request_sha256:
            raise VerificationError("the receipt is about another request")
