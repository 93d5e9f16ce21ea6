"""The names and addresses of previews."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import quote

from cloche.control.previews import Station
from cloche.control.tokens import NAME, Token

PARAMETER, HEADER = "cloche_token", "Cloche-Token"
_AS_THEY_ARE = "%/?:@!$&'()*+,;=[]"


@dataclass(frozen=True)
class Site:
    """As the visitor sees it, which is not where the server listens if there is a proxy."""

    scheme: str
    domain: str
    port: int

    @property
    def authority(self) -> str:
        return self._url(self.domain).partition("://")[2]

    def _url(self, host: str) -> str:
        is_usual = self.port == {"http": 80, "https": 443}[self.scheme]
        return f"{self.scheme}://{host}" + ("" if is_usual else f":{self.port}")

    def origin(self, sandbox_id: str, port: int) -> str:
        return self._url(f"{port}-{sandbox_id}.{self.domain}")

    def base_url(self, sandbox_id: str, port: int) -> str:
        """Few programs resolve names under localhost. Their header names the preview instead."""
        is_local = self.domain == "localhost"
        return self._url(self.domain) if is_local else self.origin(sandbox_id, port)

    def url(self, sandbox_id: str, port: int, path: str, token: Token | None) -> str:
        place, mark, fragment = path.partition("#")
        place = "/" + quote(place.removeprefix("/"), _AS_THEY_ARE, errors="replace")
        if token:
            place += f"{'&' if '?' in place else '?'}{PARAMETER}={token}"
        rest = mark + quote(fragment, _AS_THEY_ARE, errors="replace")
        return self.origin(sandbox_id, port) + place + rest

    def station_url(self, token: Token) -> str:
        base = self.base_url(token.sandbox_id, token.port)
        place = (
            f"ws{base.removeprefix('http')}/cdp"
            if token.port == Station.DEVTOOLS
            else f"{base}/screen"
        )
        return f"{place}?{PARAMETER}={token}"

    def named_by(self, host: str) -> tuple[str, int] | None:
        """The sandbox's id and the port, from a Host header or a TLS name."""
        found = re.fullmatch(rf"{NAME}\.([a-z0-9.-]+)(?::[0-9]{{1,5}})?", host.lower())
        return (found[2], int(found[1])) if found and found[3] == self.domain else None
