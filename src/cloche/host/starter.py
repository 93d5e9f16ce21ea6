"""Makes a guest from an image and, if there are any, saved files and volumes."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from cloche.errors import DiskFullError
from cloche.host.guest import Guest, destroyed_after
from cloche.host.layers import LAYER, send_part, volume_part
from cloche.host.makeup import Makeup
from cloche.host.networks import furnish
from cloche.host.pools import Pools
from cloche.host.saves import Saves
from cloche.network.commons import Furnishing

# A user's own unit that fails or hangs is no reason to withhold the files.
_PATIENCE_WITH_UNITS = 120


class Starter:
    def __init__(self, pools: Pools, saves: Saves, furnishing: Furnishing, max_tasks: int) -> None:
        self._pools, self._saves = pools, saves
        self._furnishing, self._max_tasks = furnishing, max_tasks

    async def fresh(self, makeup: Makeup, contents: Mapping[str, Path | None]) -> Guest:
        """`contents` has the archive for the volume at each path, or None if it is empty."""
        guest = await self._pools.fresh(makeup.as_booted())
        async with destroyed_after(guest, only_on_failure=True):
            await _mount_all(guest, makeup, contents)
        return guest

    async def from_files(
        self, key: str, makeup: Makeup, saved: Path, contents: Mapping[str, Path | None]
    ) -> Guest:
        """The init starts last, so that it finds the units that the files have enabled."""
        had = (await self._saves.check(saved, files=True)).makeup.volumes()
        own = {mount.path: saved / volume_part(number) for number, mount in had.items()}
        guest = await self._pools.fresh(makeup.as_booted().model_copy(update={"init": None}))
        async with destroyed_after(guest, only_on_failure=True):
            await send_part(guest, saved / LAYER, "apply_layer")
            await furnish(guest, self._furnishing, anew=True)
            await _mount_all(guest, makeup, {**own, **contents})
            if makeup.init:
                guest.settle(key, self._max_tasks)
                await guest.start_init(makeup.init, _PATIENCE_WITH_UNITS)
        return guest


async def _mount_all(guest: Guest, makeup: Makeup, contents: Mapping[str, Path | None]) -> None:
    for number, mount in enumerate(makeup.mounts):
        try:
            if mount.size_mib and (content := contents.get(mount.path)):
                await send_part(guest, content, "fill_volume", number=number)
        except DiskFullError:
            message = f"the files of the volume at {mount.path} don't fit in {mount.size_mib} MiB"
            raise DiskFullError(message, "Make it larger: `cloche volume resize`.") from None
        place = {"path": mount.path, "read_only": mount.read_only, "is_volume": not mount.folder}
        await guest.channel.call("place_mount", patience=600, number=number, **place)
