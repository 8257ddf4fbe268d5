"""The cryptography of a secure sum. Every primitive is `cryptography`'s or PyCryptodome's.

Secrets have 128 bits, which is what PyCryptodome shares.
"""

import hashlib
import json
from collections.abc import Mapping

from Crypto.Protocol.SecretSharing import Shamir
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.hashes import SHA256, SHA384
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import load_pem_public_key

SECRET_BYTES = 16


def statement(*parts: object) -> bytes:
    """No two lists of parts give the same bytes, and nothing else that a silo signs starts so."""
    return json.dumps(["fudws secure sum", *parts], sort_keys=True).encode()


def digest(*parts: object) -> str:
    return hashlib.sha256(statement(*parts)).hexdigest()


def derive(secret: bytes, length: int, *purpose: object) -> bytes:
    return HKDF(SHA256(), length, None, statement(*purpose)).derive(secret)


def private_key(secret: str) -> X25519PrivateKey:
    return X25519PrivateKey.from_private_bytes(derive(bytes.fromhex(secret), 32, "key"))


def public_key(secret: str) -> str:
    return private_key(secret).public_key().public_bytes_raw().hex()


def agree(secret: str, public: str, length: int, *purpose: object) -> bytes:
    """What the holder of the other key gets too."""
    other = X25519PublicKey.from_public_bytes(bytes.fromhex(public))
    return derive(private_key(secret).exchange(other), length, *purpose)


def channel(secret: str, public: str, session: str, sender: str, receiver: str) -> AESSIV:
    """For one message in one direction."""
    return AESSIV(agree(secret, public, 32, "shares", session, sender, receiver))


def stream(seed: bytes, size: int) -> bytes:
    return Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor().update(bytes(size))


def self_mask(secret: str, size: int) -> bytes:
    return stream(bytes.fromhex(secret), size)


def pairwise_mask(secret: str, public: str, context: str, size: int) -> bytes:
    """Two silos that were told different things get masks that do not cancel."""
    return stream(agree(secret, public, SECRET_BYTES, "mask", context), size)


def split(secret: str, threshold: int, holders: list[str]) -> dict[str, str]:
    shares = Shamir.split(threshold, len(holders), bytes.fromhex(secret), ssss=False)
    return {holder: share.hex() for holder, (_, share) in zip(holders, shares, strict=True)}


def combine(shares: Mapping[str, str], threshold: int, holders: list[str]) -> str:
    points = [(holders.index(name) + 1, bytes.fromhex(share)) for name, share in shares.items()]
    return Shamir.combine(points[:threshold], ssss=False).hex()


def sign(key: ec.EllipticCurvePrivateKey, *parts: object) -> str:
    return key.sign(statement(*parts), ec.ECDSA(SHA384())).hex()


def is_signed(identity: str, signature: str, *parts: object) -> bool:
    key = load_pem_public_key(identity.encode())
    if not isinstance(key, ec.EllipticCurvePublicKey):
        return False
    try:
        key.verify(bytes.fromhex(signature), statement(*parts), ec.ECDSA(SHA384()))
    except InvalidSignature:
        return False
    return True
