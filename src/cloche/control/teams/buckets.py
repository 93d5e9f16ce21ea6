"""Rates by the minute. A minute's worth may come at once."""

from __future__ import annotations

import time
from collections.abc import Mapping

_MINUTE, _SWEPT_AT = 60, 10_000


class Buckets:
    def __init__(self) -> None:
        self._full_at: dict[str, float] = {}
        self._sweep_at = _SWEPT_AT

    def take(self, rates: Mapping[str, int]) -> tuple[str, float] | None:
        """One from each bucket. Or else none, and it gives the emptiest and the seconds to wait."""
        now = time.monotonic()
        after = {
            k: max(self._full_at.get(k, now), now) + _MINUTE / rate for k, rate in rates.items()
        }
        emptiest = max(after, key=after.__getitem__)
        if (wait := after[emptiest] - now - _MINUTE) > 1e-6:
            return emptiest, wait
        self._full_at |= after
        if len(self._full_at) > self._sweep_at:
            self._full_at = {key: when for key, when in self._full_at.items() if when > now}
            self._sweep_at = 2 * len(self._full_at) + _SWEPT_AT
        return None
