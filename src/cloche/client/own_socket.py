"""The plain SDK's way to a server's Unix socket.

httpx's own transport takes half of the SDK's time for a command, and 40 ms to import.
"""

from __future__ import annotations

import contextlib
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator

import httptools
import httpx

_KEPT, _KEPT_SECONDS, _PIECE = 16, 60, 1 << 16


class OwnSocket(httpx.BaseTransport):
    def __init__(self, path: str) -> None:
        self._path, self._idle = path, deque[tuple[socket.socket, float]]()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        reply = _Reply(line := self._kept() or self._new(), self._keep)
        try:
            for piece in _pieces_of(request):
                try:
                    line.sendall(piece)
                except OSError:
                    # A server that has stopped reading may have said why.
                    reply.is_reusable = False
                    break
            line.settimeout(request.extensions["timeout"]["read"])
            while not reply.status:
                reply.take_more()
        except BaseException:
            line.close()
            raise
        return httpx.Response(reply.status, headers=reply.headers, stream=reply)

    def _new(self) -> socket.socket:
        (line := socket.socket(socket.AF_UNIX)).settimeout(None)
        try:
            line.connect(self._path)
        except OSError as error:
            line.close()
            raise httpx.ConnectError(str(error)) from error
        return line

    def _kept(self) -> socket.socket | None:
        """One with anything to read has been closed by the server."""
        with contextlib.suppress(IndexError):
            while True:
                line, since = self._idle.pop()
                try:
                    line.recv(1, socket.MSG_DONTWAIT)
                except OSError as error:
                    if type(error) is BlockingIOError and time.monotonic() - since < _KEPT_SECONDS:
                        return line
                line.close()
        return None

    def _keep(self, line: socket.socket) -> None:
        line.settimeout(None)
        self._idle.append((line, time.monotonic())) if len(self._idle) < _KEPT else line.close()


def _pieces_of(request: httpx.Request) -> Iterator[bytes]:
    lines = [b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
    lines += [b"%s: %s" % pair for pair in request.headers.raw]
    if any(b"\r" in line or b"\n" in line for line in lines):
        raise ValueError("a header holds a line break")
    head = b"\r\n".join([*lines, b"", b""])
    if isinstance(request.stream, httpx.ByteStream):
        yield head + request.content
        return
    assert isinstance(request.stream, httpx.SyncByteStream)
    yield head
    for piece in filter(None, request.stream):
        yield b"%x\r\n%s\r\n" % (len(piece), piece)
    yield b"0\r\n\r\n"


class _Reply(httpx.SyncByteStream):
    """The methods named on_* are the parser's."""

    def __init__(self, line: socket.socket, keep: Callable[[socket.socket], None]) -> None:
        self._line: socket.socket | None = line
        self._keep, self._parser = keep, httptools.HttpResponseParser(self)
        self._body, self._is_whole = list[bytes](), False
        self.status, self.headers, self.is_reusable = 0, list[tuple[bytes, bytes]](), True

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()
        self.is_reusable &= self._parser.should_keep_alive()

    def on_body(self, data: bytes) -> None:
        self._body.append(data)

    def on_message_complete(self) -> None:
        self._is_whole = True

    def take_more(self) -> None:
        try:
            if not (data := self._line and self._line.recv(_PIECE)):
                raise ConnectionError("the server closed the connection")
            self._parser.feed_data(data)
        except (OSError, httptools.HttpParserError) as error:
            raise httpx.ReadError(str(error)) from error

    def __iter__(self) -> Iterator[bytes]:
        while self._body or not self._is_whole:
            if self._body:
                pieces, self._body = self._body, []
                yield b"".join(pieces)
            else:
                self.take_more()

    def close(self) -> None:
        line, self._line = self._line, None
        if line:
            self._keep(line) if self._is_whole and self.is_reusable else line.close()
