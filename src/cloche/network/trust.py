"""The certificate authorities that the host trusts."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import ssl
from pathlib import Path

from cloche.errors import ConfigError

_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_CERTIFICATE = re.compile(
    r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----"
)


def _certificates_in(path: str | Path) -> list[str]:
    bodies = _CERTIFICATE.findall(Path(path).read_text(errors="replace"))
    lines = ("\n".join(body.split()) for body in bodies)
    return [f"-----BEGIN CERTIFICATE-----\n{each}\n-----END CERTIFICATE-----\n" for each in lines]


def _added_in(path: Path) -> list[str]:
    try:
        added = _certificates_in(path)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata="".join(added))
    except (ssl.SSLError, ValueError, TypeError):
        raise ConfigError(f"network.ca_file, {path}, does not hold PEM certificates") from None
    except OSError as error:
        raise ConfigError(f"network.ca_file, {path}, can't be read: {error.strerror}") from None
    return added


class Trust:
    def __init__(self, ca_file: Path | None) -> None:
        found: list[str] = []
        usual = ssl.get_default_verify_paths().cafile
        for path in dict.fromkeys((*_SYSTEM_BUNDLES, usual, os.environ.get("SSL_CERT_FILE"))):
            with contextlib.suppress(OSError):
                found += _certificates_in(path) if path else []
        found += _added_in(ca_file) if ca_file else []
        self.certificates = list(dict.fromkeys(found))
        self._contexts: dict[bool, asyncio.Future[ssl.SSLContext]] = {}

    async def context(self, *, http2: bool) -> ssl.SSLContext:
        if http2 not in self._contexts:
            self._contexts[http2] = asyncio.ensure_future(asyncio.to_thread(self._load, http2))
        return await asyncio.shield(self._contexts[http2])

    def _load(self, http2: bool) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_alpn_protocols(["h2", "http/1.1"] if http2 else ["http/1.1"])
        for each in self.certificates:
            with contextlib.suppress(ssl.SSLError):
                context.load_verify_locations(cadata=each)
        return context
