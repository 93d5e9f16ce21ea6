"""Every verdict. The gateway and `explain` both ask here."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cloche.network.policy import ranges
from cloche.network.policy.document import PACKAGES, PUBLIC, Entry, Policy
from cloche.network.policy.hosts import SANDBOXES, Address, Host, Target, Url, shown
from cloche.network.policy.rules import Rule

_EVERYWHERE = Rule("*", preset=PUBLIC)
_REMEMBERED = 256


class Care(enum.IntEnum):
    """How closely the gateway must look at a connection in order to hold it to the policy."""

    NONE = 0
    NAMES = 1
    """If it is TLS or HTTP, the name in it must be the destination's."""
    WEB = 2
    """And it must be one of those."""
    REQUESTS = 3
    """And each request is judged, so TLS is opened."""


@dataclass(frozen=True)
class Verdict:
    """`wanted` is a rule that would allow what is refused, if one would."""

    allowed: bool
    reason: str
    rule: Rule | None = None
    care: Care = Care.NONE
    wanted: str | None = None
    hint: str | None = None

    @property
    def handler(self) -> Url | None:
        return self.rule.handler if self.allowed and self.rule else None


class Refused(Exception):
    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict.reason)
        self.verdict = verdict

    @classmethod
    def because(cls, reason: str, hint: str | None = None) -> Refused:
        return cls(Verdict(False, reason, hint=hint))


def upheld(verdict: Verdict) -> Verdict:
    if not verdict.allowed:
        raise Refused(verdict)
    return verdict


def _denied_by(rule: Rule, what: object) -> Verdict:
    return Verdict(False, f"the rule {rule.label!r} denies {what}", rule)


def _allowed_by(rule: Rule, what: object, care: Care) -> Verdict:
    return Verdict(True, f"the rule {rule.label!r} allows {what}", rule, care)


class Judge:
    """`listed` holds the operator's exceptions to the closed ranges."""

    def __init__(self, policy: Policy, packages: Sequence[Rule], listed: Sequence[Rule]) -> None:
        def expanded(entries: Sequence[Entry]) -> list[Rule]:
            presets = {PACKAGES: packages, PUBLIC: [_EVERYWHERE]}
            return [r for e in entries for r in (presets[e] if isinstance(e, str) else [e])]

        self.policy, self._listed = policy, listed
        self._allow, self._deny = expanded(policy.allow), expanded(policy.deny)
        self._verdicts: dict[Target, Verdict] = {}

    def _allowing(self, target: Target) -> list[Rule]:
        is_sandbox = isinstance(target.host, str) and target.host.endswith(SANDBOXES)
        rules = (rule for rule in self._allow if (rule.scheme == "sandbox") == is_sandbox)
        return [rule for rule in rules if rule.allows(target)]

    def may_look_up(self, name: str) -> bool:
        """Only a name that a rule allows by name is told to a resolver, so DNS is no tunnel."""
        for rule in self._deny:
            if rule.names(name) and not (rule.ports or rule.scheme or rule.is_about_requests):
                return False
        return not name.endswith(SANDBOXES) and any(
            rule.names(name) and not rule.handler for rule in self._allow
        )

    def may_reach(self, host: Host) -> bool:
        """On some port, in some way."""
        if isinstance(host, str):
            return self.may_look_up(host)
        return any(rule.names(host) for rule in self._allow)

    def has_handler(self, host: Host) -> bool:
        return any(rule.handler and rule.names(host) for rule in self._allow)

    def sandbox_at(self, target: Target) -> str | None:
        rule = self.connection(target).rule
        return str(rule.host) if rule and rule.scheme == "sandbox" else None

    def connection(self, target: Target) -> Verdict:
        if not (verdict := self._verdicts.get(target)):
            if len(self._verdicts) >= _REMEMBERED:
                self._verdicts.clear()
            verdict = self._verdicts[target] = self._connection(target)
        return verdict

    def _connection(self, target: Target) -> Verdict:
        denying = [rule for rule in self._deny if rule.denies(target)]
        for rule in denying:
            if not rule.is_about_requests or target.protocol == "udp":
                return _denied_by(rule, target)
        if not (allowing := self._allowing(target)):
            return Verdict(False, f"no rule allows {target}", wanted=str(target))
        whole = [rule for rule in allowing if not rule.is_about_requests]
        if denying or not whole or any(rule.handler for rule in allowing):
            return _allowed_by((whole or allowing)[0], target, Care.REQUESTS)
        rule = min(whole, key=lambda each: _care_for(each, target))
        least = Care.NAMES if any(each.is_about_names for each in self._deny) else Care.NONE
        care = max(_care_for(rule, target), Care.NONE if rule.scheme == "sandbox" else least)
        return _allowed_by(rule, target, care)

    def name(self, target: Target, claimed: Host, where: str) -> None:
        """`claimed` is in the guest's TLS or HTTP. Raises Refused."""
        if claimed == target.host:
            return
        if isinstance(target.host, str):
            raise Refused.because(
                f"{where} names {shown(claimed)}, but the connection is to {target.host}",
                "Connect to the name that the request is for.",
            )
        for rule in self._deny:
            if rule.is_about_names and rule.denies(replace(target, host=claimed)):
                raise Refused(_denied_by(rule, shown(claimed)))

    def address(self, target: Target, address: Address, is_own: bool) -> None:
        """Of a target that is allowed, after resolving. Raises Refused."""
        there = replace(target, host=address)
        for rule in self._deny:
            if not (isinstance(rule.host, str) or rule.is_about_requests) and rule.denies(there):
                raise Refused(_denied_by(rule, f"{address}, the address of {shown(target.host)}"))
        kind = ranges.closed_kind(address) or ("this host's own" if is_own else None)
        places = (target.host, address, *ranges.forms_of(address)[1:2])
        if kind and not any(
            rule.has_port(target.port) and any(map(rule.names, places)) for rule in self._listed
        ):
            what = f"{address} is" if address == target.host else f"{target.host} is at {address},"
            entry = str(replace(there, protocol="tcp"))
            raise Refused.because(
                f"{what} {kind} address, which is closed under every policy",
                f'The operator can put network.allow_private = ["{entry}"] in config.toml, under '
                "CLOCHE_HOME, and then run `cloche server stop`.",
            )

    def request(self, target: Target, methods: set[str], path: str, handlers: bool) -> Verdict:
        """`methods` has the request's own, and any that it asks to be taken for."""
        if not (verdict := self.connection(target)).allowed or verdict.care < Care.REQUESTS:
            return verdict
        what = f"{','.join(sorted(methods))} {target}{path[:256]}"
        for rule in self._deny:
            if rule.denies(target) and rule.denies_request(methods, path):
                return _denied_by(rule, what)
        allowing = self._allowing(target)
        fitting = [rule for rule in allowing if rule.allows_request(methods, path)]
        if not fitting:
            return Verdict(False, f"no rule allows {what}", wanted=what)
        # No odd spelling of a request may take it past its handler.
        handled = (r for r in allowing if r.handler and r.denies_request(methods, path))
        rule = next(handled, fitting[0])
        return _allowed_by(rule if handlers else replace(rule, handler=None), what, Care.REQUESTS)


def _care_for(rule: Rule, target: Target) -> Care:
    if rule.is_for_the_web:
        return Care.WEB
    if rule.scheme or not rule.is_about_names:
        return Care.NONE
    return Care.WEB if target.port in (80, 443) else Care.NAMES
