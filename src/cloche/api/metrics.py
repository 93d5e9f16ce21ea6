"""What Prometheus is told."""

from __future__ import annotations

from collections import Counter as Counts
from collections import defaultdict
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cloche.control.oversight import Oversight

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Metrics(Collector):
    def __init__(self, books: Oversight, pools: Callable[[], dict[str, int]]) -> None:
        self._books, self._pools, self.registry = books, pools, CollectorRegistry()
        ours, what = self.registry, "Requests that were answered."
        self._requests = Counter("cloche_requests", what, ["operation", "status"], registry=ours)
        what = "Until an answer's first byte."
        self._seconds = Histogram(
            "cloche_request_seconds", what, ["operation"], buckets=_BUCKETS, registry=ours
        )
        ProcessCollector(registry=ours)
        ours.register(self)

    def count(self, operation: str, status: int, seconds: float) -> None:
        self._requests.labels(operation, status).inc()
        self._seconds.labels(operation).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        books = self._books
        running, cores, memory = (defaultdict[str, float](float) for _ in range(3))
        for key, history in books.metering.history.items():
            if owner := books.owners.get(key):
                running[owner.team_id] += 1
                cores[owner.team_id] += books.metering.cores_in_use(key)
                memory[owner.team_id] += history[-1].memory_bytes
        spending = dict.fromkeys(books.spending.warnings, 1) | dict.fromkeys(
            books.spending.stopped, 2
        )
        for name, what, values in (
            ("sandboxes", "In any state.", Counts(each.team_id for each in books.owners.values())),
            ("sandboxes_running", "Those that have a machine.", running),
            ("cpu_cores", "In use, as last measured.", cores),
            ("memory_bytes", "In use, as last measured.", memory),
            ("creates_waiting", "In the queue.", {k: len(v) for k, v in books.queue.lines.items()}),
            ("spend_state", "1 past the warning, and 2 at the limit.", spending),
        ):
            family = GaugeMetricFamily(f"cloche_{name}", what, labels=["team"])
            for team in books.teams.by_id.values():
                family.add_metric([team.name], values.get(team.id, 0))
            yield family
        pools = GaugeMetricFamily(
            "cloche_pool_ready", "Restored ahead of demand.", labels=["engine"]
        )
        for engine, count in self._pools().items():
            pools.add_metric([engine], count)
        yield pools
