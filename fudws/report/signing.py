"""A report's last line is an Ed25519 signature of every byte before it."""

import hashlib
import hmac
import re

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from fudws_core.errors import FudwsError

# What stands before and after "key:signature" in the last line, so that the file stays valid.
HTML_ENDING = (b"<!-- signature: ", b" -->\n")
JSON_ENDING = (b'  "signature": "', b'"}\n')


def signing_key(secret: bytes) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(hmac.digest(secret, b"report key", "sha256"))


def fingerprint_of(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()


def sign(body: bytes, ending: tuple[bytes, bytes], key: Ed25519PrivateKey) -> bytes:
    stamp = f"{key.public_key().public_bytes_raw().hex()}:{key.sign(body).hex()}"
    return body + stamp.encode().join(ending)


def signer_of(content: bytes, ending: tuple[bytes, bytes]) -> str:
    """The fingerprint of the key that signed exactly this."""
    cut = content.rfind(b"\n", 0, -1) + 1
    pattern = rb"([0-9a-f]{64}):([0-9a-f]{128})".join(map(re.escape, ending))
    stamp = re.fullmatch(pattern, content[cut:])
    if not stamp:
        raise FudwsError(
            "The file does not end in a signature: it is not from `fudws report`, or it was "
            "changed or saved again. Ask the coordinator for the original."
        )
    public, signature = (bytes.fromhex(part.decode()) for part in stamp.groups())
    key = Ed25519PublicKey.from_public_bytes(public)
    try:
        key.verify(signature, content[:cut])
    except InvalidSignature:
        raise FudwsError(
            "The signature does not match: the file was changed after it was signed. Ask the "
            "coordinator for the original."
        ) from None
    return fingerprint_of(key)
