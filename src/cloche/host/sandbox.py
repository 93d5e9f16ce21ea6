"""One sandbox on this host: its record, its guest while that lives, and its commands."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
from pathlib import Path

from pydantic import BaseModel

from cloche.engines.interface import Isolation, Size
from cloche.errors import ClocheError, ServerUnavailableError, UnsupportedError
from cloche.host.channel import Message, Stream
from cloche.host.commands import Commands, mark_finished
from cloche.host.files import Files
from cloche.host.guest import Guest, ended_error
from cloche.host.journal import Journal
from cloche.host.networks import furnish
from cloche.host.stream_pipe import StreamPipe
from cloche.network.commons import Commons
from cloche.network.gateway import Gateway
from cloche.network.pipes import Pipe
from cloche.network.policy.document import Policy
from cloche.network.policy.hosts import Target
from cloche.system.storage import Record, dump_record, remove_tree, write_file
from cloche.system.tasks import Tasks
from cloche.wire import frames

RECORD = "sandbox.json"
MEMORY, PROCESSES = "memory", "processes"


class Makeup(BaseModel, frozen=True):
    """What a machine is made of. A checkpoint restores only into the same."""

    engine: str
    build: str
    image: str
    size: Size
    isolation: Isolation = "gvisor"
    init: str | None = None
    nested: bool = False


class SandboxRecord(Record):
    makeup: Makeup
    env: dict[str, str]
    machine_id: str
    end_reason: str | None = None
    end_detail: str | None = None


class Sandbox:
    def __init__(
        self,
        folder: Path,
        record: SandboxRecord,
        guest: Guest | None,
        output_limit: int,
        commons: Commons,
    ) -> None:
        self.id, self.record = folder.name, record
        self.journal = Journal(folder / PROCESSES, output_limit)
        self._folder, self._guest = folder, guest
        self._commands = Commands(self.journal, guest.channel, self.env) if guest else None
        self.gateway, self._furnishing = Gateway(commons, folder), commons.furnishing
        if guest:
            guest.channel.on_connect = self._on_connect
        self._saving = asyncio.Lock()
        self._tasks = Tasks()

    def begin(self, max_tasks: int, inherited: Path | None) -> None:
        """Give a newly restored machine its identity and its place on disk."""
        (self._folder / PROCESSES).mkdir(mode=0o700, parents=True)
        for path in inherited.iterdir() if inherited else ():
            _link_or_copy(path, self._folder / PROCESSES / path.name)
        self._save()
        self.journal.load()
        self.guest.settle(self.id, max_tasks, list(self.journal.processes))
        self.commands.follow_inherited()

    async def resume(self) -> None:
        """Take over from an earlier server."""
        self.journal.load()
        if self._commands:
            self._commands.follow_inherited()
            self._tasks.spawn(self.guest.set_clock())
            self._tasks.spawn(furnish(self.guest, self._furnishing))
        else:
            await self.end(self.record.end_reason or "lost")

    @property
    def guest(self) -> Guest:
        if self._guest is None or self._guest.end_reason:
            raise self.why_ended()
        return self._guest

    @property
    def commands(self) -> Commands:
        if self._commands is None or self.guest.end_reason:
            raise self.why_ended()
        return self._commands

    def why_ended(self) -> ClocheError:
        source = self.record if self.record.end_reason or not self._guest else self._guest
        return ended_error(source.end_reason or "lost", source.end_detail)

    def env(self) -> dict[str, str]:
        return self.record.env | self.gateway.variables()

    def _on_connect(self, stream: Stream, request: Message) -> None:
        self.gateway.accept(StreamPipe(stream, is_stream=request.get("protocol") == "tcp"), request)

    def check_network(self, policy: Policy) -> None:
        version = self.guest.channel.version or frames.VERSION
        if policy.allow and version < frames.WITH_NETWORK:
            raise UnsupportedError(
                "this sandbox's memory is from a release that had no network",
                "Take a snapshot, and create from its files alone: memory=False, or --files-only.",
            )

    async def dial(self, port: int, known_as: str) -> Pipe:
        """For another sandbox. It counts among this one's connections."""
        with contextlib.ExitStack() as held:
            held.enter_context(self.gateway.slot(Target("tcp", "localhost", port)))
            pipe = await StreamPipe.dial(self.guest.channel, port, known_as)
            pipe.on_close = held.pop_all().close
        return pipe

    async def furnish_anew(self) -> None:
        """After files have been laid over the agent's own."""
        await furnish(self.guest, self._furnishing, anew=True)

    def files(self, user: str | None) -> Files:
        return Files(self.guest.channel, user)

    async def checkpoint(self, folder: Path) -> None:
        """Fill an empty folder with all that clones are made from."""
        async with self._saving, self.guest.channel.held():
            self.journal.export_running(folder / PROCESSES)
            (folder / MEMORY).mkdir()
            try:
                await self.guest.machine.checkpoint(folder / MEMORY)
            except ClocheError:
                if self._guest and self._guest.end_reason:
                    raise self.why_ended() from None
                raise
            finally:
                if self._guest:
                    self._tasks.spawn(self._guest.set_clock())

    async def end(self, reason: str) -> None:
        """Free the machine. Commands' output stays readable."""
        if not self.record.end_reason:
            self.record.end_reason = reason
            self.record.end_detail = self._guest.end_detail if self._guest else None
            with contextlib.suppress(OSError):
                self._save()
        if self._guest and self._commands:
            await self.gateway.close()
            await self._guest.destroy()
            await self._commands.close()
            await self._tasks.drain(0)
        for process in self.journal.running():
            process.info().state, process.info().end_reason = "lost", "sandbox_ended"
            mark_finished(process)

    async def delete(self) -> None:
        await self.end("deleted")
        await remove_tree(self._folder)

    async def let_go(self) -> None:
        if self._guest and self._commands:
            await self.gateway.close()
            self._guest.let_go(ServerUnavailableError("the server is stopping"))
            await self._commands.close()
            await self._tasks.drain(0)

    def _save(self) -> None:
        write_file(self._folder / RECORD, dump_record(self.record), durable=False)


def _link_or_copy(source: Path, target: Path) -> None:
    """None of these files is ever changed in place."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
