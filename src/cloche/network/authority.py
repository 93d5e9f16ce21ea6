"""A certificate authority of the installation's own. The gateway's is trusted by guests alone."""

from __future__ import annotations

import datetime
import functools
import ipaddress
import os
import secrets
import ssl
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from cloche.network.policy.hosts import Host
from cloche.system.storage import DamagedRecordError, Record, read_or_make_record

_PEM = serialization.Encoding.PEM
_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)
Key = ec.EllipticCurvePrivateKey


class AuthorityRecord(Record):
    certificate: str
    key: str


def new_key() -> Key:
    return ec.generate_private_key(ec.SECP256R1())


def dump_key(key: Key) -> str:
    plain = serialization.NoEncryption()
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, plain).decode()


def load_key(text: str, path: Path) -> Key:
    try:
        key = serialization.load_pem_private_key(text.encode(), None)
    except ValueError:
        raise DamagedRecordError(f"{path} is damaged") from None
    assert isinstance(key, Key)
    return key


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _draft(subject: x509.Name, key: Key, days: int, *uses: str) -> x509.CertificateBuilder:
    """With every extension that Python's strict checks ask for."""
    now, is_authority = datetime.datetime.now(datetime.timezone.utc), "key_cert_sign" in uses
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=2))
        .not_valid_after(now + datetime.timedelta(days=days))
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), True)
        .add_extension(x509.KeyUsage(**{use: use in uses for use in _USES}), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    )


def _new_authority(purpose: str, within: str | None) -> AuthorityRecord:
    key, name = new_key(), _name(f"Cloche {purpose} {secrets.token_hex(4)}")
    draft = _draft(name, key, 30 * 365, "key_cert_sign", "crl_sign").issuer_name(name)
    if within:
        addresses = [x509.IPAddress(ipaddress.ip_network(each)) for each in ("0.0.0.0/0", "::/0")]
        draft = draft.add_extension(x509.NameConstraints([x509.DNSName(within)], addresses), True)
    made = draft.sign(key, hashes.SHA256()).public_bytes(_PEM).decode()
    return AuthorityRecord(certificate=made, key=dump_key(key))


class Authority:
    def __init__(self, path: Path, purpose: str = "gateway", within: str | None = None) -> None:
        """One that is made `within` a domain can vouch for no name outside that."""
        record = read_or_make_record(AuthorityRecord, path, lambda: _new_authority(purpose, within))
        self.certificate = record.certificate
        self._key, self._leaf_key = load_key(record.key, path), new_key()
        self._issuer = x509.load_pem_x509_certificate(record.certificate.encode()).subject
        self._cached = functools.lru_cache(512)(self._context)

    def context_for(self, host: Host, *, http2: bool) -> ssl.SSLContext:
        return self._cached(host, http2, datetime.date.today())

    def _context(self, host: Host, http2: bool, day: datetime.date) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.num_tickets = 0
        context.set_alpn_protocols(["h2", "http/1.1"] if http2 else ["http/1.1"])
        # The ssl module reads keys only from files.
        with open(os.memfd_create("leaf"), "w") as file:
            print(self.issue(host), file=file, flush=True)
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context

    def issue(self, host: Host, days: int = 30, *, as_a_client_too: bool = False) -> str:
        """A certificate and its key."""
        uses = [
            ExtendedKeyUsageOID.SERVER_AUTH,
            *[ExtendedKeyUsageOID.CLIENT_AUTH] * as_a_client_too,
        ]
        name = x509.DNSName(host) if isinstance(host, str) else x509.IPAddress(host)
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        certificate = (
            _draft(_name(str(host)[-64:]), self._leaf_key, days, "digital_signature")
            .issuer_name(self._issuer)
            .add_extension(x509.SubjectAlternativeName([name]), False)
            .add_extension(x509.ExtendedKeyUsage(uses), False)
            .add_extension(signer, False)
            .sign(self._key, hashes.SHA256())
        )
        return certificate.public_bytes(_PEM).decode() + dump_key(self._leaf_key)
