"""First use: fetch the engine, and build the default image inside a sandbox of that engine.

Building in a sandbox needs no root, no subordinate ids and no programs beyond apt and dpkg-deb,
and no package's script runs on the host.
"""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from cloche.errors import SetupError
from cloche.images import erofs, runtime, seed
from cloche.images.assets import RECIPE, Assets, Installed
from cloche.images.debian import SUITE, Debian, extract, package_name
from cloche.system.programs import ProgramError
from cloche.system.storage import full_disk_explained, locked, remove_tree

Report = Callable[[str, float | None], None]
"""Takes the name of a step, and how much of it is done if that is known."""


@dataclass(frozen=True)
class Build:
    """A shell script to run as root in a new sandbox."""

    runsc: str
    image: Path
    script: str
    env: dict[str, str]
    stdout: BinaryIO
    on_stderr_line: Callable[[str], None]


Builder = Callable[[Build], Awaitable[None]]


async def set_up(assets: Assets, mirror: str | None, builder: Builder, report: Report) -> Installed:
    with full_disk_explained():
        assets.root.mkdir(parents=True, exist_ok=True)
        async with locked(assets.root / "lock", lambda: report("Waiting for another set-up", None)):
            if installed := assets.installed():
                return installed
            work, debian = assets.root / "work", assets.root / "debian"
            await remove_tree(work)
            try:
                installed = await _install(assets, Debian(debian), mirror, work, builder, report)
            except ProgramError as error:
                raise error.explain(SetupError, "set-up failed") from None
            finally:
                await asyncio.shield(remove_tree(work))
            assets.mark_installed(installed)
            await remove_tree(debian)
            return installed


async def _install(
    assets: Assets, debian: Debian, mirror: str | None, work: Path, builder: Builder, report: Report
) -> Installed:
    report("Reading Debian's package list", None)
    await debian.connect(mirror)
    wanted = (RECIPE / "packages.txt").read_text().split()
    everything = [*wanted, runtime.PYTHON, "erofs-utils", "runsc"]
    await debian.fetch(everything, lambda done: report("Fetching the engine and packages", done))

    report("Unpacking the engine", None)
    fetched = await debian.files(everything)
    await extract([file for file in fetched if package_name(file) == "runsc"], work / "engine")
    runsc = await asyncio.to_thread(assets.keep_runsc, work / "engine/usr/bin/runsc")
    await extract(await debian.files(["erofs-utils"]), work / "tools")
    await runtime.assemble(fetched, work / "runtime")

    packages = await debian.files(wanted)
    left = await seed.lay_out(
        packages, work / "seed", lambda done: report("Unpacking packages", done)
    )
    report("Starting the build", None)
    await _pack_seed(work)
    steps = itertools.count(1)

    def on_line(line: str) -> None:
        if line == "cloche:packing":
            report("Packing the image", None)
        elif line.startswith(("Unpacking ", "Setting up ")):
            report("Installing packages", min(next(steps) / (2 * left), 1))

    env = {"MIRROR": debian.mirror, "SUITE": SUITE}
    script = (RECIPE / "build.sh").read_text()
    with erofs.image_archive(work / "root.tar", work / "runtime") as archive:
        await builder(Build(runsc, work / "seed.erofs", script, env, archive, on_line))
    (work / "seed.erofs").unlink()
    (work / "image").mkdir()
    await erofs.pack(work / "tools", work / "root.tar", work / "image/root.erofs")
    image = await asyncio.to_thread(assets.keep_image, work / "image/root.erofs")
    return Installed(runsc=runsc, image=image)


async def _pack_seed(work: Path) -> None:
    with erofs.image_archive(work / "seed.tar", work / "runtime") as archive:
        await erofs.add_tree(archive, work / "seed")
    await remove_tree(work / "seed")
    await erofs.pack(work / "tools", work / "seed.tar", work / "seed.erofs")
