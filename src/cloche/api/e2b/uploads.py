"""Reads the files in a multipart form as they arrive."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncIterable, AsyncIterator

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from cloche.errors import InvalidArgumentError

_MAX_HEAD = 32 << 10


class Form:
    """Each part's content is to be read to its end before the next is asked for."""

    def __init__(self, content_type: str, data: AsyncIterable[bytes]) -> None:
        if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
            raise InvalidArgumentError("the form's Content-Type has no boundary")
        self._data, self._head, self._is_over = aiter(data), bytearray(), False
        self._found: deque[bytes | dict[bytes, bytes] | None] = deque()
        """A part's disposition, then its content in pieces, then None."""
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._on_head,
                "on_header_value": self._on_head,
                "on_header_end": lambda: self._on_head(b"\n", 0, 1),
                "on_headers_finished": self._on_whole_head,
                "on_part_data": lambda data, start, end: self._found.append(data[start:end]),
                "on_part_end": lambda: self._found.append(None),
                "on_end": self._on_end,
            },
        )

    def _on_head(self, data: bytes, start: int, end: int) -> None:
        self._head += data[start:end]
        if len(self._head) > _MAX_HEAD:
            raise InvalidArgumentError(f"a part's headers are over {_MAX_HEAD >> 10} KiB")

    def _on_whole_head(self) -> None:
        name, lines = b"content-disposition", bytes(self._head).split(b"\n")
        value = next((it[len(name) :] for it in lines if it.lower().startswith(name)), b"")
        self._found.append(parse_options_header(value)[1])
        self._head.clear()

    def _on_end(self) -> None:
        self._is_over = True

    async def _next(self) -> bytes | dict[bytes, bytes] | None:
        while not (self._found or self._is_over):
            if (data := await anext(self._data, None)) is None:
                raise InvalidArgumentError("the form ends early")
            try:
                self._parser.write(data)
            except FormParserError as error:
                raise InvalidArgumentError(f"the form is malformed: {error}") from None
        return self._found.popleft() if self._found else None

    async def files(self) -> AsyncIterator[str]:
        """The file name of each part that is called `file`."""
        while isinstance(disposition := await self._next(), dict):
            if disposition.get(b"name") == b"file":
                name = disposition.get(b"filename", b"").decode(errors="surrogateescape")
                yield name.replace("%22", '"').replace("%0A", "\n").replace("%0D", "\r")
            else:
                async for _ in self.content():
                    pass

    async def content(self) -> AsyncIterator[bytes]:
        while isinstance(piece := await self._next(), bytes):
            yield piece
