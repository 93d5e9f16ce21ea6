"""Works out needs: of a sandbox that is asked for, and of one that is to go on elsewhere."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from cloche.control.access import Caller
from cloche.control.books.owners import Owner
from cloche.control.fleet.depot import image_owner
from cloche.control.fleet.holdings import Holdings
from cloche.control.fleet.needs import Needs
from cloche.control.images import recipe_named
from cloche.control.options import SandboxOptions
from cloche.control.plane import ControlPlane
from cloche.control.store import Row
from cloche.engines.interface import Size
from cloche.errors import InvalidArgumentError, NotFoundError


def _with_state(needs: Needs, holding: Row | None, memory: bool) -> Needs:
    about = holding.about if holding else {}
    needs = replace(needs, architecture=about.get("architecture"))
    if not (memory and about.get("memory")):
        return needs
    makeup, features = about["makeup"], frozenset(about["cpu_features"])
    return replace(needs, isolation=makeup["isolation"], features=features, nested=makeup["nested"])


class Demands:
    def __init__(self, plane: ControlPlane, holdings: Holdings) -> None:
        self._plane, self._holdings = plane, holdings

    async def _source(self, caller: Caller, options: SandboxOptions) -> Row | None:
        """The row of its snapshot, template or image. What is wrong with a name, its host says."""
        plane = self._plane
        with contextlib.suppress(NotFoundError):
            options = await plane.agents.with_its_image(caller, options)
            if options.snapshot is not None:
                caller.require("snapshots:read")
                return await plane.snapshots.find_made(caller, options.snapshot)
            if options.template is not None:
                return await plane.templates.find(caller, options.template)
            if options.image and not recipe_named(options.image):
                image = await plane.images.look_up(caller, options.image)
                return image or await plane.templates.find(caller, options.image)
        return None

    async def of_options(self, caller: Caller, options: SandboxOptions) -> tuple[Needs, Row | None]:
        source, regions = await self._source(caller, options), {"it is to be": options.region}
        is_whole = options.init == "systemd" or options.nested
        needs = Needs(
            Size(**dict.fromkeys(vars(Size()), 0) | options.asked_size()),
            labels=tuple(sorted((options.labels or {}).items())),
            engine=options.engine or ("microvm" if is_whole else None),
            may_emulate=caller.may_emulate,
            nested=bool(options.nested),
        )
        if source and "cpus" not in source._fields:
            holding = await self._holdings.find(image_owner(source.image_digest))
            needs = replace(_with_state(needs, holding, False), warm=source.image_digest)
        elif source:
            regions["what it starts from is"], memory = source.region, options.memory is not False
            needs = replace(
                _with_state(needs, await self._holdings.find(source.id), memory), warm=source.id
            )
            if needs.isolation:
                needs = replace(needs, size=Size(source.cpus, source.memory_mib, source.disk_mib))
        written = []
        for each in (options.volumes or {}).values():
            if each.volume is not None:
                caller.require("volumes:read" if each.read_only else "volumes:write")
                volume = await self._plane.volumes.registry.find_made(caller, each.volume)
                regions[f"the volume {volume.name!r} is"] = volume.region
                written += [] if each.read_only else [volume]
        needs = replace(needs, region=_one_region(regions, written))
        if options.queue_timeout:
            waiter = Owner(caller.team_id, caller.key_id)
            needs = replace(needs, waiter=waiter, patience=options.queue_timeout)
        return needs, source

    def of_row(self, row: Row) -> Needs:
        """For a start from its files."""
        return Needs(
            Size(row.cpus, row.memory_mib, row.disk_mib),
            row.region,
            tuple(sorted(row.labels.items())),
            engine=row.engine,
            may_emulate=row.isolation == "emulated",
            nested=row.nested,
            warm=row.image_digest,
        )

    async def of_stored(self, row: Row) -> Needs | None:
        """None if nothing of it is in the bucket."""
        if not (holding := await self._holdings.find(row.id)):
            if not (snapshots := await self._plane.saving.newest_first(row.id)):
                return None
            holding = await self._holdings.find(snapshots[0][1].id)
        return _with_state(self.of_row(row), holding, True)

    async def of_running(self, row: Row) -> Needs:
        """For its memory as it is now, on this host."""
        about = await self._plane.host.saves.describe(self._plane.host.sandbox(row.id).record)
        return replace(
            self.of_row(row),
            architecture=about.architecture,
            isolation=about.makeup.isolation,
            features=frozenset(about.cpu_features),
        )


def _one_region(regions: dict[str, str | None], written: list[Row]) -> str | None:
    given = {what: region for what, region in regions.items() if region}
    if len(set(given.values())) > 1:
        said = ", and ".join(f"{what} in {region!r}" for what, region in given.items())
        raise InvalidArgumentError(
            f"a sandbox has one region, but {said}", "Nothing leaves its own."
        )
    region = next(iter(given.values()), None)
    for volume in (each for each in written if each.region != region):
        message = f"a sandbox in {region!r} can't write to {volume.name!r}, which has no region"
        raise InvalidArgumentError(
            message, "Make a volume in that region, or mount this read-only."
        )
    return region
