"""Routes for files. The clients do all the rest with commands."""

import contextlib
import posixpath
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response

from cloche.api.native.context import checked_path
from cloche.api.responses import Streamed, answer
from cloche.api.vercel.archives import Archive
from cloche.api.vercel.bodies import Body
from cloche.api.vercel.door import box_of
from cloche.api.vercel.records import Named
from cloche.api.vercel.refusals import Refusal, unsupported
from cloche.errors import FileError, PathNotFoundError
from cloche.host.files import Files

router = APIRouter(prefix="/vercel/v2/sandboxes/sessions/{session}/fs")


class Place(Body):
    path: str
    cwd: str | None = None

    def within(self, named: Named) -> str:
        return checked_path(posixpath.join(named.system.cwd, self.cwd or "", self.path))


class MkdirOptions(Place):
    recursive: bool = True


@router.post("/read")
async def vercel_read_file(request: Request, session: str, place: Place) -> Response:
    named, box = await box_of(request, session)
    content = box.files(named.system.user).read(place.within(named))
    return Streamed(content, "application/octet-stream")


@router.post("/write")
async def vercel_write_files(
    request: Request, session: str, cwd: Annotated[str | None, Header(alias="x-cwd")] = None
) -> Response:
    """Each file is replaced whole or not at all."""
    named, box = await box_of(request, session)
    files, archive = box.files(named.system.user), Archive(request.stream())
    while entry := await archive.next():
        path = Place(path=entry.name.lstrip("/"), cwd=cwd).within(named)
        try:
            if entry.isreg():
                await files.write(path, archive.content(), entry.mode & 0o7777, None)
            elif entry.isdir() and path.strip("/."):
                await files.mkdir(path)
            else:
                raise unsupported(f"writing {path[:200]!r}", "it is no file or folder below /")
        except FileError as error:
            raise Refusal(400, "write_file_failed", error.message, error.hint) from None
    return answer({})


@router.post("/mkdir")
async def vercel_make_folder(request: Request, session: str, options: MkdirOptions) -> Response:
    named, box = await box_of(request, session)
    files, path = box.files(named.system.user), options.within(named).rstrip("/") or "/"
    # The Python SDK reads the C library's words in the message.
    if not options.recursive and await _exists(files, path):
        raise FileError(f"{path}: File exists")
    if not options.recursive and not await _exists(files, posixpath.dirname(path)):
        raise FileError(f"{path}: No such file or directory")
    await files.mkdir(path)
    return answer({})


async def _exists(files: Files, path: str) -> bool:
    with contextlib.suppress(PathNotFoundError):
        return bool(await files.stat(path, False))
    return False
