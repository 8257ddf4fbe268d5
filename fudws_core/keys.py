"""A silo's key pair: ECDSA P-384, in OpenSSH's format as Flower wants it."""

import hashlib
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.policy import SiloHome


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP384R1())


def make_silo_key(home: SiloHome) -> None:
    key, unencrypted = new_key(), serialization.NoEncryption()
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    home.joined.unlink(missing_ok=True)
    write_atomically(home.public_key, public + b"\n")
    write_atomically(home.key, key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, unencrypted))


def read_silo_key(home: SiloHome) -> ec.EllipticCurvePrivateKey:
    if not home.key.exists():
        raise FudwsError(f"{home.key} is missing. Make it with `fudws silo keygen`.")
    try:
        key = serialization.load_ssh_private_key(home.key.read_bytes(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise FudwsError(f"{home.key} is damaged. Make another: `fudws silo keygen --replace`.")
    return key


def read_public_key(path: Path) -> str:
    return parse_public_key(path.read_bytes(), str(path))


def parse_public_key(content: bytes, source: str) -> str:
    """As the ledger and the SuperLink hold it."""
    if b"PRIVATE KEY" in content:
        raise FudwsError(
            f"{source} is a private key, which must never leave its silo. Ask the silo to run "
            "`fudws silo keygen --replace` and to send only silo.pub."
        )
    try:
        key = serialization.load_ssh_public_key(content.strip())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise FudwsError(
            f"{source} is not the silo.pub that `fudws silo keygen` writes. Ask the silo to send "
            "that file again, unchanged."
        )
    return public_pem(key)


def public_pem(key: ec.EllipticCurvePublicKey) -> str:
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def fingerprint(pem: str) -> str:
    """Short enough to read out on the telephone."""
    return hashlib.sha256(pem.encode()).digest()[:16].hex("-", 2)
