"""The keys that may have signed a receipt: one daemon's, or those of a fleet's hosts."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from .base_errors import SetupError, VerificationError
from .signing import PublicKeySource, key_id, load_public_key, public_pem

_MAX_KEYS = 10_000
_PEM_BLOCK = re.compile(rb"-----BEGIN PUBLIC KEY-----[^-]*-----END PUBLIC KEY-----")


def _load_folder(folder: Path) -> list[Ed25519PublicKey]:
    paths = sorted(path for path in folder.glob("*.pub") if not path.name.startswith("."))
    if not 0 < len(paths) <= _MAX_KEYS:
        raise SetupError(f"{folder} must hold 1 to {_MAX_KEYS} keys, each a host's receipt.pub saved as NAME.pub")
    keys = []
    for path in paths:
        try:
            keys.append(load_public_key(path))
        except SetupError as error:
            raise SetupError(f"{path}: {error}") from error
    return keys


def _load_all(source: PublicKeySource) -> list[Ed25519PublicKey]:
    if isinstance(source, str) and "-----BEGIN" in source:
        source = source.encode()
    if isinstance(source, bytes):
        return [load_public_key(block) for block in _PEM_BLOCK.findall(source) or [source]]
    if not isinstance(source, Ed25519PublicKey) and os.path.isdir(source):
        return _load_folder(Path(source))
    return [load_public_key(source)]


def pem_of_all(source: PublicKeySource) -> bytes:
    """Reads a key, PEM text with any number of keys, or a folder of `.pub` files."""
    return b"".join(map(public_pem, _load_all(source)))


def signer_among(source: PublicKeySource, envelope: dict[str, Any]) -> Ed25519PublicKey:
    """The key that the envelope names, whose signature is still to be checked."""
    keys = _load_all(source)
    signatures = envelope.get("signatures")
    if len(keys) == 1 or not isinstance(signatures, list):
        return keys[0]
    named = [each.get("keyid") for each in signatures if isinstance(each, dict)]
    for key in keys:
        if key_id(key) in named:
            return key
    raise VerificationError(f"signed by the key {named!r:.300}, which is none of the {len(keys)} trusted hosts' keys")
