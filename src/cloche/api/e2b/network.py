"""E2B's network settings, as a policy and as headers for the gateway to add."""

from __future__ import annotations

import ipaddress
from typing import Annotated, Any

from pydantic import Field

from cloche.api.e2b.context import Body
from cloche.errors import InvalidArgumentError, UnsupportedError
from cloche.network.policy.document import MAX_RULES, NONE, PACKAGES, PUBLIC
from cloche.network.secrets.injection import Injection

Range = ipaddress.IPv4Network | ipaddress.IPv6Network
Destinations = Annotated[list[Annotated[str, Field(max_length=255)]], Field(max_length=256)]
_EVERYTHING = ipaddress.ip_network("0.0.0.0/0")


class Transform(Body):
    headers: dict[str, str] = {}


class Rule(Body):
    transform: Transform | None = None


class Egress(Body):
    allow_out: Destinations | None = None
    deny_out: Destinations | None = None
    rules: dict[str, list[Rule]] | None = None
    dns_servers: Any = None
    egress_proxy: Any = None

    def policy(self, allow_internet_access: bool | None) -> object:
        """For E2B an allowance wins, and for Cloche a denial. So the denied ranges get holes."""
        self._refuse_what_cannot_be_honoured()
        allowed = [_range(text) or text.strip() for text in self.allow_out or ()]
        denied = [_EVERYTHING] * (allow_internet_access is False)
        for text in self.deny_out or ():
            if not (found := _range(text)):
                raise InvalidArgumentError(f"denyOut takes addresses and ranges, not {text!r}")
            denied.append(found)
        if "*" in allowed or _EVERYTHING in allowed:
            return {"allow": [PACKAGES, PUBLIC]}
        ranges = [each for each in allowed if not isinstance(each, str)]
        rules = [_host(each) for each in allowed if isinstance(each, str)]
        rules += [f"{scheme}://{_text(each)}" for each in ranges for scheme in ("tcp", "udp")]
        if _EVERYTHING in denied:
            return {"allow": rules} if rules else NONE
        for hole in ranges:
            denied = [part for each in denied for part in _without(each, hole)]
            if len(denied) > MAX_RULES:
                message = f"denyOut, less what allowOut names, makes over {MAX_RULES} ranges"
                raise InvalidArgumentError(message, "Deny all traffic, and allow what is needed.")
        return {"allow": [PACKAGES, PUBLIC, *rules], "deny": [*map(_text, denied)]}

    def _refuse_what_cannot_be_honoured(self) -> None:
        if self.egress_proxy is not None:
            hint = "The gateway uses the server's own proxy settings."
            raise UnsupportedError("network.egressProxy is not supported", hint)
        if self.dns_servers is not None:
            hint = "The gateway answers all DNS."
            raise UnsupportedError("network.dnsServers is not supported", hint)

    def injections(self) -> list[Injection]:
        """An exact name comes before any wildcard, and a longer wildcard before a shorter."""
        found = []
        for host, rules in (self.rules or {}).items():
            transforms = [rule.transform.headers for rule in rules if rule.transform]
            headers = {name: value for each in transforms for name, value in each.items()}
            if any("${e2b." in value for value in headers.values()):
                hint = "Give the value itself. It is sealed, and the sandbox never has it."
                raise UnsupportedError(f"the rule for {host!r} has a placeholder of E2B's", hint)
            found.append(Injection(f"https://{_host(host)}", headers))
        return sorted(found, key=lambda each: ("*" in each.host, -len(each.host)))

    def kept(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True, exclude={"rules"})


class NetworkUpdate(Egress):
    allow_internet_access: bool | None = None


class Network(Egress):
    allow_public_traffic: bool | None = None
    expose_localhost_ports: bool | None = None
    mask_request_host: str | None = Field(None, pattern=r"^[!-~]{1,255}$")
    https_ports: list[Annotated[int, Field(ge=1, le=65535)]] | None = Field(None, max_length=256)

    def _refuse_what_cannot_be_honoured(self) -> None:
        if self.expose_localhost_ports is False:
            hint = "Every way in reaches the sandbox's loopback. Use allowPublicTraffic."
            raise UnsupportedError("network.exposeLocalhostPorts can't be false", hint)
        super()._refuse_what_cannot_be_honoured()


def as_rules(injections: list[Injection]) -> dict[str, object]:
    """Values never leave the server, so each header is shown with stars."""
    return {
        each.host.removeprefix("https://"): [
            {"transform": {"headers": dict.fromkeys(each.headers, "********")}}
        ]
        for each in injections
    }


def _range(text: str) -> Range | None:
    try:
        return ipaddress.ip_network(text.strip(), strict=False)
    except ValueError:
        return None


def _host(text: str) -> str:
    """Nothing else of Cloche's language of rules may come in by this door."""
    if text.lower() in (NONE, PACKAGES, PUBLIC) or not text or set(text) & set(" /,"):
        raise InvalidArgumentError(f"{text!r} is neither a host name, an address nor a range")
    return text.lower()


def _text(each: Range) -> str:
    return str(each) if each.version == 4 else f"[{each.network_address}]/{each.prefixlen}"


def _without(whole: Any, hole: Any) -> list[Range]:
    if whole.version != hole.version or not whole.overlaps(hole):
        return [whole]
    return [] if whole.subnet_of(hole) else sorted(whole.address_exclude(hole))
