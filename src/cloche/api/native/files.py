"""Routes for a sandbox's files."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from cloche.api.native import context
from cloche.api.native.context import Cursor, Limit, Page, Reference, checked_path, query_path
from cloche.api.responses import Streamed, answer, line
from cloche.control.options import Strict
from cloche.errors import InvalidArgumentError
from cloche.host.files import Files
from cloche.host.replies import FileEntry

router = APIRouter(prefix="/v1/sandboxes/{sandbox}/files", tags=["files"])

# Declared for the OpenAPI document. Its value comes from query_path().
GuestPath = Annotated[str, Query(description="Absolute, or relative to the user's home.")]
User = Annotated[str | None, Query(max_length=256, description="The owner of what is made.")]
_BYTES, _TAR = "application/octet-stream", "application/x-tar"


class MkdirOptions(Strict):
    path: str
    user: str | None = Field(None, max_length=256)


class MoveOptions(MkdirOptions):
    to: str


async def _files(request: Request, sandbox: str, user: str | None) -> Files:
    return (await context.sandbox_of(request, sandbox)).files(user)


@router.get("/content", response_class=Response, responses=context.streams("The bytes.", _BYTES))
async def read_file(
    request: Request, sandbox: Reference, path: GuestPath, user: User = None
) -> Response:
    return Streamed((await _files(request, sandbox, user)).read(query_path(request)), _BYTES)


@router.put("/content", response_model=FileEntry, openapi_extra=context.takes_bytes())
async def write_file(
    request: Request,
    sandbox: Reference,
    path: GuestPath,
    user: User = None,
    mode: Annotated[int | None, Query(ge=0, le=0o7777, description="In decimal.")] = None,
    modified: Annotated[float | None, Query(ge=-(2**33), le=2**33)] = None,
) -> Response:
    """Replaces the file whole or not at all, and makes its folders."""
    files = await _files(request, sandbox, user)
    return answer(await files.write(query_path(request), request.stream(), mode, modified))


@router.get("/archive", response_class=Response, responses=context.streams("A tar stream.", _TAR))
async def read_folder(
    request: Request, sandbox: Reference, path: GuestPath, user: User = None
) -> Response:
    """The guest chooses the names and links in it: extract it as you would any hostile archive."""
    return Streamed((await _files(request, sandbox, user)).read(query_path(request), "pack"), _TAR)


@router.put("/archive", response_model=FileEntry, openapi_extra=context.takes_bytes(_TAR))
async def write_folder(
    request: Request, sandbox: Reference, path: GuestPath, user: User = None
) -> Response:
    """Extracts a tar stream, plain or gzipped, into a folder."""
    files = await _files(request, sandbox, user)
    return answer(await files.unpack(query_path(request), request.stream()))


@router.get("", response_model=Page[FileEntry])
async def list_folder(
    request: Request,
    sandbox: Reference,
    path: GuestPath,
    user: User = None,
    cursor: Cursor = None,
    limit: Limit = 1000,
) -> Response:
    """In the order of their names."""
    try:
        after = bytes.fromhex(cursor or "").decode(errors="surrogatepass")
    except ValueError:
        raise InvalidArgumentError("the cursor is not from this list") from None
    page = await (await _files(request, sandbox, user)).list(query_path(request), after, limit)
    last = page.entries[-1].name if page.more and page.entries else None
    return answer(
        {"items": page.entries, "next_cursor": last and last.encode(errors="surrogatepass").hex()}
    )


@router.get("/stat", response_model=FileEntry)
async def stat_path(
    request: Request,
    sandbox: Reference,
    path: GuestPath,
    user: User = None,
    follow: Annotated[bool, Query(description="Describe what a link points to.")] = False,
) -> Response:
    return answer(await (await _files(request, sandbox, user)).stat(query_path(request), follow))


@router.post("/mkdir", response_model=FileEntry)
async def make_folder(request: Request, sandbox: Reference, options: MkdirOptions) -> Response:
    """Makes its parents too. A folder that exists is no error."""
    files = await _files(request, sandbox, options.user)
    return answer(await files.mkdir(checked_path(options.path)))


@router.post("/move", response_model=FileEntry)
async def move_path(request: Request, sandbox: Reference, options: MoveOptions) -> Response:
    files = await _files(request, sandbox, options.user)
    return answer(await files.move(checked_path(options.path), checked_path(options.to)))


@router.delete("", status_code=204)
async def remove_path(
    request: Request,
    sandbox: Reference,
    path: GuestPath,
    user: User = None,
    recursive: bool = False,
) -> Response:
    await (await _files(request, sandbox, user)).remove(query_path(request), recursive)
    return Response(status_code=204)


@router.get(
    "/watch",
    response_class=Response,
    responses=context.streams(
        "One JSON object to a line, with a `path` and a `type`: first `ready`, then `created`, "
        "`modified` or `removed`. `error` is a problem document."
    ),
)
async def watch_path(
    request: Request, sandbox: Reference, path: GuestPath, user: User = None, recursive: bool = True
) -> Response:
    """A watch keeps no sandbox awake, and ends with an error when its sandbox rests."""
    box = await context.sandbox_as_it_is(request, sandbox)
    async with context.plane(request).use(context.caller(request), box.id):
        changes = box.files(user).watch(query_path(request), recursive)

    async def lines() -> AsyncGenerator[bytes]:
        async with contextlib.aclosing(changes):
            async for change in changes:
                yield line({"type": change.kind, "path": change.path})

    return Streamed(lines())
