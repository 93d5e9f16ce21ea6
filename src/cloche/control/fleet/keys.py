"""The folder of keys that each of a fleet's servers is given."""

from __future__ import annotations

import contextlib
import hashlib
import re
import ssl
from pathlib import Path

from cloche.errors import ConfigError

NAME = "node.cloche"
"""Each server's certificate is for this name, whatever its address."""
_HINT = "`cloche fleet keys FOLDER` makes the keys. Give every server the same."


class NodeKeys:
    def __init__(self, folder: Path) -> None:
        self.secrets_key, self.api_key = folder / "secrets-key.json", folder / "api-key"
        self.authority, self.certificate = folder / "authority.pem", folder / "node.pem"

    def paths(self) -> list[Path]:
        return [self.secrets_key, self.api_key, self.authority, self.certificate]

    def context(self, *, as_server: bool) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if as_server else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_3, ssl.CERT_REQUIRED
        context.load_verify_locations(self.authority)
        context.load_cert_chain(self.certificate, password="")
        return context

    def check(self) -> None:
        """By a handshake with itself."""
        for path in (each for each in self.paths() if not each.is_file()):
            raise ConfigError(f"node.keys lacks {path}", _HINT)
        there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
        try:
            client = self.context(as_server=False).wrap_bio(back, there, False, NAME)
            server = self.context(as_server=True).wrap_bio(there, back, True)
            for end in (client, server) * 3:
                with contextlib.suppress(ssl.SSLWantReadError):
                    end.do_handshake()
        except OSError as error:
            why = getattr(error, "verify_message", None) or error
            message = f"the certificate {self.certificate} can't be used with {self.authority.name}"
            raise ConfigError(f"{message}: {why}", _HINT) from None

    def authorities(self) -> set[str]:
        found = re.findall(
            r"-+BEGIN CERTIFICATE-+(.*?)-+END", self.authority.read_text(), re.DOTALL
        )
        return {hashlib.sha256("".join(each.split()).encode()).hexdigest() for each in found}
