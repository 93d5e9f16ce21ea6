"""The root that an image's build starts from: every package's files, and dpkg's record of some.

dpkg starts half a dozen processes for each package, which is slow under gVisor. Most packages
have no scripts and no configuration files, so that installing one is no more than unpacking it
and noting that. Those are done here; the rest are left under /packages for dpkg.
"""

from __future__ import annotations

import asyncio
import itertools
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from cloche.images.debian import in_order_of_extraction
from cloche.system.programs import run_program
from cloche.system.tasks import all_settled

_NEEDS_DPKG = {"preinst", "postinst", "conffiles", "config", "templates"}
# Otherwise tar lists names outside ASCII with escapes.
_UTF8 = {"LC_ALL": "C.UTF-8"}


async def lay_out(
    packages: Sequence[Path], tree: Path, on_progress: Callable[[float], None]
) -> int:
    """Returns how many packages are left for dpkg."""
    database = tree / "var/lib/dpkg"
    for folder in (tree / "packages", database / "info"):
        folder.mkdir(parents=True)
    paragraphs: list[str] = []
    turns, done = asyncio.Semaphore(len(os.sched_getaffinity(0)) + 1), itertools.count(1)

    async def unpack(package: Path) -> None:
        control = tree.with_name(f"{package.name}.control")
        async with turns:
            extract = ["dpkg-deb", "--vextract", str(package), str(tree)]
            names = await run_program(extract, deadline=600, env=_UTF8)
            await run_program(["dpkg-deb", "--control", package, control], deadline=600)
        if _needs_dpkg(control):
            os.link(package, tree / "packages" / package.name)
        else:
            paragraphs.append(_note_installed(control, names, database / "info"))
        shutil.rmtree(control)
        on_progress(next(done) / len(packages))

    first, *others = in_order_of_extraction(packages)
    await unpack(first)
    await all_settled(map(unpack, others))
    (database / "status").write_text("\n".join(sorted(paragraphs)), encoding="utf-8")
    (database / "info/format").write_text("1\n")
    return len(packages) - len(paragraphs)


def _needs_dpkg(control: Path) -> bool:
    triggers = control / "triggers"
    wants_triggers = triggers.exists() and "interest" in triggers.read_text(errors="replace")
    return wants_triggers or bool(_NEEDS_DPKG & set(os.listdir(control)))


def _note_installed(control: Path, names: str, info: Path) -> str:
    """Writes the package's files in dpkg's info folder, and returns its paragraph of `status`."""
    text = (control / "control").read_text(encoding="utf-8")
    fields = dict(line.split(": ", 1) for line in text.splitlines() if ": " in line)
    name = fields["Package"]
    if fields.get("Multi-Arch") == "same":
        name += f":{fields['Architecture']}"
    paths = (line.removeprefix(".").rstrip("/") or "/." for line in names.splitlines())
    (info / f"{name}.list").write_text("".join(f"{path}\n" for path in paths), encoding="utf-8")
    for file in control.iterdir():
        if file.name != "control":
            file.rename(info / f"{name}.{file.name}")
    return f"{text.rstrip()}\nStatus: install ok installed\n"
