"""What one sandbox's connections share: what it may do now, and what it is doing."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cloche.network.commons import Commons
from cloche.network.dialer import Dialer, Reach, explained
from cloche.network.http.replay import Budget
from cloche.network.logbook import Entry, Logbook
from cloche.network.meter import Meter
from cloche.network.policy.document import Policy
from cloche.network.policy.hosts import Target
from cloche.network.policy.judge import Judge, Refused
from cloche.network.secrets.credential import Credential
from cloche.network.secrets.injection import Injection
from cloche.network.sources import OfAnImage
from cloche.network.tally import Tally


@dataclass(frozen=True)
class Grant:
    """What a sandbox is given. `identity` is the claims about it that a handler gets."""

    policy: Policy = field(default_factory=Policy)
    secrets: Sequence[Credential] = ()
    identity: Mapping[str, object] = field(default_factory=dict)
    reach: Reach | None = None
    ceiling: Policy | None = None
    injections: Sequence[Injection] = ()

    @property
    def policies(self) -> list[Policy]:
        return [self.policy, *filter(None, [self.ceiling])]


class Scope:
    def __init__(self, commons: Commons, folder: Path) -> None:
        self.commons, self.sandbox_id, self.grant = commons, folder.name, Grant()
        self.dialer = Dialer(commons.uplink, Judge(self.grant.policy, [], []))
        self.handlers_dialer = Dialer(commons.uplink, commons.dialer.judge)
        self.logbook, self.meter, self.budget = Logbook(folder), Meter(Tally(folder)), Budget()
        self.http2_connections = 0
        self._leases: dict[Callable[[], object], tuple[Entry, asyncio.Task[object]]] = {}

    @property
    def judge(self) -> Judge:
        return self.dialer.judge

    @property
    def max_connections(self) -> int:
        most = self.commons.settings.max_connections
        return min(most, *(each.max_connections or most for each in self.grant.policies))

    def secrets_for(self, target: Target) -> list[Credential]:
        return [each for each in self.grant.secrets if each.covers(target)]

    def adds_to(self, target: Target) -> bool:
        """Whether requests there may gain anything, so that TLS has to be opened."""
        injects = any(each.rule.allows(target) for each in self.grant.injections)
        return injects or bool(self.secrets_for(target))

    def change(self, grant: Grant, image_sources: OfAnImage) -> None:
        """Cuts all that is under way and would not be begun now."""
        self.grant, self.dialer.reach = grant, grant.reach
        self.dialer.judge = self.commons.judge(grant.policy, image_sources, grant.ceiling)
        self.handlers_dialer.judge = self.commons.judge_of_handlers(image_sources, grant.ceiling)
        self.dialer.most = self.handlers_dialer.most = self.max_connections
        rates = (
            *(each.max_mb_per_s for each in grant.policies),
            self.commons.settings.max_mb_per_s,
        )
        self.meter.limit(min(filter(None, rates), default=None))
        for check, (entry, task) in list(self._leases.items()):
            try:
                check()
            except Refused as refusal:
                entry.error = f"it was cut: {refusal}"
                task.cancel()
        self.dialer.review()
        self.handlers_dialer.review()

    @contextlib.contextmanager
    def logged(
        self, entry: Entry, counts: Callable[[], tuple[int, int]], check: Callable[[], object]
    ) -> Iterator[None]:
        """This task is cancelled if, after a change, `check` raises Refused."""
        task = asyncio.current_task()
        assert task
        self._leases[check] = (entry, task)
        try:
            with self.logbook.following(entry, counts), noting_failure(entry):
                yield
        finally:
            del self._leases[check]


@contextlib.contextmanager
def noting_failure(entry: Entry) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        entry.judged(refusal.verdict)
        raise
    except OSError as error:
        entry.error = entry.error or explained(error)
        raise
