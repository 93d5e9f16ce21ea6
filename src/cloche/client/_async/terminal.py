"""A view of a command's terminal."""

from __future__ import annotations

import json
import time
from collections.abc import AsyncIterator

from cloche.client import messages
from cloche.client._async.connection import PATIENCE, AsyncConnection
from cloche.client._async.socket import AsyncSocket
from cloche.client.runners import AsyncRunner
from cloche.errors import ServerUnavailableError, WaitTimeoutError, WrongStateError


class AsyncTerminal:
    """Closing it leaves the command running. After a dropped link it goes on from its `offset`."""

    _socket: AsyncSocket

    def __init__(
        self,
        connection: AsyncConnection,
        process_path: str,
        offset: int | None,
        scrollback: int | None,
        read_only: bool,
    ) -> None:
        self._connection, self._path = connection, f"{process_path}/terminal"
        self._query = {"offset": offset, "scrollback": scrollback, "read_only": read_only}
        self._attaching, self._is_closed = AsyncRunner.lock(), False
        self.process_id = process_path.rpartition("/")[2]
        self.offset = 0
        self.exit_code: int | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.process_id}>"

    async def __aenter__(self) -> AsyncTerminal:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while data := await self.read():
            yield data

    async def _attach(self) -> None:
        socket = await AsyncSocket.open(self._connection, self._path, self._query)
        self.offset = json.loads(await socket.receive())["offset"]
        self._socket = socket

    async def _replace(self, broken: AsyncSocket) -> None:
        give_up = time.monotonic() + PATIENCE
        async with self._attaching:
            while self._socket is broken and not self._is_closed:
                self._query["offset"] = self.offset
                try:
                    await self._attach()
                except ServerUnavailableError:
                    if time.monotonic() > give_up:
                        raise
                    await AsyncRunner.sleep(0.2)

    async def read(self, timeout: float | None = None) -> bytes:
        """The next piece of output. At the end it is b"", and `exit_code` is set."""
        while self.exit_code is None and not self._is_closed:
            try:
                message = await (socket := self._socket).receive(timeout)
            except ServerUnavailableError:
                await self._replace(socket)
                continue
            except TimeoutError:
                raise WaitTimeoutError(f"the terminal wrote nothing for {timeout:g} s") from None
            # A writer may have replaced it meanwhile, and then this will come again.
            async with self._attaching:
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

    async def _send(self, message: bytes | str) -> None:
        if self._query["read_only"] or self._is_closed or self.exit_code is not None:
            state = "read-only" if self._query["read_only"] else "closed"
            raise WrongStateError(f"the terminal is {state}", "Attach to one that runs.")
        try:
            await (socket := self._socket).send(message)
        except ServerUnavailableError:
            await self._replace(socket)
            await self._socket.send(message)

    async def write(self, data: str | bytes) -> None:
        """Type it. What is on its way when the link drops may be lost."""
        await self._send(messages.as_bytes(data))

    async def resize(self, rows: int, cols: int) -> None:
        """For all of its viewers."""
        await self._send(json.dumps({"type": "resize", "rows": rows, "cols": cols}))

    async def close(self) -> None:
        self._is_closed = True
        await self._socket.close()
