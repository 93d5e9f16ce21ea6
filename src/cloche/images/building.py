"""Builds an image from its recipe, inside a sandbox.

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

from cloche.images import erofs, runtime, seed
from cloche.images.debian import SUITE, extract
from cloche.images.recipes import Recipe
from cloche.images.workshop import Workshop
from cloche.system.storage import publish, remove_tree


@dataclass(frozen=True)
class Build:
    """A shell script to run as root in a new sandbox."""

    image: Path
    script: str
    env: dict[str, str]
    stdout: BinaryIO
    on_stderr_line: Callable[[str], None]


Builder = Callable[[Build], Awaitable[None]]


async def fetch_packer(shop: Workshop) -> None:
    if not shop.assets.packer.exists():
        await extract(await shop.fetch("Fetching erofs-utils", [erofs.TOOLS]), shop.folder("tools"))
        await asyncio.to_thread(publish, shop.folder("tools"), shop.assets.packer)


async def build_image(shop: Workshop, recipe: Recipe, builder: Builder) -> str:
    """Returns the image's digest. Precondition: the packer has been fetched."""
    work, debian, report = shop.folder(recipe.name), await shop.debian(), shop.report
    fetched = await shop.fetch("Fetching packages", [*recipe.packages, runtime.PYTHON])
    await runtime.assemble(fetched, work / "runtime")

    packages = await debian.files(recipe.packages)
    left = await seed.lay_out(
        packages, work / "seed", lambda done: report("Unpacking packages", done)
    )
    report("Starting the build", None)
    await _pack_seed(shop.assets.packer, work)
    steps = itertools.count(1)

    def on_line(line: str) -> None:
        if line == "cloche:packing":
            report("Packing the image", None)
        elif line.startswith(("Unpacking ", "Setting up ")):
            report("Installing packages", min(next(steps) / (2 * left), 1))

    env = {"MIRROR": debian.mirror, "SUITE": SUITE}
    with erofs.image_archive(work / "root.tar", work / "runtime") as archive:
        await builder(Build(work / "seed.erofs", recipe.script, env, archive, on_line))
    (work / "seed.erofs").unlink()
    (work / "image").mkdir()
    await erofs.pack(shop.assets.packer, work / "root.tar", work / "image/root.erofs")
    return await asyncio.to_thread(shop.assets.keep_image, work / "image/root.erofs")


async def _pack_seed(packer: Path, work: Path) -> None:
    with erofs.image_archive(work / "seed.tar", work / "runtime") as archive:
        await erofs.add_tree(archive, work / "seed")
    await remove_tree(work / "seed")
    await erofs.pack(packer, work / "seed.tar", work / "seed.erofs")
