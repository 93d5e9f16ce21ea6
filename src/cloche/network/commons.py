"""What all of a host's gateways share, and what the operator has set for them."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from cloche.config import NetworkSettings
from cloche.errors import ConfigError, InvalidArgumentError, UnsupportedError
from cloche.network.authority import Authority
from cloche.network.dialer import Dialer, Uplink
from cloche.network.identity import Signer
from cloche.network.pings import why_no_pings
from cloche.network.policy.ceiling import CappedJudge
from cloche.network.policy.document import PACKAGES, PUBLIC, Policy
from cloche.network.policy.judge import Judge
from cloche.network.policy.rules import Rule
from cloche.network.sources import HostSources, OfAnImage, rules_for
from cloche.wire import frames


@dataclass(frozen=True)
class Furnishing:
    """What a guest's agent needs in order to write its network files."""

    content: bytes
    digest: str


def operators_rules(settings: NetworkSettings) -> tuple[list[Rule], list[Rule]]:
    """Those of network.packages, and of network.allow_private."""
    found: dict[str, list[Rule]] = {"packages": [], "allow_private": []}
    for key, rules in found.items():
        for text in getattr(settings, key):
            try:
                rules.append(rule := Rule.parse(text))
                if key == "allow_private" and (
                    isinstance(rule.host, str) or rule.is_about_requests
                ):
                    raise ValueError("it must be an address or a range, with ports or without")
            except ValueError as error:
                raise ConfigError(f"network.{key} has {text[:200]!r}: {error}") from None
    return [replace(r, preset=PACKAGES) for r in found["packages"]], found["allow_private"]


class Commons:
    def __init__(self, folder: Path, settings: NetworkSettings, sources: HostSources) -> None:
        self.settings, self.uplink = settings, Uplink(settings)
        added, self._private = operators_rules(settings)
        self._packages = [*rules_for(sources.urls()), *added]
        folder.mkdir(exist_ok=True)
        self.authority = Authority(folder / "authority.json")
        self.signer = Signer(folder / "signer.json")
        self.dialer = Dialer(self.uplink, Judge(Policy.parse(PUBLIC), [], self._private))
        """For OAuth and pulls: outside any sandbox's policy, and still not to closed ranges."""
        everywhere = [Rule.parse("0.0.0.0/0"), Rule.parse("::/0")]
        self.operators_dialer = Dialer(self.uplink, Judge(Policy.parse(PUBLIC), [], everywhere))
        """For a registry in a closed range that the operator has named."""
        trusted = [*self.uplink.trust.certificates, self.authority.certificate]
        content = frames.pack({"certificates": trusted, "settings": sources.for_guests()})
        self.furnishing = Furnishing(content, hashlib.sha256(content).hexdigest())

    def judge(
        self, policy: Policy, image_sources: OfAnImage, ceiling: Policy | None = None
    ) -> Judge:
        """What a user's image names opens no closed range, and widens no ceiling."""
        trusted = [*self._packages, *rules_for(image_sources.trusted)]
        exact = [rule for rule in trusted if "*" not in str(rule.host)]
        listed = [*self._private, *map(_on_its_own_ports, exact)]
        packages = [*trusted, *rules_for(image_sources.others)]
        if ceiling is None:
            return Judge(policy, packages, listed)
        return CappedJudge(policy, packages, listed, Judge(ceiling, trusted, listed))

    def judge_of_handlers(self, image_sources: OfAnImage, ceiling: Policy | None) -> Judge:
        if ceiling is None:
            return self.dialer.judge
        above = self.judge(ceiling, OfAnImage(image_sources.trusted))
        return CappedJudge(self.dialer.judge.policy, [], self._private, above)

    def check(self, policy: Policy) -> None:
        """Whether this host can honour it."""
        for key in ("max_connections", "max_mb_per_s"):
            asked, most = getattr(policy, key), getattr(self.settings, key)
            if asked and most and asked > most:
                raise InvalidArgumentError(
                    f"{key}={asked:g} is more than this host allows",
                    f"Ask for {most:g} or less, or raise network.{key} in config.toml.",
                )
        for rule in policy.allow:
            if isinstance(rule, Rule) and rule.scheme == "icmp" and (why := why_no_pings()):
                raise UnsupportedError(f"the rule {rule.text!r} can't be honoured: {why}")


def _on_its_own_ports(rule: Rule) -> Rule:
    return rule if rule.ports or rule.scheme else replace(rule, ports=((80, 80), (443, 443)))
