"""A command whose input and output share one stream, and whose pipes close when that does."""

from __future__ import annotations

from cloche.guest.children import Children
from cloche.guest.command import Command
from cloche.guest.link import Stream
from cloche.guest.loop import Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message


class Conversation(Command):
    def __init__(self, loop: Loop, children: Children, request: Message, stream: Stream) -> None:
        super().__init__(loop, children, request | {"stdin": True})
        self._stream = stream
        self._is_feeding = self._is_writing = self._has_closed_input = False
        self.attach(stream, 0)
        stream.on_change = self._on_change

    def _on_change(self) -> None:
        if self._stream.closed:
            self._hang_up()
        else:
            self._pump()
            self._feed_on()

    def _feed_on(self) -> None:
        """A piece is taken only once the last is written, so the host waits for a slow reader."""
        stream, self._is_feeding = self._stream, True
        while not (self._is_writing or self._has_closed_input) and (stream.inbox or stream.ended):
            data = stream.take() if stream.inbox else b""
            self._is_writing, self._has_closed_input = True, not data
            self.feed.write(self._on_written, data, None, then_close=not data)
        self._is_feeding = False

    def _on_written(self, outcome: Message) -> None:
        self._is_writing = False
        if not self._is_feeding:
            self._feed_on()

    def _hang_up(self) -> None:
        self._stream.on_change, self._has_closed_input = None, True
        self.feed.close()
        while self._sources:
            self._loop.close(self._sources.popitem()[0])
        self.release_output()
