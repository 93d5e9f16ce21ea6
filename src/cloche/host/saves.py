"""Saved states: folders that describe themselves and never change. See docs/formats.md.

A snapshot is one, and so is what a paused or stopped sandbox wakes from.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

from cloche.errors import ClocheError, ConfigError, SnapshotUnusableError
from cloche.host.factory import Factory
from cloche.host.guest import destroyed_after
from cloche.host.layers import LAYER, export_files, packed
from cloche.host.makeup import Makeup
from cloche.host.records import MEMORY, PROCESSES, SandboxRecord
from cloche.system import packs, sparse, storage
from cloche.system.checksums import remembered
from cloche.system.threads import in_saving_thread
from cloche.wire import frames

MANIFEST = "manifest.json"
_BEYOND_HELP = "Put the missing or damaged part back from a backup, or delete the snapshot."
_WORTH_PACKING = 64 << 10


class Manifest(storage.Record):
    """`added_bytes` is what no earlier save had when this one was made."""

    format: int = 2
    makeup: Makeup
    engine_version: str
    protocol: int
    architecture: str
    cpu_features: list[str]
    env: dict[str, str]
    memory: bool = False
    checksums: dict[str, str] = {}  # noqa: RUF012
    size_bytes: int = 0
    added_bytes: int = 0
    taken: float = 0

    @property
    def has_files(self) -> bool:
        """A pause that was cut short has saved the memory alone."""
        return any(name.startswith(LAYER) for name in self.checksums)


def is_of_memory(name: str) -> bool:
    return name.startswith((f"{MEMORY}/", f"{PROCESSES}/"))


def first_damaged(folder: Path, checksums: dict[str, str]) -> str | None:
    for name, digest in checksums.items():
        with contextlib.suppress(OSError):
            if remembered(folder / name, digest) == digest:
                continue
        return name
    return None


def checksums_in(folder: Path) -> dict[str, str]:
    parts = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): remembered(path) for path in parts}


class Saves:
    def __init__(self, scratch: Path, factory: Factory) -> None:
        self._scratch, self._factory = scratch, factory

    def draft(self) -> contextlib.AbstractAsyncContextManager[Path]:
        return storage.draft_folder(self._scratch)

    async def describe(self, record: SandboxRecord) -> Manifest:
        engine = self._factory.roster[record.makeup.isolation]
        return Manifest(
            makeup=record.makeup,
            engine_version=await engine.version(record.makeup.build),
            protocol=frames.VERSION,
            architecture=os.uname().machine,
            cpu_features=list(engine.cpu_features()),
            env=record.env,
            taken=time.time(),
        )

    async def seal(
        self, draft: Path, target: Path, about: Manifest, earlier: Sequence[Path] = ()
    ) -> Manifest:
        """When this returns, the draft is safe on disk as `target`."""

        def work() -> Manifest:
            checksums, had = checksums_in(draft), set()
            for folder in earlier:
                with contextlib.suppress(OSError):
                    had |= {path.stat().st_ino for path in folder.rglob("*")}
            parts = [(draft / name).stat() for name in checksums]
            sizes = {each.st_ino: min(each.st_size, each.st_blocks * 512) for each in parts}
            own = {"format": 2, "checksums": checksums, "memory": (draft / MEMORY).exists()}
            own["size_bytes"] = sum(sizes.values())
            own["added_bytes"] = sum(size for inode, size in sizes.items() if inode not in had)
            manifest = about.model_copy(update=own)
            (draft / MANIFEST).write_text(storage.dump_record(manifest))
            storage.publish(draft, target)
            return manifest

        try:
            return await in_saving_thread(work)
        except BaseException:
            await storage.remove_tree(target)
            raise

    def read_manifest(self, folder: Path) -> Manifest:
        try:
            return storage.read_record(Manifest, folder / MANIFEST)
        except ConfigError as error:
            raise SnapshotUnusableError(error.message, error.hint) from None
        except FileNotFoundError:
            raise SnapshotUnusableError(f"{folder.name} has no {MANIFEST}", _BEYOND_HELP) from None

    def manifest(self, folder: Path) -> Manifest:
        manifest = self.read_manifest(folder)
        if not self._factory.shelf.path(manifest.makeup.image).exists():
            message = f"the snapshot's image {manifest.makeup.image} is not on this host"
            raise SnapshotUnusableError(message, _BEYOND_HELP)
        return manifest

    async def check(self, folder: Path, *, memory: bool = False, files: bool = False) -> Manifest:
        """That the parts which are asked for are whole."""
        manifest = self.manifest(folder)
        wanted = _picking(memory, files)
        checksums = {name: each for name, each in manifest.checksums.items() if wanted(name)}
        if name := await in_saving_thread(lambda: first_damaged(folder, checksums)):
            hint = None if is_of_memory(name) else _BEYOND_HELP
            part = name.partition(packs.SUFFIX)[0]
            raise SnapshotUnusableError(f"the snapshot's {part} is damaged", hint)
        return manifest

    def check_runnable(self, manifest: Manifest) -> None:
        makeup, engine = manifest.makeup, self._factory.roster[manifest.makeup.isolation]
        if not engine.has_build(makeup.build):
            why = f"it needs the build of {makeup.engine} {manifest.engine_version} that made it"
        elif manifest.protocol > frames.VERSION:
            why = "its agent is from a newer Cloche"
        elif manifest.architecture != os.uname().machine:
            why = f"it was made on {manifest.architecture}"
        elif lacking := sorted(set(manifest.cpu_features) - set(engine.cpu_features())):
            why = f"this CPU lacks {', '.join(lacking)}"
        else:
            return
        raise SnapshotUnusableError(f"the snapshot's memory can't run here: {why}")

    async def sound(self, folders: Sequence[Path]) -> list[Path]:
        """Those that a new save can safely share parts with."""
        found = []
        for folder in folders:
            with contextlib.suppress(ClocheError):
                await self.check(folder, memory=True, files=True)
                found.append(folder)
        return found

    async def link(self, folder: Path, draft: Path, memory: bool) -> Manifest:
        """The draft shares the folder's files, and its memory if that is wanted."""
        manifest = await self.check(folder, memory=memory, files=True)

        def work() -> None:
            for name in (MEMORY, PROCESSES) if memory and manifest.memory else ():
                (draft / name).mkdir()
            for name in filter(_picking(memory, True), manifest.checksums):
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                storage.link_or_copy(folder / name, draft / name)

        await in_saving_thread(work)
        return manifest

    async def copy(self, folder: Path, target: Path, memory: bool) -> Manifest:
        async with self.draft() as draft:
            return await self.seal(draft, target, await self.link(folder, draft, memory), [folder])

    async def add_files(self, draft: Path, makeup: Makeup, earlier: Sequence[Path]) -> None:
        """They are read from a clone of the draft's memory, which must not be packed."""
        async with destroyed_after(await self._factory.restore(makeup, draft / MEMORY)) as clone:
            await export_files(clone, makeup, draft, earlier)


