"""A command's output on its way to the host, kept until the host must have stored it."""

from __future__ import annotations

from collections import deque

from cloche.wire.session import FRAME_COST, WINDOW

_AHEAD = 8 << 20


class Backlog:
    """Pieces are DATA payloads: one byte for the stream, then the output.

    The host gives credit only for what it has stored, so it can lack at most the last window of
    what was sent. That much is kept for the next host to ask for again.
    """

    def __init__(self) -> None:
        self._sent: deque[bytes] = deque()
        self._unsent: deque[bytes] = deque()
        self._sent_cost = self._unsent_cost = 0
        self.offset = 0

    def has_room(self) -> bool:
        return self._unsent_cost < _AHEAD

    def add(self, stream: int, data: bytes) -> None:
        self._unsent.append(bytes([stream]) + data)
        self._unsent_cost += len(data) + 1 + FRAME_COST

    def peek(self) -> bytes | None:
        return self._unsent[0] if self._unsent else None

    def advance(self) -> None:
        piece = self._unsent.popleft()
        self._sent.append(piece)
        self.offset += len(piece) - 1
        self._unsent_cost -= len(piece) + FRAME_COST
        self._sent_cost += len(piece) + FRAME_COST
        while self._sent_cost > WINDOW:
            self._sent_cost -= len(self._sent.popleft()) + FRAME_COST

    def rewind(self, offset: int) -> None:
        """Go back to the piece that holds `offset`, or as near to it as is still possible."""
        while self._sent and self.offset > offset:
            piece = self._sent.pop()
            self._unsent.appendleft(piece)
            self.offset -= len(piece) - 1
            self._sent_cost -= len(piece) + FRAME_COST
            self._unsent_cost += len(piece) + FRAME_COST
