"""Starts a sandbox's commands, and follows each until its end is stored."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cloche.errors import (
    ClocheError,
    InvalidArgumentError,
    ProcessNotFoundError,
    ServerUnavailableError,
    WrongStateError,
)
from cloche.host.channel import Channel, Stream, decoded
from cloche.host.journal import Journal
from cloche.host.process import Process, ProcessInfo, Service
from cloche.host.replies import Attached, Exit, checked
from cloche.system.storage import full_disk_explained
from cloche.system.tasks import Tasks
from cloche.wire import frames

_SHOWN_CHARACTERS = 4096
_LEFT_IN_AGENT, _FORGET_DELAY = 16 << 20, 0.1
# Linux's usual ARG_MAX.
_MAX_COMMAND = 2 << 20


class Interrupted(WrongStateError):
    """The sandbox has left its machine. What becomes of its commands is not for them to say."""

    @classmethod
    def by(cls, change: str) -> Interrupted:
        hint = "Ask again: a sandbox that is paused or stopped wakes when it is needed."
        return cls(f"the sandbox was {change} while this was under way", hint)


@dataclass(frozen=True)
class CommandSpec:
    cmd: str | list[str]
    cwd: str | None
    env: dict[str, str]
    user: str | None
    stdin: bytes | bool
    timeout: float | None
    pty: tuple[int, int] | None
    service: Service | None = None
    notes: dict[str, Any] | None = None
    spares_children: bool = False
    """Whether its time-out kills its first process alone."""
    is_followed: bool = False
    """Whether its caller waits for its output anyway, and so can wait to hear that it has begun."""


class Commands:
    def __init__(
        self, journal: Journal, channel: Channel, env: Callable[[], dict[str, str]]
    ) -> None:
        self._journal, self._channel, self._env = journal, channel, env
        self._tasks, self._forgetting, self._stored = Tasks(), Tasks(), list[str]()

    def follow_inherited(self) -> None:
        """Take up the commands that ran under an earlier server, or in a clone's source."""
        for process in self._journal.running():
            stream = self._channel.open("attach", id=process.id, offset=process.log.end)
            self._tasks.spawn(self._follow(process, stream))
            if process.given_input.exists():
                self._tasks.spawn(self._supply(process))

    async def start(self, process_id: str, spec: CommandSpec) -> Process:
        """A repeated id is a retry, and gets the command that the first try started."""
        if process := self._journal.processes.get(process_id):
            if process.info().cmd != _shown(spec.cmd):
                raise InvalidArgumentError("this Idempotency-Key was used for another command")
            # If the agent never heard of it, the first try was lost with its server.
            with contextlib.suppress(ProcessNotFoundError):
                await self._acknowledgement(process)
        if not (process := self._journal.processes.get(process_id)):
            process = self._spawn(process_id, spec)
        await self._acknowledgement(process)
        return process

    async def _acknowledgement(self, process: Process) -> None:
        await self._channel.in_time(process.acknowledged.wait())
        if process.refusal:
            raise process.refusal

    def _spawn(self, process_id: str, spec: CommandSpec) -> Process:
        info = ProcessInfo(
            id=process_id, cmd=_shown(spec.cmd), pty=bool(spec.pty), started=time.time()
        )
        # The record comes first, so that no command can run that a later server knows nothing of.
        with full_disk_explained():
            given = spec.stdin if isinstance(spec.stdin, bytes) else None
            process = self._journal.add(info, given, spec.service, spec.notes)
        request = vars(spec) | {"env": self._env() | spec.env, "stdin": spec.stdin is not False}
        del request["service"], request["notes"]
        if service := spec.service:
            request["module"] = f"services.{service.kind}.program"
        op, request["id"] = "serve" if service else "spawn", process_id
        packed = frames.pack({"op": op, **request})
        is_long = len(packed) > frames.MAX_PAYLOAD
        try:
            stream = self._open_long(packed) if is_long else self._channel.open(op, **request)
        except ClocheError:
            self._journal.remove(process)
            raise
        self._tasks.spawn(self._follow(process, stream))
        if isinstance(spec.stdin, bytes):
            self._tasks.spawn(self._supply(process, could_overtake=is_long))
        return process

    def _open_long(self, packed: bytes) -> Stream:
        """A request that no frame can hold follows as its stream's data."""
        if len(packed) > _MAX_COMMAND:
            raise InvalidArgumentError(
                f"the command and its environment take over {_MAX_COMMAND >> 20} MiB",
                "Put large input in a file, or on standard input.",
            )
        stream = self._channel.open("long_request")
        self._tasks.spawn(_send_whole(stream, packed))
        return stream

    async def _supply(self, process: Process, *, could_overtake: bool = False) -> None:
        """A later server, or a clone, sends it all again. The agent skips what it has had."""
        if could_overtake:
            await process.acknowledged.wait()
        # A command need not read its input.
        with contextlib.suppress(ClocheError, FileNotFoundError):
            data = await asyncio.to_thread(process.given_input.read_bytes)
            await self.write(process.id, data, key="given", then_close=True)
        if not self._channel.failure:
            process.given_input.unlink(missing_ok=True)

    async def _follow(self, process: Process, stream: Stream) -> None:
        info = process.info()
        try:
            with contextlib.closing(stream):
                await self._store_output(process, stream)
                ending = checked(Exit, stream.outcome())
            info.state, info.exit_code, info.signal = "ended", ending.exit_code, ending.signal
            info.end_reason = ending.end_reason
        except (ServerUnavailableError, Interrupted):
            process.log.seal()
            return
        except ClocheError as error:
            if not process.acknowledged.is_set() and not self._channel.failure:
                process.refusal = error
                self._journal.remove(process)
            info.state, info.end_reason = "lost", error.code
            process.finish(save=not process.refusal)
            return
        if process.finish():
            self._stored.append(process.id)
            if len(self._stored) == 1:
                self._forgetting.spawn(self._forget_stored())

    async def _forget_stored(self) -> None:
        """Later, and all at once, so that neither this caller nor the next command waits for it."""
        await asyncio.sleep(_FORGET_DELAY)
        (first, *more), self._stored = self._stored, []
        with contextlib.suppress(ClocheError):
            if not (await self._channel.call("forget", id=first, more=more)).get("more"):
                for each in more:
                    await self._channel.call("forget", id=each)

    async def _store_output(self, process: Process, stream: Stream) -> None:
        if not (frame := await stream.receive()):
            return
        log, attached = process.log, checked(Attached, decoded(frame[1]))
        process.info().pid, offset = attached.pid, attached.offset
        if offset > log.end:
            log.skip_to(offset)
        process.acknowledged.set()
        limit = usual = self._journal.output_limit
        while frame := await stream.receive():
            payload = frame[1]
            if fresh := payload[1 + log.end - offset :]:
                log.append(payload[0], fresh)
                process.announce()
                self._journal.grew(len(fresh))
            offset += len(payload[1:])
            while not await process.keep_within(limit, patience=1):
                # A reader that has stalled may hold a command up, but must not hide its end.
                if (await self._channel.call("probe", id=process.id)).get("ended"):
                    limit = usual + _LEFT_IN_AGENT

    async def write(self, process_id: str, data: bytes, key: str | None, then_close: bool) -> None:
        """Returns when the command's pipe has taken the data."""
        if self._journal.find(process_id).info().state == "ended":
            if data:
                raise WrongStateError("the command has ended", "Start another.")
            return
        starts = range(0, len(data) or 1, frames.CHUNK)
        for start in starts:
            close = then_close and start == starts[-1]
            opened = self._channel.open(
                "input", id=process_id, key=key and f"{key}/{start}", close=close
            )
            with contextlib.closing(opened) as stream:
                await stream.send(data[start : start + frames.CHUNK])
                stream.end()
                await stream.finish()

    async def signal(self, process_id: str, number: int) -> None:
        await self._if_running("signal", process_id, number=number)

    async def resize(self, process_id: str, rows: int, cols: int) -> None:
        await self._if_running("resize", process_id, rows=rows, cols=cols)

    async def _if_running(self, op: str, process_id: str, **arguments: int) -> None:
        if self._journal.find(process_id).info().state != "ended":
            with contextlib.suppress(ProcessNotFoundError):
                await self._channel.call(op, id=process_id, **arguments)

    async def kill(self, process_id: str) -> None:
        await self._channel.call("kill", id=self._journal.find(process_id).id)

    async def close(self) -> None:
        """Precondition: the channel is closed, so each follower ends by itself."""
        await self._tasks.drain(0.5)
        await self._forgetting.drain(0)


async def _send_whole(stream: Stream, data: bytes) -> None:
    # Whoever follows the stream hears of a failure.
    with contextlib.suppress(ClocheError):
        await stream.send(data)
        stream.end()


def _shown(cmd: str | list[str]) -> str | list[str]:
    """Records are held in memory, so a very long command is recorded by its beginning."""
    if isinstance(cmd, str):
        return cmd[:_SHOWN_CHARACTERS]
    words, left = [], _SHOWN_CHARACTERS
    for word in cmd:
        if left > 0:
            words.append(word[:left])
            left -= len(word) + 1
    return words
