"""The service `filesystem.Filesystem`, but for its watches."""

from __future__ import annotations

import contextlib
import stat
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import AfterValidator, Field

from cloche.api.e2b import INSIDE, connect
from cloche.api.e2b.connect import Message
from cloche.api.e2b.context import moment, own_sandbox, user_of
from cloche.api.native.context import checked_path
from cloche.api.responses import answer
from cloche.errors import InvalidArgumentError, LimitError, NameTakenError, PathNotFoundError
from cloche.host.detailed_files import DetailedEntry, DetailedFiles
from cloche.host.sandbox import Sandbox

router = APIRouter(prefix=f"{INSIDE}/filesystem.Filesystem")
LABELS, MOST_LISTED, _MOST_TEXT = "user.e2b.", 100_000, 64 << 20
_TYPES = {"file": "FILE_TYPE_FILE", "directory": "FILE_TYPE_DIRECTORY"}
_TYPES["symlink"] = "FILE_TYPE_SYMLINK"
_LETTERS = {"file": "-", "directory": "d", "symlink": "L", "other": "?"}
Path = Annotated[str, AfterValidator(lambda path: checked_path(path or "."))]


class At(Message):
    path: Path = "."


class Move(Message):
    source: Path
    destination: Path


class ListDir(At):
    depth: int = Field(0, ge=0)


def files_of(request: Request, box: Sandbox) -> DetailedFiles:
    return DetailedFiles(box.guest.channel, user_of(request), LABELS)


def readable(text: str) -> str:
    """Protobuf's strings are UTF-8, and a Linux name need not be."""
    return text.encode(errors="replace").decode()


def kind_of(entry: DetailedEntry) -> str:
    return (entry.referent or entry).kind


def described(entry: DetailedEntry) -> dict[str, object]:
    """A link has the type and the mode of what it leads to."""
    link = entry.referent.path if entry.referent else entry.target
    return {
        "name": readable(entry.name),
        "path": readable(entry.path),
        "type": _TYPES.get(kind_of(entry), "FILE_TYPE_UNSPECIFIED"),
        "size": str(entry.size),
        "mode": (entry.referent or entry).mode & 0o777,
        "permissions": _LETTERS[entry.kind] + stat.filemode(entry.mode & 0o777)[1:],
        "owner": readable(entry.owner),
        "group": readable(entry.group),
        "modifiedTime": moment(entry.modified),
        "metadata": {readable(k): readable(v) for k, v in (entry.labels or {}).items()},
        **({} if link is None else {"symlinkTarget": readable(link), "isSymlink": True}),
    }


async def folder_at(files: DetailedFiles, path: str) -> DetailedEntry:
    if kind_of(found := await files.entry("stat", path=path)) != "directory":
        raise InvalidArgumentError(f"path is not a directory: {found.path}")
    return found


@router.post("/Stat")
async def e2b_stat_path(request: Request) -> Response:
    asked = await connect.message(request, At)
    files = files_of(request, await own_sandbox(request))
    return answer({"entry": described(await files.entry("stat", path=asked.path))})


@router.post("/MakeDir")
async def e2b_make_folder(request: Request) -> Response:
    asked = await connect.message(request, At)
    files = files_of(request, await own_sandbox(request))
    with contextlib.suppress(PathNotFoundError):
        if kind_of(found := await files.entry("stat", path=asked.path)) == "directory":
            raise NameTakenError(f"directory already exists: {found.path}")
        raise InvalidArgumentError(f"path already exists but it is not a directory: {found.path}")
    return answer({"entry": described(await files.entry("mkdir", path=asked.path))})


@router.post("/Move")
async def e2b_move_path(request: Request) -> Response:
    asked = await connect.message(request, Move)
    files = files_of(request, await own_sandbox(request))
    moved = await files.entry("move", path=asked.source, to=asked.destination)
    return answer({"entry": described(moved)})


@router.post("/Remove")
async def e2b_remove_path(request: Request) -> Response:
    """A folder goes with all that it holds, and what is not there is no error."""
    if (asked := await connect.message(request, At)).path == ".":
        raise InvalidArgumentError("a path to remove must be given")
    box = await own_sandbox(request)
    with contextlib.suppress(PathNotFoundError):
        await box.files(user_of(request)).remove(asked.path, True)
    return answer({})


@router.post("/ListDir")
async def e2b_list_folder(request: Request) -> Response:
    """Each folder comes just before what it holds. No link below the first is followed."""
    asked = await connect.message(request, ListDir)
    files, count, text = files_of(request, await own_sandbox(request)), 0, 0

    async def held_by(folder: str, depth: int) -> list[tuple[DetailedEntry, int]]:
        nonlocal count, text
        found: list[DetailedEntry] = []
        while True:
            page = await files.list(folder, found[-1].name if found else None)
            found += page.entries
            count, text = count + len(page.entries), text + len(repr(page))
            if count > MOST_LISTED or text > _MOST_TEXT:
                raise LimitError(f"a list has {MOST_LISTED} entries at most", "Lower its depth.")
            if not (page.more and page.entries):
                return [(each, depth) for each in reversed(found)]

    entries, pending = [], await held_by((await folder_at(files, asked.path)).path, 1)
    while pending:
        entry, depth = pending.pop()
        entries.append(described(entry))
        if entry.kind == "directory" and depth < asked.depth:
            with contextlib.suppress(PathNotFoundError):
                pending += await held_by(entry.path, depth + 1)
    return answer({"entries": entries})
