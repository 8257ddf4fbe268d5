"""The federation's own certificate authority, and the coordinator's certificate.

Silos trust the authority, so a new certificate changes nothing for them.
"""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from fudws_core.addresses import Address
from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.keys import new_key

AUTHORITY_LIFE = timedelta(days=20 * 365)
SERVER_LIFE = timedelta(days=365)
RENEW_BEFORE = timedelta(days=30)
# Commands reach the SuperLink here, under the same certificate.
LOOPBACK = Address("127.0.0.1", 0)


def private_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())


def named(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def names_of(addresses: Iterable[Address]) -> list[x509.GeneralName]:
    names = (x509.IPAddress(a.ip) if a.ip else x509.DNSName(a.host) for a in (*addresses, LOOPBACK))
    return list(dict.fromkeys(names))


def draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, life: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    )


def read_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError:
        raise FudwsError(f"{path} is damaged. Restore it from a backup.") from None


class Certificates:
    def __init__(self, workspace_folder: Path) -> None:
        keys = workspace_folder / "keys"
        self.ca, self.ca_key = keys / "ca.crt", keys / "ca.key"
        # The certificate and its key share a file, so that no crash can part them.
        self.server = keys / "server.pem"

    def create_authority(self) -> None:
        key, name = new_key(), named(f"fudws federation {secrets.token_hex(4)}")
        signing_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        certificate = (
            draft(name, key, AUTHORITY_LIFE)
            .issuer_name(name)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), True)
            .add_extension(signing_only, True)
            .sign(key, hashes.SHA384())
        )
        write_atomically(self.ca_key, private_pem(key))
        write_atomically(self.ca, certificate.public_bytes(Encoding.PEM))

    def issue(self, addresses: Iterable[Address], life: timedelta = SERVER_LIFE) -> None:
        key, signer = new_key(), self._authority_key()
        authority = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
        certificate = (
            draft(named("fudws coordinator"), key, life)
            .issuer_name(read_certificate(self.ca).subject)
            .add_extension(authority, False)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), True)
            .add_extension(x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]), False)
            .add_extension(x509.SubjectAlternativeName(names_of(addresses)), False)
            .sign(signer, hashes.SHA384())
        )
        write_atomically(self.server, certificate.public_bytes(Encoding.PEM) + private_pem(key))

    def renew_if_due(self, addresses: list[Address]) -> None:
        extensions = read_certificate(self.server).extensions
        carried = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if self.expiry - RENEW_BEFORE < datetime.now(UTC) or list(carried) != names_of(addresses):
            self.issue(addresses)

    @property
    def expiry(self) -> datetime:
        return read_certificate(self.server).not_valid_after_utc

    def _authority_key(self) -> ec.EllipticCurvePrivateKey:
        try:
            key = serialization.load_pem_private_key(self.ca_key.read_bytes(), None)
        except ValueError:
            key = None
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise FudwsError(f"{self.ca_key} is damaged. Restore it from a backup.")
        return key
