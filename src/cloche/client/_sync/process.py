# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Commands in a sandbox."""

from __future__ import annotations

import base64
import contextlib
import secrets
import time
from collections.abc import Generator

from cloche.client import messages
from cloche.client._sync.connection import PATIENCE, Connection
from cloche.client._sync.terminal import Terminal
from cloche.client.messages import Collector, Json
from cloche.client.runners import SyncRunner
from cloche.errors import ServerUnavailableError, WaitTimeoutError, WrongStateError
from cloche.results import Chunk, Result

_INPUT_PIECE = 4 << 20


class Process:
    """A command, running or ended. Its attributes are as of the last call that learnt them."""

    def __init__(self, connection: Connection, sandbox_path: str, info: Json) -> None:
        self._connection, self._sandbox_path, self._info = connection, sandbox_path, info

    @property
    def id(self) -> str:
        return str(self._info["id"])

    @property
    def cmd(self) -> str | list[str]:
        cmd: str | list[str] = self._info["cmd"]
        return cmd

    @property
    def state(self) -> str:
        """One of "running", "ended", and "lost", when the sandbox ended first."""
        return str(self._info["state"])

    @property
    def pid(self) -> int | None:
        pid: int | None = self._info["pid"]
        return pid

    @property
    def exit_code(self) -> int | None:
        code: int | None = self._info["exit_code"]
        return code

    @property
    def end_reason(self) -> str | None:
        reason: str | None = self._info["end_reason"]
        return reason

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self.state} {self.cmd!r}>"

    @property
    def _path(self) -> str:
        return f"{self._sandbox_path}/processes/{self.id}"

    def output(self, offset: int = 0, *, follow: bool = True) -> Generator[Chunk]:
        """From `offset` until the command ends, or with follow=False, what there is now."""
        return self._chunks(offset, follow, None)

    def _chunks(self, offset: int, follow: bool, to_start: Json | None) -> Generator[Chunk]:
        """After a broken connection it goes on from its offset: nothing is lost or repeated."""
        key, give_up = secrets.token_hex(16), 0.0
        while True:
            if to_start and not self._info:
                events = self._connection.events(
                    "POST", f"{self._sandbox_path}/run", body=to_start, key=key
                )
            else:
                query = {"offset": offset, "follow": follow}
                events = self._connection.events("GET", f"{self._path}/output", query=query)
            try:
                with contextlib.closing(events):
                    for event in events:
                        give_up, self._info = 0.0, event.get("process", self._info)
                        if chunk := messages.chunk_in(event):
                            offset = chunk.offset + len(chunk.data)
                            yield chunk
                        follow &= event["type"] != "exit"
                if not follow:
                    return
                raise ServerUnavailableError("the output ended before the command did")
            except ServerUnavailableError:
                give_up = give_up or time.monotonic() + PATIENCE
                if not self._info or time.monotonic() > give_up:
                    raise
            SyncRunner.sleep(0.1)

    def _collect(
        self, collector: Collector, *, follow: bool = True, to_start: Json | None = None
    ) -> None:
        with contextlib.closing(self._chunks(collector.offset, follow, to_start)) as chunks:
            for chunk in chunks:
                collector.add(chunk)

    def wait(self, timeout: float | None = None, *, check: bool = False) -> Result:
        """The command's end, with its output. Past `timeout`, it raises and the command goes on."""
        deadline = time.monotonic() + (timeout or 0)
        while timeout is not None and self.state == "running":
            left = max(deadline - time.monotonic(), 0)
            self._info = self._connection.call("GET", self._path, query={"wait": min(left, 30)})
            if self.state == "running" and time.monotonic() >= deadline:
                raise WaitTimeoutError(f"{self.cmd!r} has not ended after {timeout:g} s")
        self._collect(collector := Collector())
        return collector.result(self._info, check)

    def attach(
        self, *, scrollback: int | None = None, offset: int | None = None, read_only: bool = False
    ) -> Terminal:
        """View its terminal, from `offset`, or with its last `scrollback` bytes (256 KiB)."""
        terminal = Terminal(self._connection, self._path, offset, scrollback, read_only)
        terminal._attach()
        return terminal

    def write(self, data: str | bytes) -> None:
        """Returns when the command's pipe or terminal has taken the data."""
        raw = messages.as_bytes(data)
        for start in range(0, len(raw), _INPUT_PIECE):
            piece = raw[start : start + _INPUT_PIECE]
            self._connection.call("POST", f"{self._path}/stdin", content=piece)

    def close_stdin(self) -> None:
        """On a terminal this types Ctrl-D."""
        self._connection.call("POST", f"{self._path}/stdin", query={"close": True})

    def resize(self, rows: int, cols: int) -> None:
        self._connection.call("POST", f"{self._path}/resize", body={"rows": rows, "cols": cols})

    def signal(self, number: int) -> None:
        """Send a Linux signal to the command's process group."""
        self._connection.call(
            "POST", f"{self._path}/signal", body={"signal": number}, repeatable=False
        )

    def kill(self) -> None:
        """Kill all that descends from the command, daemons too, even after it has ended."""
        self._connection.call("POST", f"{self._path}/kill")


def _with_input(request: Json, stdin: str | bytes | bool | None) -> tuple[Json, bytes]:
    """Returns the request, and input that is too large to go in it."""
    if stdin is None or isinstance(stdin, bool):
        return request | {"stdin": stdin}, b""
    if len(data := messages.as_bytes(stdin)) > _INPUT_PIECE:
        return request | {"stdin": True}, data
    return request | {"stdin": base64.b64encode(data).decode()}, b""


def start(
    connection: Connection, sandbox_path: str, request: Json, stdin: str | bytes | bool | None
) -> Process:
    request, large_input = _with_input(request, stdin)
    info = connection.call("POST", f"{sandbox_path}/processes", body=request)
    process = Process(connection, sandbox_path, info)
    if large_input:
        # A command need not read its input.
        with contextlib.suppress(WrongStateError):
            process.write(large_input)
            process.close_stdin()
    return process


def run(
    connection: Connection,
    sandbox_path: str,
    request: Json,
    stdin: str | bytes | None,
    check: bool,
) -> Result:
    whole, large_input = _with_input(request, None if stdin is None else messages.as_bytes(stdin))
    collector = Collector()
    if large_input:
        process = start(connection, sandbox_path, request, True)
        # Output is taken as input is given, because the server keeps only so much.
        with contextlib.suppress(WrongStateError):
            for offset in range(0, len(large_input), _INPUT_PIECE):
                process.write(large_input[offset : offset + _INPUT_PIECE])
                process._collect(collector, follow=False)
            process.close_stdin()
    else:
        process = Process(connection, sandbox_path, {})
    process._collect(collector, to_start=whole)
    return collector.result(process._info, check)
