"""The keys and JWTs of a NATS server that has an operator, made for one test."""

import base64
import binascii
import json
import os

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

UNLIMITED = dict.fromkeys(["subs", "data", "payload"], -1)


def spell(raw):
    return base64.b32encode(raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")).decode().rstrip("=")


def part(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class NKey:
    """Its kind is the letter with which it begins: O for an operator, A for an account, U for a user."""

    def __init__(self, letter):
        seed, kind = os.urandom(32), ord(letter) - ord("A")
        self.private = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = spell(bytes([kind << 3]) + self.private.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw))
        self.seed = spell(((ord("S") - ord("A")) << 11 | kind << 6).to_bytes(2, "big") + seed)

    def issue(self, subject, kind, **fields):
        claims = {"iat": 1, "iss": self.public, "sub": subject.public, "nats": {"type": kind, "version": 2, **fields}}
        signed = ".".join(part(json.dumps(each).encode()) for each in ({"typ": "JWT", "alg": "ed25519-nkey"}, claims))
        return f"{signed}.{part(self.private.sign(signed.encode()))}"


class Account:
    def __init__(self):
        self.key = NKey("A")

    def server_config(self):
        operator, system = NKey("O"), NKey("A")
        limits = UNLIMITED | {"conn": -1, "imports": -1, "exports": -1, "wildcards": True}
        stored = dict.fromkeys(["mem_storage", "disk_storage", "streams", "consumer"], -1)
        accounts = {
            system.public: operator.issue(system, "account", limits=limits),
            self.key.public: operator.issue(self.key, "account", limits=limits | stored),
        }
        settings = {"operator": operator.issue(operator, "operator"), "system_account": system.public}
        settings |= {"resolver": "MEMORY", "resolver_preload": accounts}
        return "\n".join(f"{name}: {json.dumps(value)}" for name, value in settings.items())

    def credentials(self):
        user = NKey("U")
        blocks = {"NATS USER JWT": self.key.issue(user, "user", **UNLIMITED), "USER NKEY SEED": user.seed}
        return "".join(f"-----BEGIN {name}-----\n{text}\n------END {name}------\n\n" for name, text in blocks.items())
