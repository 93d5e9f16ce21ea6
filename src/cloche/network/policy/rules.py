"""One rule: `[METHODS ][SCHEME://]HOST[:PORTS][/PATH]`."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network, ip_network

from cloche.network.policy import paths
from cloche.network.policy.hosts import SANDBOXES, Host, Target, Url, parse_host, shown
from cloche.network.policy.ranges import forms_of

MAX_RULE = 2048
METHODS = (
    *("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY"),
    *("PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH"),
)
_WEB_PORTS = {"http": 80, "https": 443}
_SCHEMES = (*_WEB_PORTS, "tcp", "udp", "icmp", "sandbox")
_PARTS = re.compile(
    r"(?:(?P<scheme>[A-Za-z]+)://)?"
    r"(?P<host>\[[^\]]+\](?:/\d+(?=:|$))?|[\d.]+/\d+(?=:|$)|[^:/]+)"
    r"(?::(?P<ports>[^/]*))?(?P<path>/.*)?"
)
Network = IPv4Network | IPv6Network


@dataclass(frozen=True)
class Rule:
    """`host` is a name, `*.` and a name, `*`, or a range. No `ports` means all."""

    host: str | Network
    scheme: str | None = None
    ports: tuple[tuple[int, int], ...] = ()
    methods: tuple[str, ...] = ()
    path: str | None = None
    handler: Url | None = None
    preset: str | None = None

    @classmethod
    def parse(cls, text: str) -> Rule:
        """Raises ValueError."""
        if len(text) > MAX_RULE:
            raise ValueError(f"it is longer than {MAX_RULE} characters")
        *methods, rest = text.split() or [""]
        scheme, _, bare = rest.rpartition("://")
        if bare.count(":") > 1 and re.fullmatch(r"[0-9A-Fa-f:.]+(/\d+)?", bare):
            rest = f"{scheme and scheme + '://'}[{bare}]"
        if not (parts := _PARTS.fullmatch(rest)):
            raise ValueError("it must look like [METHODS ][SCHEME://]HOST[:PORTS][/PATH]")
        if (scheme := (parts["scheme"] or "").lower()) and scheme not in _SCHEMES:
            raise ValueError(f"its scheme must be one of {', '.join(_SCHEMES)}")
        host = _host(parts["host"], scheme)
        rule = cls(host, scheme or None, ports_in(parts["ports"]), _methods(",".join(methods)))
        return rule.with_path(parts["path"])

    def with_path(self, path: str | None) -> Rule:
        if path and (paths.is_devious(path) or not re.fullmatch(r"/[^?\s]*", path)):
            raise ValueError("its path must start with /, and have no spaces, ?, # or dot segments")
        return replace(self, path=None if path in ("/", "/*", "") else path)

    def __post_init__(self) -> None:
        if self.is_about_requests and (self.is_range or self.scheme not in (None, *_WEB_PORTS)):
            raise ValueError("methods, a path and a handler go with HTTP to a name or an address")
        if self.scheme == "icmp" and self.ports:
            raise ValueError("ICMP has no ports")
        if self.scheme == "sandbox" and not self.ports:
            raise ValueError("it needs the sandbox's port")

    @property
    def is_range(self) -> bool:
        return not isinstance(self.host, str) and self.host.num_addresses > 1

    @property
    def is_about_requests(self) -> bool:
        return bool(self.methods or self.path or self.handler)

    @property
    def is_about_names(self) -> bool:
        return isinstance(self.host, str) and self.host != "*" and self.scheme != "sandbox"

    @property
    def is_for_the_web(self) -> bool:
        return self.scheme in _WEB_PORTS

    @property
    def protocol(self) -> str:
        return self.scheme if self.scheme in ("udp", "icmp") else "tcp"

    def names(self, host: Host) -> bool:
        if self.scheme == "sandbox":
            return host == f"{self.host}{SANDBOXES}".lower()
        if not isinstance(self.host, str):
            return not isinstance(host, str) and host in self.host
        if self.host.startswith("*."):
            return isinstance(host, str) and host.endswith(self.host[1:])
        return self.host in ("*", host)

    def has_port(self, port: int) -> bool:
        if self.ports:
            return any(low <= port <= high for low, high in self.ports)
        return port == _WEB_PORTS.get(self.scheme or "", port)

    def allows(self, target: Target) -> bool:
        fits = target.protocol == self.protocol and self.has_port(target.port)
        return fits and self.names(target.host)

    def denies(self, target: Target) -> bool:
        """Wider than allows(): every protocol unless it names one, and IPv4 inside IPv6."""
        if self.scheme not in (None, *_WEB_PORTS) and target.protocol != self.protocol:
            return False
        forms = [target.host] if isinstance(target.host, str) else forms_of(target.host)
        return self.has_port(target.port) and any(map(self.names, forms))

    def allows_request(self, methods: set[str], path: str) -> bool:
        within = not self.path or paths.surely_within(path, self.path)
        return within and (not self.methods or methods <= set(self.methods))

    def denies_request(self, methods: set[str], path: str) -> bool:
        within = not self.path or paths.possibly_within(path, self.path)
        return within and (not self.methods or any(m.upper() in self.methods for m in methods))

    @cached_property
    def text(self) -> str:
        host = self.host
        if not isinstance(host, str):
            length = f"/{host.prefixlen}" * self.is_range
            host = shown(host.network_address) + length
        ports = ",".join(f"{low}" + f"-{high}" * (high > low) for low, high in self.ports)
        start = f"{','.join(self.methods)} " * bool(self.methods)
        start += f"{self.scheme}://" * bool(self.scheme)
        # Without its ports, 1.2.3.4/24 would be read as a range.
        if not ports and not isinstance(self.host, str) and re.match(r"/\d+(:|$)", self.path or ""):
            ports = str(_WEB_PORTS.get(self.scheme or "", "1-65535"))
        return f"{start}{host}{':' * bool(ports)}{ports}{self.path or ''}"

    @property
    def label(self) -> str:
        return self.preset or self.text


def _host(text: str, scheme: str) -> str | Network:
    if scheme == "sandbox":
        parse_host(text + SANDBOXES)
        return text
    if "/" in text:
        return ip_network(text.replace("[", "").replace("]", ""))
    if text == "*":
        return text
    if "," in text:
        raise ValueError("each host needs a rule of its own")
    if "*" in text.removeprefix("*."):
        raise ValueError("a wildcard is `*` alone, or `*.` before a domain")
    host = parse_host(text.removeprefix("*."))
    if isinstance(host, str) and host.endswith(SANDBOXES):
        raise ValueError("a sandbox is named as sandbox://NAME:PORT")
    if text.startswith("*."):
        if not isinstance(host, str):
            raise ValueError("addresses take a range, such as 192.0.2.0/24")
        return f"*.{host}"
    return exactly(host)


def exactly(host: Host) -> str | Network:
    """A rule's `host`, for this one and no other."""
    return host if isinstance(host, str) else ip_network(host)


def ports_in(text: str | None) -> tuple[tuple[int, int], ...]:
    ports = []
    for each in () if text is None else text.split(","):
        found = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", each)
        if not found or not 0 < int(found[1]) <= int(found[2] or found[1]) < 65536:
            raise ValueError(f"{each!r} is not a port from 1 to 65535, or a range of them")
        ports.append((int(found[1]), int(found[2] or found[1])))
    return tuple(ports)


def _methods(text: str) -> tuple[str, ...]:
    methods = tuple(dict.fromkeys(filter(None, text.upper().split(","))))
    for each in methods:
        if each not in METHODS:
            raise ValueError(f"{each!r} is not an HTTP method. Give each host a rule of its own")
    return methods
