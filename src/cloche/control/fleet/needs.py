"""What a sandbox needs of a host, and what a host lacks of that."""

from __future__ import annotations

from dataclasses import dataclass, field

from cloche.control.books.owners import Owner
from cloche.control.fleet.directory import Node
from cloche.engines.interface import Size
from cloche.errors import CapacityError

_SPARE_MIB, _IDLE_GUEST_MIB, _SPARE_DISK_MIB = 256, 48, 64


@dataclass(frozen=True)
class Needs:
    """A size of 0 is the host's default. With an `isolation`, it is for saved memory.

    `warm` is a snapshot, a template or an image that the host had better have already. With a
    `waiter`, a create waits for room for `patience` seconds.
    """

    size: Size = Size(0, 0, 0)  # noqa: RUF009
    region: str | None = None
    labels: tuple[tuple[str, str], ...] = ()
    architecture: str | None = None
    engine: str | None = None
    may_emulate: bool = False
    nested: bool = False
    isolation: str | None = None
    features: frozenset[str] = frozenset()
    warm: str | None = field(default=None, compare=False)
    waiter: Owner | None = field(default=None, compare=False)
    patience: float = field(default=0, compare=False)

    def size_on(self, node: Node | None) -> Size:
        usual, largest = vars(Size()), vars(node.report.largest if node else Size())
        return Size(
            **{key: it or min(usual[key], largest[key]) for key, it in vars(self.size).items()}
        )

    def lacking(self, node: Node) -> str | None:
        """What no wait would give it, in words that follow "lack"."""
        report = node.report
        if self.region not in (None, report.region):
            return f"the region {self.region!r}"
        for key, value in self.labels:
            if node.labels.get(key) != value:
                return f"the label {key}={value}"
        if self.architecture not in (None, report.architecture):
            return f"the architecture {self.architecture}"
        for key, value in vars(self.size).items():
            if value > getattr(report.largest, key):
                return f"{key}={value}"
        may_emulate = self.may_emulate or report.emulates_for_all
        offered = {each for each in report.features if each != "emulated" or may_emulate}
        if self.engine == "microvm" and not offered - {"gvisor"}:
            return "KVM, which the engine 'microvm' needs"
        if self.nested and not report.nests:
            return "nested virtualisation"
        for isolation, features in report.features.items() if self.isolation else ():
            if isolation == self.isolation and isolation in offered:
                missing = ", ".join(sorted(self.features - features)[:8])
                return (
                    f"the CPU features that the memory was saved with ({missing})"
                    if missing
                    else None
                )
        return (
            self.isolation and f"the isolation {self.isolation!r}, under which the memory was saved"
        )

    def short_of(self, node: Node) -> str | None:
        """What it has too little of now."""
        report = node.report
        if report.free_mib < _SPARE_MIB + (node.added + 1) * _IDLE_GUEST_MIB:
            return "free memory"
        if report.unpromised_mib < node.added_mib + self.size_on(node).memory_mib:
            return "memory that is not promised to others"
        return "free disk" if report.free_disk_mib < _SPARE_DISK_MIB else None


class Elsewhere(CapacityError):
    """Nothing has been done, and the request is for that host, or for one with those needs."""

    def __init__(self, message: str, where: Needs | str) -> None:
        super().__init__(message, "Try again.")
        self.where = where
