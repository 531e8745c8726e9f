"""Ed25519 keys and DSSE envelopes, sharing no code with the product."""

import base64
import hashlib
import json

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

REQUEST_TYPE = "application/vnd.sallyport.request+json"


def signed_bytes(payload_type, payload):
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def run_id(envelope):
    return hashlib.sha256(base64.b64decode(envelope["payload"], altchars=b"-_")).hexdigest()[:32]


def open_envelope(envelope, public_pem):
    """Returns the JSON payload of an envelope, a receipt for one. Raises InvalidSignature if it is not that key's."""
    payload = base64.b64decode(envelope["payload"])
    (signature,) = envelope["signatures"]
    key = serialization.load_pem_public_key(public_pem.encode())
    key.verify(base64.b64decode(signature["sig"]), signed_bytes(envelope["payloadType"], payload))
    return json.loads(payload)


class Key:
    """A fresh key pair, or the one in `private_pem`."""

    def __init__(self, private_pem=None):
        if private_pem is None:
            self._private = Ed25519PrivateKey.generate()
        else:
            self._private = serialization.load_pem_private_key(private_pem, None)
        public = self._private.public_key()
        pem = serialization.Encoding.PEM
        raw = public.public_bytes(serialization.Encoding.Raw, serialization.PublicFormat.Raw)
        self.id = hashlib.sha256(raw).hexdigest()
        self.public_pem = public.public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
        self.private_pem = self._private.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    def sign(self, payload, payload_type=REQUEST_TYPE):
        """The envelope of a payload: bytes and text exactly as given, anything else as JSON."""
        if not isinstance(payload, (bytes, str)):
            payload = json.dumps(payload)
        if isinstance(payload, str):
            payload = payload.encode()
        signature = self._private.sign(signed_bytes(payload_type, payload))
        return {
            "payloadType": payload_type,
            "payload": base64.b64encode(payload).decode(),
            "signatures": [{"keyid": self.id, "sig": base64.b64encode(signature).decode()}],
        }
