"""Keeps a request's body as it goes by, in case the request must be sent again."""

from __future__ import annotations

from cloche.network.http.messages import Body, Request

MAX_KEPT = 32 << 20
_PIECE = 256 << 10


class Budget:
    """How much one sandbox's requests may keep at a time."""

    def __init__(self) -> None:
        self.left = 2 * MAX_KEPT


class Replay:
    def __init__(self, source: Body | None, budget: Budget) -> None:
        self._source, self._budget = source, budget
        self._kept = bytearray()
        self.is_whole = True

    def attach(self, request: Request) -> Request:
        """A copy, whose body starts from the beginning. Precondition: is_whole."""
        (copy := request.copy()).body = self._source and _Reader(self, self._source)
        return copy

    async def read_all(self) -> bytes | None:
        """None if it is too large to keep."""
        reader = self._source and _Reader(self, self._source)
        while reader and self.is_whole and await reader.read():
            pass
        return bytes(self._kept) if self.is_whole else None

    def _keep(self, data: bytes) -> None:
        if len(data) > min(self._budget.left, MAX_KEPT - len(self._kept)):
            self.close()
        elif self.is_whole:
            self._budget.left -= len(data)
            self._kept += data

    def close(self) -> None:
        self._budget.left += len(self._kept)
        self._kept, self.is_whole = bytearray(), False


class _Reader(Body):
    def __init__(self, replay: Replay, source: Body) -> None:
        super().__init__()
        self._replay, self._source, self._place = replay, source, 0

    def is_ready(self) -> bool:
        return self._place < len(self._replay._kept) or self._source.is_ready()

    async def read(self) -> bytes:
        if not (data := bytes(self._replay._kept[self._place : self._place + _PIECE])):
            self._replay._keep(data := await self._source.read())
            self.trailers = self._source.trailers
        self._place += len(data)
        return data
