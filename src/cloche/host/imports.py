"""Reads an exported snapshot that a stranger made. Nothing is kept until all of it has passed."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import zstandard
from pydantic import ValidationError

from cloche.errors import (
    BadExportError,
    BadImageError,
    ConfigError,
    InvalidArgumentError,
    LimitError,
)
from cloche.host import exports
from cloche.host.exports import COUNT, END_MARK, IMAGE, MAGIC, RUN, Header
from cloche.host.host import Host
from cloche.host.layers import LAYER, packed, volume_part
from cloche.host.makeup import checked_mounts
from cloche.host.process import ProcessRecord
from cloche.host.records import MEMORY, PROCESSES
from cloche.host.saves import Manifest, is_of_memory
from cloche.images import rootfile
from cloche.images.files.tree import Extent
from cloche.images.files.unpacking import Allowance, digest_of, read_archive
from cloche.system import packs, sparse
from cloche.system.storage import read_record
from cloche.system.threads import in_thread, stop_if_abandoned

_MAX_HEADER, _MAX_ENV, _MAX_MIB, _MAX_PART = 8 << 20, 512 << 10, 1 << 24, 1 << 43
_MAX_OF_A_COMMAND, _COST_OF_A_RUN = 16 << 20, 16 << 10
_MAX_OF_RECORDS, _COST_OF_A_RECORD = 8 << 20, 2 << 10
_DIGEST = re.compile("[0-9a-f]{64}")
_OF_MEMORY = re.compile(
    rf"{MEMORY}/(disk\.\d{{1,6}}|state|(?!disk)[a-z_]{{1,40}}\.(img|json))"
    rf"|{PROCESSES}/[a-z0-9]{{1,40}}\.(json|stdin|\d{{1,18}})",
    re.ASCII,
)
_ISOLATIONS = {"gvisor": ("gvisor",), "microvm": ("kvm", "emulated")}


@dataclass(frozen=True)
class Imported:
    host: Host
    header: Header
    folder: Path
    image: Path

    async def keep_image(self) -> bool:
        """Returns whether it is other than a built-in one of this installation's."""
        digest = self.header.manifest.makeup.image
        if is_foreign := not self.host.assets.image(digest).exists():
            await self.host.shelf.keep(self.image.parent, digest)
        return is_foreign


@contextlib.asynccontextmanager
async def opened(host: Host, file: Path, memory: bool) -> AsyncIterator[Imported]:
    async with host.saves.draft() as folder, host.saves.draft() as aside:
        allowance, image = Allowance(aside, host.library.most_bytes), aside / "image/root.erofs"
        try:
            header = await in_thread(lambda: _read(file, folder, image, allowance, memory))
        except (BadImageError, ConfigError, InvalidArgumentError) as error:
            raise BadExportError(f"the export is not valid: {error.message}") from None
        except zstandard.ZstdError as error:
            message = f"the export ends before its last part, or is badly compressed: {error}"
            raise BadExportError(message) from None
        yield Imported(host, header, folder, image)


def _check_whole(file: IO[bytes]) -> None:
    start, size = file.read(len(MAGIC) + COUNT.size), os.fstat(file.fileno()).st_size
    if not (start and MAGIC.startswith(start[: len(MAGIC)])):
        raise BadExportError(
            "the file is not an exported snapshot", "Give one that `export` wrote."
        )
    if (version := int.from_bytes(start[len(MAGIC) :], "big")) > exports.VERSION:
        raise BadExportError(
            f"the export has format {version}, from a newer Cloche", "Upgrade Cloche."
        )
    file.seek(covered := max(size - 32 - len(END_MARK), len(start)))
    if (trailer := file.read())[32:] != END_MARK:
        raise BadExportError("the export is cut short: it lacks its end")
    digest = hashlib.sha256()
    for piece in Extent(Path(file.name), 0, covered).pieces():
        digest.update(piece)
    if digest.digest() != trailer[:32]:
        raise BadExportError("the export has been altered or damaged: its checksum is wrong")
    file.seek(len(start))


def _read(path: Path, folder: Path, image: Path, allowance: Allowance, memory: bool) -> Header:
    with path.open("rb") as file:
        _check_whole(file)
        source = zstandard.ZstdDecompressor().stream_reader(file)
        header = _header(_exactly(source, min(*COUNT.unpack(_exactly(source, 4)), _MAX_HEADER)))
        for name in (MEMORY, PROCESSES) if memory and header.manifest.memory else ():
            (folder / name).mkdir()
        if memory and header.manifest.memory and header.manifest.makeup.has_folders:
            raise BadExportError(
                "the export's memory would mount folders of this host",
                "Take its files alone: memory=False, or `--files-only`.",
            )
        of_records = _MAX_OF_RECORDS
        for name in header.parts:
            if name == IMAGE:
                _take_image(_runs(source, allowance, allowance.most_bytes), image, header.manifest)
            elif not is_of_memory(name):
                _take_archive(_runs(source, allowance, _MAX_PART), folder / name, allowance)
            elif not memory:
                sum(1 for _ in _runs(source, allowance, _MAX_PART))
            elif name.startswith(MEMORY):
                packs.write_packed(_runs(source, allowance, _MAX_PART), packed(folder / name))
            elif name.endswith(".json"):
                of_records -= _take_record(_runs(source, allowance, of_records), folder / name)
            else:
                sparse.write_runs(_runs(source, allowance, _MAX_OF_A_COMMAND), folder / name)
    return header


