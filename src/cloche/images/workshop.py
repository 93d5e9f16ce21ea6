"""Where set-up works: one at a time for a folder of assets, with Debian's packages at hand."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

from cloche.errors import SetupError
from cloche.images.assets import Assets
from cloche.images.debian import Debian
from cloche.system.architectures import Architecture, native
from cloche.system.programs import ProgramError
from cloche.system.storage import full_disk_explained, locked, remove_tree

Report = Callable[[str, float | None], None]
"""Takes the name of a step, and how much of it is done if that is known."""


class Workshop:
    def __init__(self, assets: Assets, mirror: str | None, report: Report) -> None:
        self.assets, self.report, self._mirror = assets, report, mirror
        self._archives: dict[Architecture, Debian] = {}

    def folder(self, name: str) -> Path:
        """It lasts as long as the workshop."""
        (path := self.assets.root / "work" / name).mkdir(parents=True, exist_ok=True)
        return path

    async def debian(self, architecture: Architecture | None = None) -> Debian:
        if (architecture := architecture or native()) not in self._archives:
            self.report("Reading Debian's package list", None)
            debian = Debian(self.assets.root / "debian" / architecture.debian, architecture)
            await debian.connect(self._mirror)
            self._archives[architecture] = debian
        return self._archives[architecture]

    async def fetch(
        self, step: str, packages: Sequence[str], architecture: Architecture | None = None
    ) -> list[Path]:
        """The files of these packages, and of all that they depend on."""
        debian = await self.debian(architecture)
        await debian.fetch(packages, lambda done: self.report(step, done))
        return await debian.files(packages)


@contextlib.asynccontextmanager
async def workshop(assets: Assets, mirror: str | None, report: Report) -> AsyncIterator[Workshop]:
    """What was fetched is kept after a failure, for the next try."""
    with full_disk_explained():
        assets.root.mkdir(parents=True, exist_ok=True)
        async with locked(assets.root / "lock", lambda: report("Waiting for another set-up", None)):
            await remove_tree(assets.root / "work")
            try:
                yield Workshop(assets, mirror, report)
            except ProgramError as error:
                raise error.explain(SetupError, "set-up failed") from None
            finally:
                await asyncio.shield(remove_tree(assets.root / "work"))
            await remove_tree(assets.root / "debian")
