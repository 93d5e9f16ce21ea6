"""Whether this host can give a size. Sizes are ceilings, so they may add up to more than it has."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from cloche.engines.interface import Size
from cloche.errors import CapacityError, DiskFullError
from cloche.system.processes_unsafe import kib_fields

_SPARE_MEMORY_MIB = 256
_IDLE_GUEST_MIB = 48
_SPARE_DISK_MIB = 32


class MemoryShortError(CapacityError):
    """Putting other sandboxes to sleep would help."""


class TooLargeError(CapacityError):
    """No wait for room would help."""


class Capacity:
    def __init__(self, folder: Path, overcommit: float) -> None:
        self._folder, self._overcommit = folder, overcommit
        self.promised: dict[str, Size] = {}
        self.on_release: Callable[[], None] = lambda: None
        self.largest = Size(
            cpus=len(os.sched_getaffinity(0)),
            memory_mib=kib_fields("/proc/meminfo")["MemTotal"] >> 20,
            disk_mib=shutil.disk_usage(folder).total >> 20,
        )

    def size(self, asked: dict[str, int], otherwise: Size | None = None) -> Size:
        """What is not asked for is the default, or all that the host has if that is less."""
        largest = vars(self.largest)
        for key, value in asked.items():
            if value > largest[key]:
                raise TooLargeError(
                    f"{key}={value} is more than this host has", f"Ask for {largest[key]} or less."
                )
        return Size(**{k: min(v, largest[k]) for k, v in vars(otherwise or Size()).items()} | asked)

    def check_room(self, count: int = 1, each_mib: int = 0) -> None:
        """By what is measured now."""
        available = kib_fields("/proc/meminfo")["MemAvailable"] >> 20
        if available < (needed := _SPARE_MEMORY_MIB + count * (_IDLE_GUEST_MIB + each_mib)):
            raise MemoryShortError(
                f"this needs {needed} MiB of memory, and the host has {available}"
            )
        self.check_disk()

    def check_disk(self) -> None:
        if shutil.disk_usage(self._folder).free >> 20 < _SPARE_DISK_MIB:
            raise DiskFullError(f"the host's disk has less than {_SPARE_DISK_MIB} MiB free")

    def check_plenty(self) -> None:
        """For what is only made ahead of demand, and must leave room for what is asked for."""
        if kib_fields("/proc/meminfo")["MemAvailable"] >> 20 < self.largest.memory_mib // 4:
            raise CapacityError("less than a quarter of the host's memory is available")

    @contextlib.contextmanager
    def admit(self, ids: Collection[str], size: Size) -> Iterator[None]:
        """The promise stands after the block, unless that fails."""
        total = sum(each.memory_mib for each in self.promised.values()) + len(ids) * size.memory_mib
        if total > self.largest.memory_mib * self._overcommit:
            fits_alone = len(ids) * size.memory_mib <= self.largest.memory_mib * self._overcommit
            raise (MemoryShortError if fits_alone else CapacityError)(
                f"sandboxes' memory would add up to {total} MiB, which is over "
                f"{self._overcommit:g} times the host's",
                "Pause or delete some, ask for less memory_mib, or raise limits.memory_overcommit.",
            )
        self.check_room(len(ids))
        for each in ids:
            self.promise(each, size)
        try:
            yield
        except BaseException:
            for each in ids:
                self.release(each)
            raise

    def promise(self, sandbox_id: str, size: Size) -> None:
        self.promised[sandbox_id] = size

    def release(self, sandbox_id: str) -> None:
        if self.promised.pop(sandbox_id, None):
            self.on_release()