def _exactly(source: IO[bytes], count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (piece := source.read(count - len(data))):
            raise InvalidArgumentError("it ends before its last part")
        data += piece
    return data


def _runs(source: IO[bytes], allowance: Allowance, most: int) -> Iterator[sparse.Run]:
    while (run := RUN.unpack(_exactly(source, RUN.size)))[0] != exports.END:
        stop_if_abandoned()
        kind, size = run
        if (most := most - size) < 0 or (kind != exports.ZEROS and size > sparse.PIECE):
            raise InvalidArgumentError("a part of it is larger than it can be")
        allowance.spend(max(0 if kind == exports.ZEROS else size, _COST_OF_A_RUN))
        yield size if kind == exports.ZEROS else _exactly(source, size)


def _header(raw: bytes) -> Header:
    try:
        header = Header.model_validate(json.loads(raw))
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))[:200]
        raise InvalidArgumentError(f"its header has a wrong {where!r}") from None
    except (ValueError, RecursionError):
        raise InvalidArgumentError("its header is not JSON") from None
    _check_manifest(about := header.manifest)
    needed = [IMAGE, LAYER, *map(volume_part, about.makeup.volumes())]
    for name in header.parts:
        if name not in needed and not (about.memory and _OF_MEMORY.fullmatch(name)):
            raise InvalidArgumentError(f"it holds {name[:200]!r}, which no snapshot has")
    if len(set(header.parts)) < len(header.parts) or not set(needed) <= set(header.parts):
        raise InvalidArgumentError("a part of it is missing, or is there twice")
    return header


def _check_manifest(about: Manifest) -> None:
    makeup, size = about.makeup, about.makeup.size
    if about.architecture != (ours := os.uname().machine):
        message = f"the export is for {about.architecture[:40]!r}, and this host is {ours}"
        raise BadExportError(message, "Import it on a host of that kind.")
    sizes = [*vars(size).values(), *(each.size_mib or 1 for each in makeup.mounts)]
    texts = [*about.env, *about.env.values()]
    checks = {
        "digest": _DIGEST.fullmatch(makeup.build) and _DIGEST.fullmatch(makeup.image),
        "engine": makeup.isolation in _ISOLATIONS.get(makeup.engine, ()),
        "version": re.fullmatch(
            r"[ -~]{0,9999}", about.engine_version + "".join(about.cpu_features)
        ),
        "size": all(0 < each <= _MAX_MIB for each in sizes) and size.memory_mib >= 128,
        "init": makeup.init in (None, "systemd"),
        "mount": checked_mounts(makeup.mounts) == makeup.mounts
        and all(bool(m.size_mib) != bool(m.folder) for m in makeup.mounts)
        and (makeup.engine == "gvisor" or not makeup.has_folders),
        "environment": sum(map(len, texts)) < _MAX_ENV
        and not any("\0" in each for each in texts)
        and all(name and "=" not in name for name in about.env),
        "time": 0 <= about.taken < 2**40,
    }
    for what, is_right in checks.items():
        if not is_right:
            raise InvalidArgumentError(f"its header has a wrong {what}")


def _take_image(runs: Iterator[sparse.Run], image: Path, about: Manifest) -> None:
    """What is said of it comes from inside it, which the digest covers."""
    image.parent.mkdir()
    sparse.write_runs(runs, image)
    if digest_of(Extent.whole(image)) != f"sha256:{about.makeup.image}":
        raise InvalidArgumentError("its image does not have the digest that it names")
    rootfile.describe_beside(image)


def _take_archive(runs: Iterator[sparse.Run], part: Path, allowance: Allowance) -> None:
    sparse.write_runs(runs, plain := allowance.new_path())
    # A sandbox can have more files than the host will list. Its guest checks their names again.
    with contextlib.suppress(LimitError):
        if read_archive(Extent.whole(plain), allowance, part.name)[1].path != plain:
            raise InvalidArgumentError(f"{part.name} is not a plain archive")
    packs.write_packed(sparse.runs_of(plain), packed(part))
    plain.unlink()


def _take_record(runs: Iterator[sparse.Run], path: Path) -> int:
    """Of a command. Returns its size, since a server holds them all in memory."""
    sparse.write_runs(runs, path)
    info = read_record(ProcessRecord, path).info
    if info.id != path.stem or info.state != "running" or not 0 <= info.started < 2**40:
        raise InvalidArgumentError(f"the record of the command {path.stem} is wrong")
    return max(path.stat().st_size, _COST_OF_A_RECORD)
