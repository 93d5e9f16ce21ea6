"""A policy under its team's ceiling: only what both allow gets out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from cloche.network.policy.document import Policy
from cloche.network.policy.hosts import SANDBOXES, Address, Host, Target
from cloche.network.policy.judge import Care, Judge, Refused, Verdict
from cloche.network.policy.rules import Rule

HINT = "The team's network ceiling is the operator's to change, with `cloche team set`."


def _over(refusal: Verdict) -> Verdict:
    return Verdict(False, f"under the team's ceiling, {refusal.reason}", hint=HINT)


def _leaves_the_team(target: Target) -> bool:
    return not (isinstance(target.host, str) and target.host.endswith(SANDBOXES))


class CappedJudge(Judge):
    def __init__(
        self, policy: Policy, packages: Sequence[Rule], listed: Sequence[Rule], ceiling: Judge
    ) -> None:
        super().__init__(policy, packages, listed)
        self._ceiling = ceiling

    def may_look_up(self, name: str) -> bool:
        return super().may_look_up(name) and self._ceiling.may_look_up(name)

    def _connection(self, target: Target) -> Verdict:
        if not ((own := super()._connection(target)).allowed and _leaves_the_team(target)):
            return own
        above = self._ceiling.connection(target)
        return replace(own, care=max(own.care, above.care)) if above.allowed else _over(above)

    def name(self, target: Target, claimed: Host, where: str) -> None:
        super().name(target, claimed, where)
        _ask(lambda: self._ceiling.name(target, claimed, where))

    def address(self, target: Target, address: Address, is_own: bool) -> None:
        super().address(target, address, is_own)
        _ask(lambda: self._ceiling.address(target, address, is_own))

    def request(self, target: Target, methods: set[str], path: str, handlers: bool) -> Verdict:
        own = super().request(target, methods, path, handlers)
        if not (own.allowed and _leaves_the_team(target)):
            return own
        if not (above := self._ceiling.request(target, methods, path, False)).allowed:
            return _over(above)
        # A handler is sent the request, so it is a way out too.
        if own.handler:
            above = self._ceiling.connection(there := own.handler.target)
            if not above.allowed or above.care == Care.REQUESTS:
                return _over(Verdict(False, f"no rule allows all of the handler's {there}"))
        return own


def _ask(ceiling: Callable[[], None]) -> None:
    try:
        ceiling()
    except Refused as refusal:
        raise Refused(_over(refusal.verdict)) from None


def wholly_over(rule: Rule, ceiling: Judge) -> bool:
    """Whether it is for one host, of which the ceiling allows nothing. A wider one is narrowed."""
    if rule.scheme == "sandbox" or rule.is_range or "*" in str(rule.host):
        return False
    host = rule.host if isinstance(rule.host, str) else rule.host.network_address
    return not all(
        map(ceiling.may_reach, [host, *([rule.handler.target.host] if rule.handler else [])])
    )
