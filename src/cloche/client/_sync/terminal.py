# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""A view of a command's terminal."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator

from cloche.client import messages
from cloche.client._sync.connection import PATIENCE, Connection
from cloche.client._sync.socket import Socket
from cloche.client.runners import SyncRunner
from cloche.errors import ServerUnavailableError, WaitTimeoutError, WrongStateError


class Terminal:
    """Closing it leaves the command running. After a dropped link it goes on from its `offset`."""

    _socket: Socket

    def __init__(
        self,
        connection: Connection,
        process_path: str,
        offset: int | None,
        scrollback: int | None,
        read_only: bool,
    ) -> None:
        self._connection, self._path = connection, f"{process_path}/terminal"
        self._query = {"offset": offset, "scrollback": scrollback, "read_only": read_only}
        self._attaching, self._is_closed = SyncRunner.lock(), False
        self.process_id = process_path.rpartition("/")[2]
        self.offset = 0
        self.exit_code: int | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.process_id}>"

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[bytes]:
        while data := self.read():
            yield data

    def _attach(self) -> None:
        socket = Socket.open(self._connection, self._path, self._query)
        self.offset = json.loads(socket.receive())["offset"]
        self._socket = socket

    def _replace(self, broken: Socket) -> None:
        give_up = time.monotonic() + PATIENCE
        with self._attaching:
            while self._socket is broken and not self._is_closed:
                self._query["offset"] = self.offset
                try:
                    self._attach()
                except ServerUnavailableError:
                    if time.monotonic() > give_up:
                        raise
                    SyncRunner.sleep(0.2)

    def read(self, timeout: float | None = None) -> bytes:
        """The next piece of output. At the end it is b"", and `exit_code` is set."""
        while self.exit_code is None and not self._is_closed:
            try:
                message = (socket := self._socket).receive(timeout)
            except ServerUnavailableError:
                self._replace(socket)
                continue
            except TimeoutError:
                raise WaitTimeoutError(f"the terminal wrote nothing for {timeout:g} s") from None
            # A writer may have replaced it meanwhile, and then this will come again.
            with self._attaching:
                if socket is self._socket and (data := self._take(message)):
                    return data
        return b""

    def _take(self, message: bytes | str) -> bytes:
        if isinstance(message, bytes):
            self.offset += len(message)
            return message
        event = json.loads(message)
        if event["type"] == "error":
            raise messages.error_in(event)
        if event["type"] == "cut":
            self.offset = event["offset"] + event["size"]
        elif event["type"] == "exit":
            self.exit_code = event["process"]["exit_code"]
        return b""

    def _send(self, message: bytes | str) -> None:
        if self._query["read_only"] or self._is_closed or self.exit_code is not None:
            state = "read-only" if self._query["read_only"] else "closed"
            raise WrongStateError(f"the terminal is {state}", "Attach to one that runs.")
        try:
            (socket := self._socket).send(message)
        except ServerUnavailableError:
            self._replace(socket)
            self._socket.send(message)

    def write(self, data: str | bytes) -> None:
        """Type it. What is on its way when the link drops may be lost."""
        self._send(messages.as_bytes(data))

    def resize(self, rows: int, cols: int) -> None:
        """For all of its viewers."""
        self._send(json.dumps({"type": "resize", "rows": rows, "cols": cols}))

    def close(self) -> None:
        self._is_closed = True
        self._socket.close()
