"""Chooses a host. It weighs a few of those that fit, so its time does not grow with the fleet."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Collection

from cloche.control.fleet.directory import Directory, Node
from cloche.control.fleet.needs import Needs
from cloche.errors import CapacityError

_WEIGHED, _WEIGHED_IF_WARM, _MOST_KINDS = 4, 2, 1000
# In sandboxes for each CPU: all of the memory, a copy of what it starts from, a machine that is
# ready, and for a fork the parent's own host.
_MEMORY, _CACHED, _POOLED, _AT_HOME = 16, 2, 3, 0.6


class Placement:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._fitting: dict[Needs, list[Node]] = {}
        self._warm: dict[str, list[Node]] | None = None
        directory.on_refresh.append(self._forget)

    def _forget(self) -> None:
        self._fitting, self._warm = {}, None

    def fitting(self, needs: Needs) -> list[Node]:
        """Whether or not they have room."""
        if needs not in self._fitting:
            if len(self._fitting) > _MOST_KINDS:
                self._fitting.clear()
            nodes = self._directory.nodes.values()
            self._fitting[needs] = [it for it in nodes if it.takes_work and not needs.lacking(it)]
        return self._fitting[needs]

    def _with(self, key: str) -> list[Node]:
        if self._warm is None:
            self._warm = defaultdict(list)
            for node in filter(lambda each: each.takes_work, self._directory.nodes.values()):
                for each in node.report.cached:
                    self._warm[each].append(node)
        return self._warm.get(key, [])

    def choose(
        self,
        needs: Needs,
        avoid: Collection[str] = (),
        *,
        home: Node | None = None,
        runs: bool = True,
    ) -> Node:
        """It counts as having the sandbox from now on. One that is not to run needs no room."""

        def is_open(node: Node) -> bool:
            is_out = node.id in avoid or self._directory.is_shunned(node)
            return not (is_out or (runs and needs.short_of(node)))

        fitting, warm = self.fitting(needs), self._with(needs.warm or "")
        known = [*_some(warm, _WEIGHED_IF_WARM), *([home] if home and home.takes_work else [])]
        few = [*_some(fitting, _WEIGHED), *(each for each in known if not needs.lacking(each))]
        if not (found := [*filter(is_open, few)] or [*filter(is_open, fitting)]):
            raise self.why_none(needs)
        best = min(found, key=lambda each: _load(each, needs.warm, each is home))
        if runs:
            best.added += 1
            best.added_mib += needs.size_on(best).memory_mib
        return best

    def why_none(self, needs: Needs) -> CapacityError:
        hosts = [each for each in self._directory.nodes.values() if each.row.role == "host"]

        def why(node: Node) -> str:
            if lacked := needs.lacking(node):
                return f"without {lacked}"
            if not node.takes_work or self._directory.is_shunned(node):
                return "being drained" if node.is_live and node.row.drained_by else "not answering"
            return f"short of {needs.short_of(node) or 'room'}"

        reasons = [f"{count} {text}" for text, count in Counter(map(why, hosts)).most_common(5)]
        said = f"of {len(hosts)}, there are {'; '.join(reasons)}" if hosts else "the fleet has none"
        hint = "Ask for less, give a queue_timeout, or add hosts. `cloche fleet status` lists them."
        return CapacityError(f"no host fits: {said}", hint)


def _some(nodes: list[Node], count: int) -> list[Node]:
    return random.sample(nodes, min(count, len(nodes)))


def _load(node: Node, warm: str | None, is_home: bool) -> float:
    """A parent's host has its image, though its last report may be from before it did."""
    report = node.report
    load = (report.running + node.added) / max(report.largest.cpus, 1)
    load += _MEMORY * (1 - report.free_mib / max(report.largest.memory_mib, 1))
    is_pooled = report.pools.get(warm or "", 0) > node.added
    is_cached = is_home or warm in report.cached
    return load - _AT_HOME * is_home - (_POOLED if is_pooled else _CACHED * is_cached)
