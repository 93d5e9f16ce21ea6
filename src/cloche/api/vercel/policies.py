"""Vercel's network policies, as Cloche's own and the headers that go with one."""

from __future__ import annotations

import ipaddress
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from cloche.api.vercel.bodies import Body
from cloche.api.vercel.refusals import unsupported
from cloche.errors import InvalidArgumentError
from cloche.network.policy.document import MAX_RULES, NONE, PACKAGES, PUBLIC, Document, Policy
from cloche.network.policy.rules import METHODS
from cloche.network.secrets.injection import Injection

_ONLY_PREFIXES = "the gateway matches by method and by the start of the path"


def _domain(text: str) -> str:
    """Cloche's rules have more forms, which a domain must not be taken for."""
    if not re.fullmatch(r"[\w.*-]{1,255}", text) or text.lower() in (NONE, PACKAGES, PUBLIC):
        raise ValueError(f"{text[:100]!r} is not a domain")
    return text


def _subnet(text: str) -> str:
    ipaddress.ip_network(text, strict=False)
    return text


Domain = Annotated[str, AfterValidator(_domain)]
Domains = Annotated[list[Domain], Field(max_length=MAX_RULES)]
Ranges = Annotated[list[Annotated[str, AfterValidator(_subnet)]], Field(max_length=MAX_RULES)]


class Matcher(Body):
    starts_with: str | None = Field(None, max_length=1024)
    exact: str | None = None
    regex: str | None = None


class Match(Body):
    path: Matcher | None = None
    method: list[str] | None = Field(None, min_length=1)
    query_string: Any = None
    headers: Any = None

    def rule_for(self, domain: str) -> str:
        path = self.path or Matcher()
        others = {"queryString": self.query_string, "headers": self.headers}
        for name, given in (others | {"path.exact": path.exact, "path.regex": path.regex}).items():
            if given is not None:
                raise unsupported(f"a rule's match.{name}", _ONLY_PREFIXES)
        start, methods = path.starts_with or "/", [each.upper() for each in self.method or ()]
        if not re.fullmatch(r"/[^*?#\s]*", start) or not set(methods) <= set(METHODS):
            raise InvalidArgumentError(
                "match.path.startsWith must begin with / and have no *, ?, # or space, and "
                "match.method must name HTTP methods"
            )
        return f"{','.join(methods)} https://{domain}:1-65535{start}*".strip()


class Transform(Body):
    headers: dict[str, str] = Field({}, repr=False)


class RequestRule(Body):
    match: Match | None = None
    transform: list[Transform] = Field([])
    forward_url: Any = Field(None, alias="forwardURL")
    response: Any = None

    def headers(self) -> dict[str, str]:
        if self.forward_url is not None:
            raise unsupported("a rule's forwardURL", "its proxy expects a token signed by Vercel")
        if self.response is not None:
            raise unsupported("a rule's response", "the gateway makes no answers to order")
        return {name: value for each in self.transform for name, value in each.headers.items()}


class InjectionRule(Body):
    domain: Domain
    headers: dict[str, str] = Field(repr=False)
    match: Match | None = None


class Subnets(Body):
    allow: Ranges | None = None
    deny: Ranges | None = None


class NetworkPolicy(Body):
    """With `allow` and `subnets`, or in the older form, whose `mode` is "custom"."""

    mode: Literal["allow-all", "deny-all", "custom"] = "custom"
    allow: Domains | dict[Domain, list[RequestRule]] = Field([])
    subnets: Subnets = Field(Subnets())
    allowed_domains: Domains = Field([])
    allowed_cidrs: Ranges | None = Field(None, alias="allowedCIDRs")
    denied_cidrs: Ranges | None = Field(None, alias="deniedCIDRs")
    injection_rules: list[InjectionRule] = Field([])

    def _ranges(self) -> tuple[list[str], list[str]]:
        allowed = [*(self.subnets.allow or ()), *(self.allowed_cidrs or ())]
        return allowed, [*(self.subnets.deny or ()), *(self.denied_cidrs or ())]

    def _domains(self) -> list[str]:
        injected = (each.domain for each in self.injection_rules)
        return list(dict.fromkeys([*self.allow, *self.allowed_domains, *injected]))

    def _injected(self) -> list[InjectionRule]:
        """A domain's rules add up, unless one has a match. Then the first that fits counts."""
        found = list(self.injection_rules)
        for domain, rules in self.allow.items() if isinstance(self.allow, dict) else ():
            parts = [(each.match, each.headers()) for each in rules]
            if not any(match for match, _ in parts):
                merged = {name: value for _, each in parts for name, value in each.items()}
                parts = [(None, merged)] if merged else []
            found += [InjectionRule(domain=domain, headers=it, match=match) for match, it in parts]
        return found

    def document(self) -> Document:
        if self.mode != "custom":
            if self.model_fields_set - {"mode"}:
                raise InvalidArgumentError(f"the network policy {self.mode!r} takes no rules")
            return PUBLIC if self.mode == "allow-all" else NONE
        allowed, denied = (
            [str(ipaddress.ip_network(each, strict=False)) for each in ranges]
            for ranges in self._ranges()
        )
        domains = [PUBLIC if each == "*" else each for each in self._domains()]
        return Policy.parse({"allow": domains + allowed, "deny": denied}).dump()

    def injections(self) -> list[Injection]:
        """A host's own rules come before those of a wildcard that covers it."""
        rules = sorted(self._injected(), key=lambda it: ("*" in it.domain, -len(it.domain)))
        return [Injection((it.match or Match()).rule_for(it.domain), it.headers) for it in rules]

    def readback(self) -> dict[str, Any]:
        """It has no header's value, and nothing that a match compares with."""
        rules = [
            {"domain": each.domain, "headerNames": list(each.headers)}
            | (
                {"matchDimensions": [*each.match.model_dump(exclude_none=True)]}
                if each.match
                else {}
            )
            for each in self._injected()
        ]
        allowed, denied = self._ranges()
        lists = {"allowedDomains": self._domains(), "injectionRules": rules}
        lists |= {"allowedCIDRs": allowed, "deniedCIDRs": denied}
        return {"mode": self.mode} | {name: each for name, each in lists.items() if each}


def readback_of(document: Document) -> dict[str, Any]:
    """Of a policy that was set by the native API, whose rules stand for the domains."""
    if document in (PUBLIC, NONE):
        return {"mode": "allow-all" if document == PUBLIC else "deny-all"}
    policy = Policy.parse(document)
    allow, deny = (
        [each if isinstance(each, str) else each.text for each in entries]
        for entries in (policy.allow, policy.deny)
    )
    return {"mode": "custom", "allowedDomains": allow} | ({"deniedCIDRs": deny} if deny else {})
