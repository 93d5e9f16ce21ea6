"""TLS for previews: the operator's certificate, or one for each name from a local authority."""

from __future__ import annotations

import logging
import ssl
from collections.abc import Callable
from pathlib import Path

from cloche.errors import ConfigError
from cloche.network.authority import Authority

log = logging.getLogger(__name__)


class OperatorsCertificate:
    """Read again when its files change. Until they are a usable pair, the last one serves."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._paths = certificate, key
        self._seen = self._stamps()
        self._context = self._load()

    def _stamps(self) -> object:
        try:
            return [(it.st_ino, it.st_size, it.st_ctime_ns) for it in map(Path.stat, self._paths)]
        except OSError:
            return None

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.set_alpn_protocols(["http/1.1"])
        try:
            context.load_cert_chain(*self._paths, password="")
        except OSError as error:
            raise ConfigError(
                f"{self._paths[0]} and {self._paths[1]} can't be used for previews: {error}",
                "Give a PEM certificate chain, and its key without a passphrase.",
            ) from None
        return context

    def context(self) -> ssl.SSLContext:
        if (stamps := self._stamps()) != self._seen:
            self._seen = stamps
            try:
                self._context = self._load()
            except ConfigError as error:
                log.warning("%s", error.message)
        return self._context


class LocalCertificates:
    """No client takes a wildcard for *.localhost, so each preview gets its own certificate."""

    def __init__(self, folder: Path, domain: str, is_a_preview: Callable[[str], bool]) -> None:
        self.authority = Authority(folder / f"authority-{domain}.json", "previews", within=domain)
        self._domain, self._is_a_preview = domain, is_a_preview

    def context(self) -> ssl.SSLContext:
        context = self.authority.context_for(self._domain, http2=False)
        context.sni_callback = self._on_name
        return context

    def _on_name(self, tls: ssl.SSLObject, name: str | None, _: ssl.SSLContext) -> None:
        if name and self._is_a_preview(name):
            tls.context = self.authority.context_for(name.lower(), http2=False)
