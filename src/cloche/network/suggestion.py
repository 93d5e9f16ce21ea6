"""The smallest allowlist that covers a log."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from cloche.network.logbook import Entry
from cloche.network.policy.document import Policy
from cloche.network.policy.hosts import SANDBOXES, parse_host
from cloche.network.policy.rules import Rule, exactly

_LACKED = "no rule allows "


def suggest(entries: Iterable[Entry], policy: Policy, *, refused: bool) -> Policy:
    """One rule for each host and protocol. A name that was only looked up gets the web's ports.

    Rules about requests stay as narrow as they were, and so does the rest of the policy. What no
    rule could have allowed is left out.
    """
    ports: dict[tuple[str, str], set[int]] = defaultdict(set)
    kept: dict[Rule, None] = {}
    looked_up = set()
    present = {rule.text: rule for rule in policy.allow if isinstance(rule, Rule)}
    for entry in entries:
        is_allowed = entry.verdict == "allowed"
        if not (is_allowed or (refused and entry.reason.startswith(_LACKED))):
            continue
        if entry.protocol == "dns":
            looked_up |= set() if entry.error else {entry.host}
            continue
        text = (entry.rule or "") if is_allowed else entry.reason.removeprefix(_LACKED)
        with contextlib.suppress(ValueError):
            if not (rule := present.get(text) or Rule.parse(text)).is_about_requests:
                protocol = "tcp" if entry.protocol == "http" else entry.protocol
                scheme = protocol if protocol != "tcp" or rule.scheme == "tcp" else ""
                ports[entry.host, scheme].update(filter(None, [entry.port]))
            elif entry.protocol == "http":
                kept[rule] = None
    for name in looked_up - {host for host, _ in ports}:
        ports[name, ""] = {80, 443}
    rules = [_rule(*key, numbers) for key, numbers in sorted(ports.items())]
    return replace(policy, allow=(*rules, *kept))


def _rule(name: str, scheme: str, numbers: set[int]) -> Rule:
    runs: list[tuple[int, int]] = []
    for port in sorted(numbers):
        runs.append((runs.pop()[0] if runs and runs[-1][1] == port - 1 else port, port))
    if name.endswith(SANDBOXES) and not scheme:
        return Rule(name.removesuffix(SANDBOXES), "sandbox", tuple(runs))
    return Rule(exactly(parse_host(name)), scheme or None, tuple(runs))
