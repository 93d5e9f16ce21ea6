"""Hosts, in the one form in which they are compared: an address, or a name in lower-case ASCII."""

from __future__ import annotations

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

import idna

Address = IPv4Address | IPv6Address
Host = str | Address
THE_HOST, THE_PROXY = "host.cloche.internal", "proxy.cloche.internal"
SANDBOXES = ".sandbox.internal"
DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ssh": 22, "icmp": 0}
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
# The C library reads a name that ends so as an address: 0x7f.1 is 127.0.0.1.
_NUMBER = re.compile(r"(.*\.)?(\d+|0x[0-9a-f]*)")


def parse_host(text: str) -> Host:
    """Raises ValueError."""
    refusal = ValueError(f"{text[:100]!r} is neither a domain name nor an address")
    if len(text) > 1024 or "%" in text:
        raise refusal
    try:
        if ":" in text:
            address = IPv6Address(text[1:-1] if text[0] + text[-1] == "[]" else text)
            return address.ipv4_mapped or address
        name = text if text.isascii() else idna.encode(text, uts46=True).decode()
        if _NUMBER.fullmatch(name := name.lower().removesuffix(".")):
            return ip_address(name)
    except ValueError:
        raise refusal from None
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise refusal
    return name


def host_in(authority: str) -> Host:
    """Of HOST or HOST:PORT, as in a Host header."""
    return parse_host(re.sub(r"^(\[.*\]|[^:]*):\d*\Z", r"\1", authority))


def shown(host: Host) -> str:
    return f"[{host}]" if isinstance(host, IPv6Address) else str(host)


@dataclass(frozen=True)
class Target:
    """`protocol` is tcp, udp or icmp, whose port is 0."""

    protocol: str
    host: Host
    port: int

    def __str__(self) -> str:
        """As a rule that names it."""
        if isinstance(self.host, str) and self.host.endswith(SANDBOXES):
            return f"sandbox://{self.host.removesuffix(SANDBOXES)}:{self.port}"
        scheme = "" if self.protocol == "tcp" else f"{self.protocol}://"
        return f"{scheme}{shown(self.host)}" + (f":{self.port}" if self.port else "")


@dataclass(frozen=True)
class Url:
    """`path` has its query. A user's name and password are left out."""

    scheme: str
    target: Target
    path: str

    @classmethod
    def parse(cls, text: str, schemes: tuple[str, ...] | None = None) -> Url:
        """Raises ValueError."""
        parts = urlsplit(text)
        if not parts.hostname or re.search(r"[\x00-\x20\x7f]", text):
            raise ValueError("it is not a URL")
        if schemes and parts.scheme not in schemes:
            raise ValueError(f"it must start with {' or '.join(f'{s}://' for s in schemes)}")
        if (port := parts.port or DEFAULT_PORTS.get(parts.scheme)) is None or parts.port == 0:
            raise ValueError("it needs a port")
        protocol = parts.scheme if parts.scheme in ("udp", "icmp") else "tcp"
        host = parts.hostname + (SANDBOXES if parts.scheme == "sandbox" else "")
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        return cls(parts.scheme, Target(protocol, parse_host(host), port), path)

    @property
    def authority(self) -> str:
        is_usual = self.target.port == DEFAULT_PORTS.get(self.scheme)
        return shown(self.target.host) + ("" if is_usual else f":{self.target.port}")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"
