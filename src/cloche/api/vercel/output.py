"""A command, and its output as Vercel's lines of text."""

from __future__ import annotations

import codecs
import contextlib
from collections.abc import AsyncGenerator
from typing import Any

from cloche.api.responses import line
from cloche.api.vercel.views import View
from cloche.host.process import Cut, Process

_STREAMS = ("stdout", "stderr")
_CLOSED = {
    "code": "sandbox_stream_closed",
    # Callers of the JavaScript SDK match on these words.
    "message": "Sandbox stream was closed and is not accepting commands.",
}


def notes_of(process: Process) -> dict[str, Any]:
    """Empty for a command that another door started."""
    found: dict[str, Any] = process.notes.get("vercel.1", {})
    return found


def as_notes(session: str, cwd: str, *, has_stdin: bool) -> dict[str, Any]:
    return {"vercel.1": {"session": session, "cwd": cwd, "is_open": has_stdin, "written": 0}}


def command(process: Process, *, as_begun: bool = False) -> View:
    info, notes = process.info(), notes_of(process)
    view = {"id": info.id, "name": info.cmd[0], "args": info.cmd[1:], "cwd": notes["cwd"]}
    own: View = {"sessionId": notes["session"], "startedAt": int(info.started * 1000)}
    if as_begun or info.state != "ended":
        return view | own | {"exitCode": None}
    duration = round(((info.ended or info.started) - info.started) * 1000)
    return view | own | {"exitCode": info.exit_code, "durationMs": duration}


async def logs(process: Process) -> AsyncGenerator[bytes]:
    """From the start. A character that two chunks share goes with the second."""
    decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in _STREAMS}

    def lines(texts: list[tuple[str, str]]) -> bytes:
        return b"".join(line({"stream": name, "data": text}) for name, text in texts if text)

    async with contextlib.aclosing(process.read(0, True)) as batches:
        async for batch in batches:
            yield lines(
                [
                    ("stderr", f"[{each.size} bytes of output are no longer kept]\n")
                    if isinstance(each, Cut)
                    else (each.stream, decoders[each.stream].decode(each.data))
                    for each in batch
                ]
            )
    if rest := lines([(name, each.decode(b"", True)) for name, each in decoders.items()]):
        yield rest


async def events(process: Process, *, with_logs: bool, framed: bool) -> AsyncGenerator[bytes]:
    """`framed` puts the command itself first and last."""
    head = line({"command": command(process, as_begun=True)}) if framed else b""
    if not process.finished.is_set():
        yield head
        head = b""
    if with_logs:
        async with contextlib.aclosing(logs(process)) as pieces:
            async for piece in pieces:
                yield head + piece
                head = b""
    await process.finished.wait()
    if process.info().state != "ended":
        yield head + line({"stream": "error", "data": _CLOSED})
    elif framed:
        yield head + line({"command": command(process)})
