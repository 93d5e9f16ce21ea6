"""QEMU's monitor protocol. A guest may have taken QEMU over, so what it says is bounded.

qemu.qmp can't pass descriptors under uvloop, and keeps every event that it has seen.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

_MAX_MESSAGE = 1 << 20
_DEADLINE = 120
_READ = 16 << 10
# Time in the server's loop that one read may take before the others get a turn.
_SLICE = 0.002
Message = dict[str, Any]
NONSENSE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What comes of taking a message for what it should have been."""


class MonitorError(Exception):
    """QEMU refused a command, did not answer, or is gone."""


@contextlib.contextmanager
def _address(folder: Path) -> Iterator[str]:
    """The folder's own path may not fit in a socket's address."""
    fd = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{fd}/monitor"
    finally:
        os.close(fd)


def listen(folder: Path) -> socket.socket:
    with _address(folder) as address:
        (listener := socket.socket(socket.AF_UNIX)).bind(address)
    listener.listen(8)
    return listener


class Monitor:
    def __init__(self, folder: Path, on_event: Callable[[str, Message], None]) -> None:
        self._on_event, self._loop = on_event, asyncio.get_running_loop()
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._buffer, self._ids = b"", itertools.count()
        self._answers: dict[object, asyncio.Future[Message]] = {}
        self._news = asyncio.Event()
        self._closed = False
        try:
            with _address(folder) as address:
                self._socket.connect(address)
            self._send({"execute": "qmp_capabilities"})
        except OSError:
            self._socket.close()
            raise
        self._listen()

    def _listen(self) -> None:
        if not self._closed:
            self._loop.add_reader(self._socket.fileno(), self._read)

    async def call(
        self, command: str, arguments: Message | None = None, fds: Sequence[int] = ()
    ) -> Any:
        number = next(self._ids)
        answer = self._answers[number] = self._loop.create_future()
        try:
            self._send({"execute": command, "arguments": arguments or {}, "id": number}, fds)
            reply = await asyncio.wait_for(answer, _DEADLINE)
        except asyncio.TimeoutError:
            raise MonitorError(f"QEMU did not answer {command} in {_DEADLINE} s") from None
        except OSError:
            raise MonitorError("QEMU has ended") from None
        finally:
            del self._answers[number]
        if "return" not in reply:
            raise MonitorError(f"{command}: {str(reply.get('error'))[:1000]}")
        return reply["return"]

    async def until(self, condition: Callable[[], object]) -> None:
        """Waits for an event that makes it true."""
        while not condition():
            if self._closed:
                raise MonitorError("QEMU has ended")
            self._news.clear()
            await self._news.wait()

    def _send(self, message: Message, fds: Sequence[int] = ()) -> None:
        data = json.dumps(message).encode()
        socket.send_fds(self._socket, [data], fds) if fds else self._socket.sendall(data)

    def _read(self) -> None:
        started = time.monotonic()
        try:
            data = self._socket.recv(_READ)
            *lines, self._buffer = (self._buffer + data).split(b"\n")
            for line in lines:
                self._take(json.loads(line))
        except BlockingIOError:
            return
        except (OSError, *NONSENSE):
            data = b""
        if not data or len(self._buffer) > _MAX_MESSAGE:
            self.close()
        elif (spent := time.monotonic() - started) > _SLICE:
            self._loop.remove_reader(self._socket.fileno())
            self._loop.call_later(4 * spent, self._listen)
        self._news.set()

    def _take(self, message: Message) -> None:
        if "event" in message:
            self._on_event(message["event"], message.get("data", {}) | message["timestamp"])
        elif (answer := self._answers.get(message.get("id"))) and not answer.done():
            answer.set_result(message)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._loop.remove_reader(self._socket.fileno())
            self._socket.close()
            self._news.set()
            for answer in self._answers.values():
                if not answer.done():
                    answer.set_exception(ConnectionError())
