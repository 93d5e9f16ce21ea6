"""Turns what was asked for into what a machine is made of, or says why it can't be had."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field

from cloche.engines.interface import Engine, Size
from cloche.engines.roster import Roster
from cloche.errors import (
    EngineError,
    GuestError,
    InvalidArgumentError,
    SandboxEndedError,
    SetupPendingError,
    UnsupportedError,
)
from cloche.host.boots import Boots
from cloche.host.guest import destroyed_after
from cloche.host.makeup import Makeup, Mount, checked_mounts
from cloche.host.setup import Need, Setup
from cloche.host.snapshots import Snapshots
from cloche.images import runtime
from cloche.images.recipes import DEFAULT, RECIPES

NO_INIT = "none"


@dataclass(frozen=True)
class Order:
    """None is the default, or the snapshot's own. `memory` is False for its files alone.

    `image` is a name. Unless that is a built-in one, `root` is the digest of its root image.
    `volumes` has the key of the volume that fills the mount at each path. `had` is the makeup of a
    stopped sandbox that is to start again. `keeps_copies` is about a snapshot's copies of volumes.
    """

    size: Size
    env: dict[str, str] = field(default_factory=dict)
    engine: str | None = None
    image: str | None = None
    root: str | None = None
    init: str | None = None
    nested: bool | None = None
    snapshot: str | None = None
    memory: bool = False
    may_emulate: bool = False
    will_recur: bool = True
    mounts: tuple[Mount, ...] = ()
    volumes: dict[str, str] = field(default_factory=dict)
    had: Makeup | None = None
    keeps_copies: bool = True


class Planner:
    def __init__(
        self, roster: Roster, setup: Setup, boots: Boots, snapshots: Snapshots, usual: Size
    ) -> None:
        self._roster, self._setup, self._usual = roster, setup, usual
        self._boots, self._snapshots = boots, snapshots
        self._on_trial = asyncio.Lock()

    def need(self, order: Order) -> Need:
        """What set-up must provide. Precondition: the order is not for a snapshot's memory."""
        engine = self._roster.choose(order.engine, order.may_emulate)
        if order.snapshot is not None or order.had:
            return Need(engine, None)
        # Other images take the package managers' own sources from the default one.
        recipe = DEFAULT if order.root or not order.image else RECIPES[order.image]
        if recipe.init:
            self._roster.check_features(engine, whole=f"the image {recipe.name!r}", nested=False)
        return Need(engine, recipe)

    async def makeup(self, order: Order, wait_for_setup: bool = True) -> Makeup:
        saved = self._snapshots.manifest(order.snapshot).makeup if order.snapshot else order.had
        if saved and order.memory:
            return self._as_saved(order, saved)
        need = self.need(order)
        engine, source = self._roster.choose(order.engine, order.may_emulate), saved or need.recipe
        init = None if order.init == NO_INIT else order.init or (source.init if source else None)
        nested = bool(saved and saved.nested) if order.nested is None else order.nested
        otherwise = f"Or give init={NO_INIT!r}, or --init {NO_INIT}." if init and saved else ""
        whole = init and f"init={init!r}"
        self._roster.check_features(engine, whole=whole, nested=nested, otherwise=otherwise)
        mounts = _mounts(order, saved, engine)
        if not wait_for_setup and self._setup.is_pending(need):
            raise SetupPendingError("this server has yet to fetch the engine or build the image")
        build, image = await self._setup.ready(need)
        made_of = {"engine": engine.name, "isolation": engine.isolation, "build": build}
        plain = Makeup.model_validate(
            made_of | {"image": saved.image if saved else order.root or image, "size": self._usual}
        )
        if not await self._works(engine, plain):
            return await self.makeup(order, wait_for_setup)
        own = {"size": order.size, "init": init, "nested": nested, "mounts": mounts}
        return plain.model_copy(update=own)

    def _as_saved(self, order: Order, saved: Makeup) -> Makeup:
        self._roster.check_memory(saved.isolation, order.engine, order.may_emulate)
        if order.mounts:
            raise InvalidArgumentError(
                "a snapshot's memory runs only with the mounts that it had",
                "Leave out `volumes`, or take its files alone: memory=False, or `--files-only`.",
            )
        had = vars(saved.size) | {"init": saved.init or NO_INIT, "nested": saved.nested}
        asked = vars(order.size) | {"init": order.init, "nested": order.nested}
        if changed := [key for key, value in asked.items() if value not in (None, had[key])]:
            raise InvalidArgumentError(
                "a snapshot's memory runs only with the size and options that it had: "
                + ", ".join(f"{key}={had[key]}" for key in changed),
                "Leave them out, or take its files alone: memory=False, or `--files-only`.",
            )
        self._roster.check_features(self._roster[saved.isolation], whole=None, nested=saved.nested)
        return saved

    async def _works(self, engine: Engine, makeup: Makeup) -> bool:
        """If not, the roster no longer offers the engine."""
        if not self._roster.probation_of(engine):
            return True
        async with self._on_trial:
            if probation := self._roster.probation_of(engine):
                try:
                    await asyncio.wait_for(self._try(makeup), probation.deadline)
                    probation.record(None)
                except (EngineError, GuestError, SandboxEndedError) as error:
                    probation.record(error.message)
                except asyncio.TimeoutError:
                    probation.record(f"no guest had run a command after {probation.deadline} s")
        return self._roster.choose(None) is engine

    async def _try(self, makeup: Makeup) -> None:
        async with destroyed_after(await self._boots.restore(makeup)) as guest:
            if not await guest.run_quietly([*runtime.python(), "-c", ""]):
                raise GuestError("its guest could not run a command")


def _mounts(order: Order, saved: Makeup | None, engine: Engine) -> tuple[Mount, ...]:
    """Saved files come with their copies of volumes, but not with the host's folders."""
    given = {each.path for each in order.mounts}
    had = saved.volumes().values() if saved and order.keeps_copies else ()
    copies = [each for each in had if each.path not in given]
    if any(each.folder for each in order.mounts) and not engine.mounts_host_folders:
        raise UnsupportedError(
            f"the engine {engine.name!r} can't mount a folder of the host's",
            "Use a volume, upload the files, or give engine='gvisor'.",
        )
    return checked_mounts([*copies, *order.mounts])
