"""Snapshots on disk: flat folders that describe themselves. docs/snapshots.md has the format."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path

from cloche.errors import ConfigError, SnapshotUnusableError
from cloche.host.factory import Factory
from cloche.host.guest import destroyed_after
from cloche.host.layers import export_layer
from cloche.host.sandbox import MEMORY, PROCESSES, Makeup, Sandbox
from cloche.system import storage
from cloche.system.checksums import checksum
from cloche.wire import frames

LAYER, MANIFEST = "files.tar.zst", "manifest.json"
_REMEMBERED = 50_000
_BEYOND_HELP = "Put the missing or damaged part back from a backup, or delete the snapshot."


class Manifest(storage.Record):
    makeup: Makeup
    engine_version: str
    protocol: int
    architecture: str
    cpu_features: list[str]
    env: dict[str, str]
    memory: bool
    checksums: dict[str, str]
    size_bytes: int


class Snapshots:
    def __init__(self, folder: Path, scratch: Path, factory: Factory) -> None:
        self._folder, self._scratch, self._factory = folder, scratch, factory
        self._checksums: dict[tuple[int, ...], str] = {}
        self._in_use: Counter[str] = Counter()

    async def take(self, sandbox: Sandbox, key: str, memory: bool) -> Manifest:
        """Files are read from a clone, so that they stand still while the source goes on."""
        makeup = sandbox.record.makeup
        engine = self._factory.roster[makeup.isolation]
        async with storage.draft_folder(self._scratch) as draft:
            await sandbox.checkpoint(draft)
            clone = await self._factory.restore(makeup, draft / MEMORY)
            async with destroyed_after(clone):
                await clone.channel.call("kill_all")
                await export_layer(clone, draft / LAYER, makeup.size.disk_mib)
            for part in () if memory else (MEMORY, PROCESSES):
                await storage.remove_tree(draft / part)
            parts = [path for path in sorted(draft.rglob("*")) if path.is_file()]
            digests = await asyncio.to_thread(lambda: [self._checksum(path) for path in parts])
            manifest = Manifest(
                makeup=makeup,
                engine_version=await engine.version(makeup.build),
                protocol=frames.VERSION,
                architecture=os.uname().machine,
                cpu_features=list(engine.cpu_features()),
                env=sandbox.record.env,
                memory=memory,
                checksums={
                    str(p.relative_to(draft)): d for p, d in zip(parts, digests, strict=True)
                },
                size_bytes=sum(
                    min(each.st_size, each.st_blocks * 512) for each in map(os.stat, parts)
                ),
            )
            (draft / MANIFEST).write_text(storage.dump_record(manifest))
            await asyncio.to_thread(storage.publish, draft, self._folder / key)
        return manifest

    async def copy(self, key: str, new_key: str) -> None:
        """The two share their files, which never change."""
        async with (
            self.opened(key, False) as (_, folder),
            storage.draft_folder(self._scratch) as draft,
        ):
            await asyncio.to_thread(
                shutil.copytree, folder, draft, copy_function=os.link, dirs_exist_ok=True
            )
            await asyncio.to_thread(storage.publish, draft, self._folder / new_key)

    def manifest(self, key: str) -> Manifest:
        try:
            manifest = storage.read_record(Manifest, self._folder / key / MANIFEST)
        except ConfigError as error:
            raise SnapshotUnusableError(error.message, error.hint) from None
        except FileNotFoundError:
            raise SnapshotUnusableError(f"snapshot {key} has no {MANIFEST}", _BEYOND_HELP) from None
        if not self._factory.shelf.path(manifest.makeup.image).exists():
            message = f"the snapshot's image {manifest.makeup.image} is not on this host"
            raise SnapshotUnusableError(message, _BEYOND_HELP)
        return manifest

    @contextlib.asynccontextmanager
    async def opened(self, key: str, memory: bool) -> AsyncIterator[tuple[Manifest, Path]]:
        """Its manifest and folder, checked as far as this use needs, and safe from deletion."""
        self._in_use[key] += 1
        try:
            manifest = self.manifest(key)
            if memory and (reason := self._why_not_runnable(manifest)):
                raise SnapshotUnusableError(f"the snapshot's memory can't run here: {reason}")
            for name, digest in manifest.checksums.items():
                if (name != LAYER) == memory and not await self._matches(key, name, digest):
                    hint = None if memory else _BEYOND_HELP
                    raise SnapshotUnusableError(f"the snapshot's {name} is damaged", hint)
            yield manifest, self._folder / key
        finally:
            self._in_use[key] -= 1

    def _why_not_runnable(self, manifest: Manifest) -> str | None:
        makeup = manifest.makeup
        if not (engine := self._factory.roster[makeup.isolation]).has_build(makeup.build):
            return f"it needs the build of {makeup.engine} {manifest.engine_version} that made it"
        if manifest.protocol > frames.VERSION:
            return "its agent is from a newer Cloche"
        if manifest.architecture != os.uname().machine:
            return f"it was made on {manifest.architecture}"
        if lacking := sorted(set(manifest.cpu_features) - set(engine.cpu_features())):
            return f"this CPU lacks {', '.join(lacking)}"
        return None

    async def _matches(self, key: str, name: str, digest: str) -> bool:
        try:
            path = self._folder / key / name
            return await asyncio.to_thread(self._checksum, path, digest) == digest
        except OSError:
            return False

    def _checksum(self, path: Path, like: str | None = None) -> str:
        """A file is read through once for each server, whatever its names, and if it changes."""
        status = path.stat()
        stamp = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
        if (known := self._checksums.get(stamp)) is None or like not in (None, known):
            if len(self._checksums) > _REMEMBERED:
                self._checksums.clear()
            known = self._checksums[stamp] = checksum(path, like)
        return known

    async def delete(self, key: str) -> None:
        while self._in_use[key]:
            await asyncio.sleep(0.02)
        self._in_use.pop(key, None)
        await storage.remove_tree(self._folder / key)
