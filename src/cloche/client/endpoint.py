"""Which server to talk to: CLOCHE_URL, the one of `cloche login`, or else this user's own."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import httpx

from cloche.client import saved_login
from cloche.errors import InvalidArgumentError, ServerUnavailableError
from cloche.home import Home


@dataclass(frozen=True)
class Endpoint:
    url: str
    api_key: str | None = field(default=None, repr=False)
    home: Path | None = None
    socket: str | None = None
    """For a server that calls itself, on behalf of the key's holder."""
    team: str | None = None
    holders_address: str = "local"

    @classmethod
    def from_environment(cls) -> Endpoint:
        home, url = Home.from_environment(), os.environ.get("CLOCHE_URL", "").strip()
        key = os.environ.get("CLOCHE_API_KEY", "").strip()
        login = None if url and key else saved_login.read(home)
        if login and url.rstrip("/") in ("", login.url):
            url, key = login.url, key or login.api_key
        return (cls.remote(url, key) if url else cls.own(home)).of_team(
            os.environ.get("CLOCHE_TEAM")
        )

    @classmethod
    def named(cls, url: str, key: str | None) -> Endpoint:
        """The environment's key is not sent there. That of `cloche login` is, if it is for it."""
        home = Home.from_environment()
        if (url := url.strip().rstrip("/")).lower() == "local":
            return cls.own(home)
        login = None if key else saved_login.read(home)
        return cls.remote(
            url, login.api_key if login and login.url == url else (key or "").strip(), "the URL"
        )

    def of_team(self, team: str | None) -> Endpoint:
        if not (team := (team or "").strip()):
            return self
        if not (team.isascii() and team.isprintable()):
            raise InvalidArgumentError(f"{team!r} is not a team's name")
        return replace(self, team=team)

    @classmethod
    def remote(cls, url: str, key: str, source: str = "CLOCHE_URL") -> Endpoint:
        if not (key.isascii() and key.isprintable()):
            raise InvalidArgumentError("CLOCHE_API_KEY holds characters that no key has")
        try:
            parsed = httpx.URL(url)
            if parsed.scheme in ("http", "https") and parsed.host:
                return cls(url.rstrip("/"), key or None)
        except httpx.InvalidURL:
            pass
        raise InvalidArgumentError(f"{source} is {url!r}, not an http:// or https:// address")

    @classmethod
    def own(cls, home: Home) -> Endpoint:
        if sys.platform != "linux":
            raise ServerUnavailableError(
                "sandboxes run on Linux",
                "Run `cloche serve` in WSL2 or a Linux VM, and set CLOCHE_URL and CLOCHE_API_KEY.",
            )
        return cls("http://cloche", home=home.root)

    def headers(self) -> dict[str, str]:
        team = {"Cloche-Team": self.team} if self.team else {}
        if self.socket and self.api_key:
            return team | {
                "Cloche-On-Behalf-Of": self.api_key,
                "X-Forwarded-For": self.holders_address,
            }
        return team | ({"Authorization": f"Bearer {self.api_key}"} if self.api_key else {})

    def transport_options(self) -> dict[str, Any]:
        # Each open stream holds a connection, so their number is not capped.
        limits = httpx.Limits(
            max_connections=None, max_keepalive_connections=16, keepalive_expiry=60
        )
        if socket := home_at(self.home).socket_address() if self.home else self.socket:
            return {"limits": limits, "uds": socket, "verify": False}
        return {"limits": limits, "verify": self.url.startswith("https:")}

    def __str__(self) -> str:
        return f"the server for {self.home}" if self.home else self.url


@cache
def home_at(root: Path) -> Home:
    return Home(root)


def chosen_engine() -> str | None:
    return os.environ.get("CLOCHE_ENGINE", "").strip().lower() or None
