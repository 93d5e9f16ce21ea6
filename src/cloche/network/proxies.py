"""The proxy by which the host itself gets out, if it has one."""

from __future__ import annotations

import base64
import contextlib
import logging
import os
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from cloche.config import NetworkSettings
from cloche.errors import ConfigError
from cloche.network.policy.hosts import THE_HOST, Target, Url
from cloche.network.policy.rules import Rule

log = logging.getLogger(__name__)
_NEVER = ("localhost", THE_HOST, "127.0.0.0/8", "::1")


@dataclass(frozen=True)
class Proxy:
    url: Url
    headers: list[tuple[bytes, bytes]] = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Proxy:
        parts = urlsplit(text := text if "://" in text else f"http://{text}")
        user = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        header = (b"Proxy-Authorization", b"Basic " + base64.b64encode(user.encode()))
        return cls(Url.parse(text, ("http", "https")), [header] if parts.username else [])


def _variable(*names: str) -> str:
    values = (os.environ.get(form, "").strip() for name in names for form in (name, name.upper()))
    return next(filter(None, values), "")


class Proxies:
    def __init__(self, settings: NetworkSettings) -> None:
        self._plain, self._other = (_chosen(settings, name) for name in ("http", "https"))
        self._direct: list[Rule] = []
        listed = (
            _variable("no_proxy").split(",") if settings.no_proxy is None else settings.no_proxy
        )
        for entry in (*_NEVER, *listed):
            bare = entry.strip().removeprefix("*.").removeprefix(".")
            for text in (bare, f"*.{bare}"):
                with contextlib.suppress(ValueError):
                    self._direct.append(Rule.parse(text))

    def proxy_for(self, target: Target) -> Proxy | None:
        proxy = self._plain if target.port == 80 else self._other
        if not proxy or target.protocol != "tcp" or any(r.allows(target) for r in self._direct):
            return None
        return proxy


def _chosen(settings: NetworkSettings, scheme: str) -> Proxy | None:
    text = _variable(f"{scheme}_proxy", "all_proxy") if settings.proxy is None else settings.proxy
    try:
        return Proxy.parse(text) if text else None
    except ValueError as error:
        if settings.proxy:
            raise ConfigError(f"network.proxy can't be used: {error}") from None
        log.warning("the proxy in the environment is not used: %s", error)
        return None
