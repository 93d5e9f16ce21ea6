"""Makes each engine's build: from Debian's packages, or with a program that the operator names.

A microVM build is a folder that needs nothing of the host:

    qemu/      QEMU, with its loader and libraries
    tools/     bwrap, setpriv and mke2fs, likewise
    firmware/  what QEMU loads before the kernel
    kernel/    see kernel.py
"""

from __future__ import annotations

import asyncio
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from cloche.config import Config
from cloche.errors import ConfigError, SetupError
from cloche.images import erofs, kernel, runtime
from cloche.images.assets import Assets
from cloche.images.debian import extract, package_name
from cloche.images.workshop import Workshop
from cloche.system.architectures import ARM64, X86_64, Architecture, native
from cloche.system.programs import ProgramError, run_program
from cloche.system.storage import draft_folder

_QEMU = {X86_64: "qemu-system-x86", ARM64: "qemu-system-arm"}
_FIRMWARE = {
    X86_64: ("seabios/bios-microvm.bin", "qemu/linuxboot_dma.bin", "qemu/kvmvapic.bin"),
    ARM64: (),
}
_TOOLS = ("bubblewrap", "e2fsprogs", "util-linux", "kmod", erofs.TOOLS)


async def fetch(shop: Workshop, engine: str) -> None:
    if not shop.assets.fetched(engine):
        digest = await (_fetch_gvisor(shop) if engine == "gvisor" else fetch_microvm(shop))
        shop.assets.mark_fetched(engine, digest)


async def chosen(assets: Assets, engine: str, settings: Config) -> str:
    """The digest of the build for new sandboxes. Precondition: Debian's has been fetched."""
    if not (fetched := assets.fetched(engine)):
        raise SetupError(f"the build of {engine} has gone from {assets.root}")
    if engine == "gvisor" and settings.gvisor.runsc:
        return await asyncio.to_thread(assets.keep_runsc, settings.gvisor.runsc)
    if engine == "microvm" and settings.microvm.qemu:
        return await _with_another_qemu(assets, fetched, settings.microvm.qemu)
    return fetched


async def _fetch_gvisor(shop: Workshop) -> str:
    fetched = await shop.fetch("Fetching gVisor", ["runsc"])
    await extract([file for file in fetched if package_name(file) == "runsc"], shop.folder("runsc"))
    return await asyncio.to_thread(shop.assets.keep_runsc, shop.folder("runsc") / "usr/bin/runsc")


async def fetch_microvm(shop: Workshop, guest: Architecture | None = None) -> str:
    guest = guest or native()
    root, draft = shop.folder("qemu"), shop.folder("microvm")
    programs = await shop.fetch("Fetching QEMU", [_QEMU[guest], *_TOOLS])
    linux = await shop.fetch("Fetching the kernel", kernel.packages(guest), guest)
    shop.report("Unpacking QEMU and the kernel", None)
    await extract(programs, root)
    await kernel.lay_out(linux, root, shop.folder("linux"), draft / "kernel")
    await _bundle({"qemu-system": root / f"usr/bin/qemu-system-{guest.name}"}, draft / "qemu")
    tools = [root / "usr" / path for path in ("bin/bwrap", "bin/setpriv", "sbin/mke2fs")]
    await _bundle({path.name: path for path in tools}, draft / "tools")
    (draft / "firmware").mkdir()
    for name in _FIRMWARE[guest]:
        shutil.copy(root / "usr/share" / name, draft / "firmware")
    return await asyncio.to_thread(shop.assets.keep_microvm, draft)


async def _with_another_qemu(assets: Assets, fetched: str, program: Path) -> str:
    """Copied, because checkpoints need this very build after its owner has replaced it."""
    source = assets.builds["microvm"] / fetched
    async with draft_folder(assets.builds["microvm"] / "drafts") as draft:
        for part in ("tools", "firmware", "kernel"):
            shutil.copytree(source / part, draft / part, copy_function=os.link)
        try:
            await _bundle({"qemu-system": program}, draft / "qemu")
        except (ProgramError, OSError) as error:
            raise ConfigError(f"QEMU at {program} can't be used: {error}") from None
        return await asyncio.to_thread(assets.keep_microvm, draft)


def command_for(program: Path) -> list[str]:
    """A program in a folder that Debian's packages were extracted in has its libraries there."""
    loader = Path(native().libraries, native().loader)
    for root in program.parents[:-1]:
        if (root / loader).exists():
            return runtime.command(root, str(program))
    return [str(program)]


async def _bundle(programs: dict[str, Path], folder: Path) -> None:
    """Gathers programs with the libraries that they load, and their loader as ld.so."""
    folder.mkdir()
    for name, program in programs.items():
        lister = [*loader, "--list"] if (loader := command_for(program)[:-1]) else ["ldd"]
        listing = await run_program([*lister, program], deadline=60)
        for file, path in [*_libraries(listing), (name, program)]:
            await asyncio.to_thread(shutil.copyfile, path, folder / file)


def _libraries(listing: str) -> Sequence[tuple[str, Path]]:
    """From the lines that ldd prints: `NAME => PATH (0x...)`, or `PATH (0x...)`."""
    if missing := re.findall(r"(\S+) => not found", listing):
        raise ProgramError(f"it lacks {', '.join(missing)}")
    found = re.findall(r"^\t(?:(\S+) => )?(/.*) \(0x\w+\)$", listing, re.MULTILINE)
    names = ((Path(name or path).name, Path(path)) for name, path in found)
    return [("ld.so" if name == native().loader else name, path) for name, path in names]
