"""Reading and writing files, by token or by signed URL, and whether the sandbox runs."""

from __future__ import annotations

import mimetypes
from collections.abc import AsyncIterable

from fastapi import APIRouter, Request, Response

from cloche.api.e2b import INSIDE
from cloche.api.e2b.context import own_row, own_sandbox, user_of
from cloche.api.e2b.files import files_of, readable
from cloche.api.e2b.uploads import Form
from cloche.api.gunzipping import gunzipped
from cloche.api.native.context import checked_path, query_path
from cloche.api.responses import Streamed, answer
from cloche.errors import InvalidArgumentError, LimitError, UnsupportedError

router, at_the_root = APIRouter(prefix=INSIDE), APIRouter()
"""A client makes a signed URL by putting /files in place of the whole of its sandbox URL's path."""
MOST_FILES, _MOST_METADATA = 100_000, 4096
_METADATA = "x-metadata-"
_HARMLESS = ("image/png", "image/jpeg", "image/gif", "image/webp", "audio/", "video/")


@router.get("/health")
async def e2b_get_health(request: Request) -> Response:
    await own_row(request)
    return Response(status_code=204)


@router.get("/files")
@at_the_root.get("/files")
async def e2b_read_file(
    request: Request,
    path: str = "",
    username: str = "",
    signature: str = "",
    signature_expiration: str = "",
) -> Response:
    """This may be the console's origin, so no browser is to take the file for a page."""
    kind = mimetypes.guess_type("file." + path.rpartition(".")[2])[0] or ""
    files = (await own_sandbox(request)).files(user_of(request))
    kind = kind if kind.startswith(_HARMLESS) else "application/octet-stream"
    response = Streamed(files.read(query_path(request)), kind)
    response.raw_headers.append((b"content-security-policy", b"sandbox; default-src 'none'"))
    return response


def _labels(request: Request) -> dict[str, str]:
    pairs = request.headers.items()
    labels = {k.removeprefix(_METADATA): v for k, v in pairs if k.startswith(_METADATA)}
    if "" in labels or sum(len(k) + len(v) for k, v in labels.items()) > _MOST_METADATA:
        raise InvalidArgumentError(f"metadata needs names, and has {_MOST_METADATA} bytes at most")
    return labels


def _body(request: Request) -> AsyncIterable[bytes]:
    coding = request.headers.get("content-encoding", "identity").strip().lower()
    if coding not in ("gzip", "identity"):
        raise UnsupportedError(f"the Content-Encoding {coding[:80]!r} is not supported")
    return gunzipped(request.stream()) if coding == "gzip" else request.stream()


@router.post("/files")
@at_the_root.post("/files")
async def e2b_write_files(
    request: Request,
    path: str = "",
    username: str = "",
    signature: str = "",
    signature_expiration: str = "",
) -> Response:
    """With a `path`, a form's file names don't count: that is all that a signature covers."""
    labels, body = _labels(request), _body(request)
    files, written = files_of(request, await own_sandbox(request)), list[object]()

    async def write(place: str, data: AsyncIterable[bytes]) -> None:
        entry = await files.write(place, data, labels)
        names = {"name": readable(entry.name), "path": readable(entry.path), "type": "file"}
        written.append(names | ({"metadata": labels} if labels else {}))

    if not (kind := request.headers.get("content-type", "")).lower().startswith("multipart/"):
        await write(query_path(request), body)
        return answer(written)
    async for name in (form := Form(kind, body)).files():
        if path and written:
            raise InvalidArgumentError("with a path, only one file can be uploaded")
        if len(written) == MOST_FILES:
            raise LimitError(f"an upload has {MOST_FILES} files at most")
        await write(query_path(request) if path else checked_path(name), form.content())
    return answer(written)
