"""This host's engines, and which of them a sandbox gets."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from cloche.engines.footprint import Footprints
from cloche.engines.gvisor.engine import GvisorEngine
from cloche.engines.interface import Engine, Isolation
from cloche.engines.microvm.accelerator import EMULATION, KVM
from cloche.engines.microvm.engine import MicrovmEngine
from cloche.engines.microvm.probation import Probation
from cloche.errors import SnapshotUnusableError, UnsupportedError

BUILDER: Isolation = "gvisor"
"""Images are built under it on every host, so that they come out the same."""

_EMULATE = (
    "`cloche doctor` says more. For code that you trust, the operator can allow emulation, which "
    "is slow and is no security boundary: CLOCHE_ALLOW_EMULATION=1, or microvm.allow_emulation."
)


class Roster:
    def __init__(self, footprints: Footprints, builds: Mapping[str, Path], verdict: Path) -> None:
        self.footprints, self.kvm = footprints, Probation(verdict)
        engines: list[Engine] = [
            GvisorEngine(footprints, builds["gvisor"]),
            MicrovmEngine(footprints, builds["microvm"], KVM),
            MicrovmEngine(footprints, builds["microvm"], EMULATION),
        ]
        self._engines = {each.isolation: each for each in engines}

    def __getitem__(self, isolation: Isolation) -> Engine:
        return self._engines[isolation]

    def choose(self, name: str | None = None, may_emulate: bool = False) -> Engine:
        """Emulation is never the default."""
        if name not in (None, "gvisor", "microvm"):
            raise UnsupportedError(f"there is no engine {name!r}", "Use 'microvm' or 'gvisor'.")
        problem = self.kvm.problem()
        if name == "gvisor" or (problem and not name):
            return self["gvisor"]
        if problem and not may_emulate:
            raise UnsupportedError(f"the engine 'microvm' needs KVM, and {problem}", _EMULATE)
        return self["emulated" if problem else "kvm"]

    def check_memory(self, saved_under: Isolation, name: str | None, may_emulate: bool) -> None:
        """Saved memory goes on only under the isolation that it had."""
        cannot = "the snapshot's memory can't run here"
        if name not in (None, saved_by := self[saved_under].name):
            raise SnapshotUnusableError(f"{cannot}: the engine {saved_by!r} made it, not {name!r}")
        if saved_under == "kvm" and (problem := self.kvm.problem()):
            raise SnapshotUnusableError(f"{cannot}: it needs KVM, and {problem}")
        if saved_under == "emulated" and not may_emulate:
            raise SnapshotUnusableError(
                f"{cannot}: it was made under emulation, which is not allowed",
                f"Set CLOCHE_ALLOW_EMULATION=1. {SnapshotUnusableError.default_hint}",
            )

    def probation_of(self, engine: Engine) -> Probation | None:
        """If it has yet to show that it works on this host."""
        return self.kvm if engine.isolation == "kvm" and not self.kvm.was_tried() else None

    def check_features(
        self, engine: Engine, *, whole: str | None, nested: bool, otherwise: str = ""
    ) -> None:
        """`whole` names an option that needs a kernel of the guest's own."""
        needs = whole or ("the option 'nested'" if nested else None)
        if needs and not engine.whole_machine:
            if nested and (problem := self.kvm.problem()):
                otherwise = f"It needs KVM too, and {problem}."
            raise UnsupportedError(
                f"{needs} needs the engine 'microvm', and this sandbox's would be {engine.name!r}",
                f"Give engine='microvm', or --engine microvm. {otherwise}".strip(),
            )
        if nested and (why := engine.why_not_nested()):
            raise UnsupportedError(f"the option 'nested' can't be honoured: {why}")