def _picking(memory: bool, files: bool) -> Callable[[str], bool]:
    return lambda name: memory if is_of_memory(name) else files


def pack_memory(plain: Path, draft: Path, earlier: Sequence[Path]) -> None:
    """A file that has another name already is a disk's layer, which is shared as it is."""
    (draft / MEMORY).mkdir()
    for path in (plain / MEMORY).iterdir():
        status, place = path.stat(), Path(MEMORY, path.name)
        if status.st_nlink > 1 or status.st_size < _WORTH_PACKING:
            os.link(path, draft / place)
        else:
            before = [packed(each / place) for each in earlier]
            packs.write_packed(sparse.runs_of(path), packed(draft / place), before)


def is_packed(folder: Path) -> bool:
    return any(name.endswith(packs.SUFFIX) for name in os.listdir(folder / MEMORY))


def unpack_memory(folder: Path, plain: Path) -> None:
    for path in (folder / MEMORY).iterdir():
        if path.suffix == packs.SUFFIX:
            sparse.write_runs(packs.read_packed(path), plain / path.stem)
        else:
            storage.link_or_copy(path, plain / path.name)


@contextlib.asynccontextmanager
async def plain_memory(saves: Saves, folder: Path) -> AsyncIterator[Path]:
    """For the engine to restore from, during the block."""
    if not is_packed(folder):
        yield folder / MEMORY
        return
    async with saves.draft() as plain:
        await in_saving_thread(lambda: unpack_memory(folder, plain))
        yield plain
