"""Tools for a sandbox's files. Their docstrings are what the model reads."""

import base64
import codecs
import contextlib
from typing import Annotated, Literal

from mcp.types import ImageContent
from pydantic import Field

from cloche.client._async.sandbox import AsyncSandbox
from cloche.errors import FileError, InvalidArgumentError
from cloche.integrations.mcp.replies import (
    MAX_IMAGE_BYTES,
    PAGE,
    Box,
    Offset,
    images,
    kind_of_image,
    page_of,
)
from cloche.integrations.mcp.workspace import sandbox_named

Path = Annotated[str, Field(description="In the sandbox. A relative one starts at home.")]
_MAX_EDITED = 8 << 20


async def _part(box: AsyncSandbox, path: str, offset: int, size: int) -> bytes:
    taken = bytearray()
    async with contextlib.aclosing(box.files.stream(path)) as pieces:
        async for piece in pieces:
            taken += piece[offset:]
            offset = max(offset - len(piece), 0)
            if len(taken) >= size:
                break
    return bytes(taken[:size])


async def read_file(sandbox: Box, path: Path, offset: Offset = 0) -> str | ImageContent:
    """Read a text file, a page at a time, or look at a PNG, JPEG, GIF or WebP image."""
    box = await sandbox_named(sandbox)
    data = await _part(box, path, offset, PAGE + 1)
    if not offset and kind_of_image(data):
        return images([await _part(box, path, 0, MAX_IMAGE_BYTES + 1)])[0]
    if b"\0" in data:
        raise FileError(f"{path} is not text", "Look at it with run_command or run_code.")
    if len(data) <= PAGE:
        return data.decode(errors="replace") or "[There is nothing here.]"
    end = data.rfind(b"\n", PAGE // 2, PAGE) + 1 or PAGE
    text = (decoder := codecs.getincrementaldecoder("utf-8")("replace")).decode(data[:end])
    end -= len(decoder.getstate()[0])
    return f"{text}\n[There is more: call again with offset={offset + end}.]"


async def write_file(
    sandbox: Box, path: Path, content: str, encoding: Literal["text", "base64"] = "text"
) -> str:
    """Make a file, with its folders, or replace one whole."""
    try:
        data = (
            content
            if encoding == "text"
            else base64.b64decode("".join(content.split()), validate=True)
        )
    except ValueError as error:
        raise InvalidArgumentError(f"the content is not base64: {error}") from None
    entry = await (await sandbox_named(sandbox)).files.write(path, data)
    return f"Wrote {entry.size} bytes to {entry.path}."


async def edit_file(
    sandbox: Box,
    path: Path,
    old: Annotated[str, Field(min_length=1, description="Exactly as it is in the file.")],
    new: str,
    replace_all: bool = False,
) -> str:
    """Replace a piece of text in a file. It must be there exactly once, unless replace_all."""
    box = await sandbox_named(sandbox)
    if len(data := await _part(box, path, 0, _MAX_EDITED + 1)) > _MAX_EDITED:
        raise FileError(f"{path} is over {_MAX_EDITED >> 20} MiB", "Edit it with run_command.")
    before, after = (text.encode(errors="replace") for text in (old, new))
    if b"\r\n" in data and data.count(b"\n") == data.count(b"\r\n") and b"\r" not in before:
        before, after = (
            it.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for it in (before, after)
        )
    if not (count := data.count(before)):
        raise InvalidArgumentError(f"that text is not in {path}", "Read the file, and copy it.")
    if count > 1 and not replace_all:
        hint = "Give more of what is around it, or replace_all."
        raise InvalidArgumentError(f"that text is in {path} {count} times", hint)
    if len(data) + count * (len(after) - len(before)) > 2 * _MAX_EDITED:
        raise FileError(f"{path} would grow too large", "Edit it with run_command.")
    await box.files.write(path, data.replace(before, after))
    return f"Made {count} replacement{'s' * (count > 1)} in {path}."


async def list_files(sandbox: Box, path: Path = ".", offset: Offset = 0) -> str:
    """List a folder: each entry's kind, size in bytes and name."""
    entries = await (await sandbox_named(sandbox)).files.list(path)
    lines = (
        f"{each.kind:<9} {each.size:>10} {each.name}{f' -> {each.target}' if each.target else ''}"
        for each in entries
    )
    return page_of("\n".join(lines), offset) or "[There is nothing here.]"
