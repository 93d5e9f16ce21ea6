"""The server's host key, the authority that signs certificates, and users' public keys."""

from __future__ import annotations

import math
import time
from pathlib import Path

import asyncssh

from cloche.errors import InvalidArgumentError
from cloche.system.storage import DamagedRecordError, Record, read_or_make_record

_KINDS = ("ssh-ed25519", "ecdsa-sha2-", "sk-", "ssh-rsa")
_MIN_RSA_BITS, _CLOCK_SKEW = 2048, 300
_HINT = "Give the one line of a .pub file, as `ssh-keygen -t ed25519` makes it."


class IdentityRecord(Record):
    host_key: str
    authority_key: str


def _new_key() -> str:
    return asyncssh.generate_private_key("ssh-ed25519").export_private_key().decode()


def public_line(key: asyncssh.SSHKey) -> str:
    return " ".join(key.export_public_key().decode(errors="replace").split()[:2])


def _parsed(text: str) -> asyncssh.SSHKey:
    if "PRIVATE KEY" in text:
        raise InvalidArgumentError("that is a private key", _HINT)
    lines = [line for each in text.lstrip("\ufeff").splitlines() if (line := each.strip())]
    if sum(line.startswith(_KINDS) for line in lines) > 1:
        raise InvalidArgumentError("that is more than one public key", _HINT)
    try:
        key = asyncssh.import_public_key("\n".join([*lines, ""]).encode(errors="replace"))
    except ValueError:
        raise InvalidArgumentError("that is not an SSH public key", _HINT) from None
    kind = key.get_algorithm()
    bits = getattr(key.pyca_key, "key_size", 0) if kind == "ssh-rsa" else _MIN_RSA_BITS
    if not kind.startswith(_KINDS) or bits < _MIN_RSA_BITS:
        message = f"a key must be Ed25519, ECDSA, or RSA of {_MIN_RSA_BITS} bits or more"
        raise InvalidArgumentError(message, _HINT)
    return key


class Identity:
    def __init__(self, path: Path) -> None:
        record = read_or_make_record(
            IdentityRecord,
            path,
            lambda: IdentityRecord(host_key=_new_key(), authority_key=_new_key()),
        )
        try:
            self.host_key = asyncssh.import_private_key(record.host_key)
            self._authority = asyncssh.import_private_key(record.authority_key)
        except ValueError:
            raise DamagedRecordError(f"{path} is damaged") from None

    @staticmethod
    def describe(public_key: str) -> tuple[str, str]:
        """Its line with no comment, and its fingerprint."""
        key = _parsed(public_key)
        return public_line(key), key.get_fingerprint()

    def certify(self, public_key: str, sandbox_id: str, seconds: float) -> tuple[str, int]:
        expires_at = math.ceil(time.time() + seconds)
        certificate = self._authority.generate_user_certificate(
            _parsed(public_key),
            sandbox_id,
            principals=[sandbox_id],
            valid_after=int(time.time()) - _CLOCK_SKEW,
            valid_before=expires_at,
            comment=None,
        )
        return certificate.export_certificate().decode().strip(), expires_at

    def certificates_for(self, sandbox_id: str) -> asyncssh.SSHAuthorizedKeys:
        """Precondition: it has the form of an id."""
        options = f'cert-authority,principals="{sandbox_id}"'
        return asyncssh.import_authorized_keys(f"{options} {public_line(self._authority)}\n")
