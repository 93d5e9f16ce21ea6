"""Text and pictures for a model: never more than it can take, and always a way to read on."""

from __future__ import annotations

import base64
import secrets
from typing import Annotated

from mcp.types import ImageContent
from pydantic import Field

from cloche.client._async.sandbox import AsyncSandbox
from cloche.errors import ClocheError

# A page and the images make less than the 1 MiB that the official client takes in one event.
PAGE, MAX_IMAGE_BYTES, MAX_IMAGES, MAX_KEPT = 20_000, 640 << 10, 8, 16 << 20
FOLDER = "/tmp/.cloche-output"
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif"}

Box = Annotated[str, Field(description="A sandbox's id, from create_sandbox.")]
Offset = Annotated[int, Field(ge=0, description="Where to go on, as an earlier reply said.")]


def sendable(text: str) -> str:
    """Without the surrogates that stand for bytes outside UTF-8, which JSON-RPC can't carry."""
    return text.encode(errors="replace").decode()


def new_path() -> str:
    return f"{FOLDER}/{secrets.token_hex(4)}.txt"


async def shortened(box: AsyncSandbox, text: str) -> str:
    """Its beginning and its end. The whole goes to a file in the sandbox."""
    if len(text) <= PAGE:
        return text
    head, tail, whole = text[: PAGE // 2], text[-PAGE // 2 :], text.encode(errors="replace")
    try:
        await box.files.write(path := new_path(), whole[:MAX_KEPT])
        offset = len(head.encode(errors="replace"))
        way = f"Read on with read_file(path={path!r}, offset={offset}), or grep that file"
        way += f". It has the first {MAX_KEPT >> 20} MiB" * (len(whole) > MAX_KEPT)
    except ClocheError as error:
        way = f"They could not be kept: {error.message}"
    return f"{head}\n[{len(text) - PAGE} characters are left out here. {way}.]\n{tail}"


def page_of(text: str, offset: int) -> str:
    if len(text) <= (end := offset + PAGE):
        return text[offset:]
    end = text.rfind("\n", offset + PAGE // 2, end) + 1 or end
    return f"{text[offset:end]}\n[There is more: call again with offset={end}.]"


def kind_of_image(data: bytes) -> str | None:
    if data[:4] + data[8:12] == b"RIFFWEBP":
        return "webp"
    return next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)


def images(pictures: list[bytes]) -> list[ImageContent | str]:
    shown: list[ImageContent | str] = []
    room = MAX_IMAGE_BYTES
    for data in pictures:
        if (kind := kind_of_image(data)) and len(data) <= room and len(shown) < MAX_IMAGES:
            room, encoded = room - len(data), base64.b64encode(data).decode()
            shown.append(ImageContent(type="image", data=encoded, mime_type=f"image/{kind}"))
    if missing := len(pictures) - len(shown):
        limit = f"A reply has room for {MAX_IMAGES}, of {MAX_IMAGE_BYTES >> 10} KiB in all"
        shown.append(f"[Images left out: {missing}. {limit}, so make fewer or smaller ones.]")
    return shown
