"""What the host asks of an engine. All else goes through the agent, and is written once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

Isolation = Literal["kvm", "gvisor", "emulated"]
Reason = Literal[
    "out_of_memory", "process_limit", "agent_exited", "engine_exited", "kernel_panic", "powered_off"
]


@dataclass(frozen=True)
class Ending:
    """`console` is the last that the engine and the guest said. It is text from a hostile guest."""

    reason: Reason
    console: str


@dataclass(frozen=True)
class Size:
    cpus: int = 2
    memory_mib: int = 2048
    disk_mib: int = 10240


@dataclass(frozen=True)
class HostFolder:
    path: Path
    read_only: bool


@dataclass(frozen=True)
class MachineSpec:
    """`build` is the digest of the engine's program: only that one can restore its checkpoints.

    Each of `mounts` is a folder of the host's, or the size in MiB of a blank file system. The
    agent finds them by number: see wire/layers.py.
    """

    build: str
    image: Path
    size: Size
    max_tasks: int
    agent_argv: Sequence[str]
    nested: bool = False
    mounts: Sequence[HostFolder | int] = ()


class Gauges(Protocol):
    """What a machine takes of the host, with its engine. Without a cgroup, these are slow."""

    def cpu_seconds(self) -> float: ...

    def memory_bytes(self) -> int: ...

    def disk_bytes(self) -> int: ...


class Machine(Protocol):
    """It outlives the server process, and so does its channel."""

    id: str
    has_own_clock: bool
    polls: bool
    """Whether it takes CPU while its guest has nothing to do."""

    @property
    def footprint(self) -> Gauges: ...

    def open_channel(self) -> tuple[int, int]:
        """Non-blocking descriptors to read from the agent and to write to it."""

    async def load(self, checkpoint: Path) -> None:
        """Precondition: it came from prepare(), and has not been loaded."""

    async def checkpoint(self, folder: Path) -> None:
        """Save memory and disk in an empty folder. The machine goes on, even after a failure."""

    def freeze(self) -> None:
        """Take no CPU until thaw(). Precondition: its guest has nothing to do."""

    def thaw(self) -> None:
        """Costs nothing unless it is frozen, by this server or an earlier one."""

    async def ended(self) -> Ending:
        """Watch over the machine until it is gone, and tell why, if it was not destroyed."""

    async def destroy(self) -> None:
        """Free all that it holds. Works in every state, and more than once."""


class Engine(Protocol):
    """A `whole_machine` has a Linux kernel of its own, and so can run an init and containers."""

    name: str
    whole_machine: bool
    mounts_host_folders: bool
    warm_up: Sequence[str]
    """The command that a template runs before it is saved."""

    @property
    def isolation(self) -> Isolation: ...

    def why_not_nested(self) -> str | None:
        """Why its guests can't have virtualisation, if they can't."""

    def cpu_features(self) -> Sequence[str]:
        """Those of this host's that a checkpoint may depend on."""

    def bytes_to_restore(self, checkpoint: Path) -> int:
        """About how much of the host's memory each clone takes at once."""

    async def version(self, build: str) -> str: ...

    def has_build(self, build: str) -> bool: ...

    async def boot(self, spec: MachineSpec) -> Machine: ...

    async def restore(self, spec: MachineSpec, checkpoint: Path) -> Machine: ...

    async def prepare(self, spec: MachineSpec) -> Machine:
        """The part of a restore that needs no checkpoint. The machine's load() does the rest."""

    async def adopt(self, machine_id: str) -> Machine | None:
        """A machine that an earlier server started, if it still runs."""
