"""JSON-RPC with a child, one message to a line on its standard input and output."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Callable, Sequence

from cloche.guest.loop import WRITE, Loop
from cloche.guest.services.child import Child
from cloche.guest.services.lines import Lines, Message, parsed

OnAnswer = Callable[[Message, str | None], None]
"""It takes the result, and what went wrong."""
_NO_SUCH_METHOD = -32601


def as_object(value: object) -> Message:
    return value if isinstance(value, dict) else {}


def objects_in(value: object) -> list[Message]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


class Peer:
    """`methods` has what the child may call. Each takes the parameters and any request's id."""

    def __init__(self, loop: Loop, on_exit: Callable[[int], None]) -> None:
        self._loop, self._on_exit = loop, on_exit
        self.child = Child(loop, lambda stream, data: None, self._exited)
        self.methods: dict[str, Callable[[Message, object], None]] = {}
        self._asked: dict[object, OnAnswer] = {}
        self._numbers, self._unsent = itertools.count(1), bytearray()

    def start(self, argv: Sequence[str]) -> None:
        theirs = {}
        theirs[0], self._input = os.pipe()
        output, theirs[1] = os.pipe()
        os.set_blocking(self._input, False)
        self._lines = Lines(self._loop, output, self._on_line)
        self.child.start(argv, theirs)

    def _exited(self, code: int) -> None:
        self._lines.drain()
        self._on_exit(code)

    def ask(self, method: str, params: Message, on_answer: OnAnswer) -> None:
        self._asked[number := next(self._numbers)] = on_answer
        self.send(id=number, method=method, params=params)

    def send(self, **message: object) -> None:
        self._unsent += json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        self._loop.watch(self._input, WRITE, self._write)

    def _write(self) -> None:
        try:
            del self._unsent[: os.write(self._input, self._unsent)]
        except BlockingIOError:
            return
        except OSError:
            self._unsent.clear()
        if not self._unsent:
            self._loop.unwatch(self._input)

    def _on_line(self, line: bytes | None) -> None:
        message = parsed(line)
        key, method = message.get("id"), message.get("method")
        if isinstance(method, str) and method in self.methods:
            self.methods[method](as_object(message.get("params")), key)
        elif method:
            if key is not None:
                self.send(id=key, error={"code": _NO_SUCH_METHOD, "message": "Method not found"})
        elif isinstance(key, int) and key in self._asked:
            self._asked.pop(key)(as_object(message.get("result")), _complaint(message.get("error")))
        else:
            self.child.heard("stdout", (line or b"") + b"\n")


def _complaint(error: object) -> str | None:
    if error is None:
        return None
    text, more = str(as_object(error).get("message", error)), as_object(error).get("data")
    return (f"{text}: {json.dumps(more)}" if more else text)[:4000]
