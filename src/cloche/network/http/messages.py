"""Requests and responses, in the form of HTTP/1.1 whatever carried them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from cloche.network.pipes import Pipe

Pairs = list[tuple[bytes, bytes]]
MAX_HEAD = 64 << 10


class Headers:
    """Their order and their letter case are kept. Names are asked for in any case."""

    def __init__(self, pairs: Iterable[tuple[bytes, bytes]] = ()) -> None:
        self.pairs: Pairs = list(pairs)

    def all(self, name: bytes) -> list[bytes]:
        return [value for key, value in self.pairs if key.lower() == name.lower()]

    def get(self, name: bytes) -> bytes | None:
        return b", ".join(found) if (found := self.all(name)) else None

    def remove(self, *names: bytes) -> None:
        gone = {name.lower() for name in names}
        self.pairs = [pair for pair in self.pairs if pair[0].lower() not in gone]

    def set(self, name: bytes, value: bytes) -> None:
        names = [key.lower() for key, _ in self.pairs]
        place = names.index(name.lower()) if name.lower() in names else len(names)
        self.remove(name)
        self.pairs.insert(place, (name, value))


class Body:
    trailers: Pairs

    def __init__(self, whole: bytes = b"") -> None:
        self._whole, self.trailers = whole, []

    async def read(self) -> bytes:
        """Nothing at the end, and then there are `trailers`. If cancelled, it has taken nothing."""
        data, self._whole = self._whole, b""
        return data

    def is_ready(self) -> bool:
        """Whether read() is sure not to wait for a peer."""
        return True

    def close(self) -> None:
        """Nothing more is wanted of it."""

    async def read_all(self, most: int) -> bytes:
        whole = bytearray()
        while data := await self.read():
            whole += data
            if len(whole) > most:
                raise ConnectionError(f"a body of over {most} bytes")
        return bytes(whole)


class Through(Body):
    """A body that comes from another."""

    def __init__(self, inner: Body) -> None:
        super().__init__()
        self.inner = inner

    async def read(self) -> bytes:
        data = await self.inner.read()
        self.trailers = self.inner.trailers
        return data

    def is_ready(self) -> bool:
        return self.inner.is_ready()

    def close(self) -> None:
        self.inner.close()


@dataclass
class Request:
    method: str
    target: str
    headers: Headers
    body: Body | None = None

    def copy(self) -> Request:
        return Request(self.method, self.target, Headers(self.headers.pairs), self.body)

    def with_body(self, data: bytes) -> Request:
        (made := self.copy()).body = Body(data)
        made.headers.remove(b"transfer-encoding", b"expect")
        made.headers.set(b"Content-Length", b"%d" % len(data))
        return made


@dataclass
class Response:
    """After a `tunnel`, the connection carries another protocol, such as WebSocket."""

    status: int
    headers: Headers
    body: Body = field(default_factory=Body)
    reason: bytes = b""
    tunnel: Pipe | None = None

    def is_empty(self, method: str) -> bool:
        """Whatever its headers say."""
        return method == "HEAD" or self.status in (204, 304)


Answerer = Callable[[Request], AbstractAsyncContextManager[Response]]
"""The response is sent within the block."""


def plain_response(status: int, reason: str, text: str, *extra: tuple[bytes, bytes]) -> Response:
    data = text.encode()
    kind, size = b"text/plain; charset=utf-8", b"%d" % len(data)
    headers = Headers([(b"Content-Type", kind), (b"Content-Length", size), *extra])
    return Response(status, headers, Body(data), reason.encode())
