"""One sandbox on this host: its record, its guest while it has one, and its commands."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path

from cloche.engines.interface import Machine
from cloche.errors import (
    ClocheError,
    EngineError,
    SandboxEndedError,
    ServerUnavailableError,
    UnsupportedError,
)
from cloche.host.activity import Activity
from cloche.host.channel import Message, Stream
from cloche.host.commands import Commands, Interrupted
from cloche.host.dozing import doze_when_idle
from cloche.host.files import Files
from cloche.host.guest import Guest, ended_error
from cloche.host.journal import Journal
from cloche.host.networks import furnish
from cloche.host.readings import Edge, Reading
from cloche.host.records import MEMORY, PROCESSES, RECORD, SAVED, SandboxRecord
from cloche.host.stream_pipe import StreamPipe
from cloche.network.commons import Commons
from cloche.network.gateway import Gateway
from cloche.network.policy.document import Policy
from cloche.system.storage import (
    flush,
    link_tree,
    remove_tree,
    write_file,
)
from cloche.system.tasks import Tasks, to_its_end
from cloche.system.threads import in_saving_thread
from cloche.wire import frames

log = logging.getLogger(__name__)


class Sandbox:
    def __init__(
        self,
        folder: Path,
        record: SandboxRecord,
        output_limit: int,
        commons: Commons,
        on_reading: Callable[[Reading], None],
    ) -> None:
        self._on_reading = on_reading
        self.id, self.folder, self.record = folder.name, folder, record
        self.journal = Journal(folder / PROCESSES, output_limit)
        self.gateway, self._furnishing = Gateway(commons, folder), commons.furnishing
        self.activity = Activity()
        self.is_changing = False
        """While it is, requests wait, and don't go to the guest."""
        self.checkpoints = 0
        self.on_commit: set[Callable[[], object]] = set()
        self._guest: Guest | None = None
        self._commands: Commands | None = None
        self._saving, self._moved = asyncio.Lock(), asyncio.Event()
        self._tasks = Tasks()

    def begin(self, guest: Guest, max_tasks: int, inherited: Path | None) -> None:
        """Give a newly restored machine its identity and its place on disk."""
        self._guest = guest
        (self.folder / PROCESSES).mkdir(mode=0o700, parents=True)
        if inherited:
            link_tree(inherited, self.folder / PROCESSES)
        self._save(self.record)
        self.journal.load()
        guest.settle(self.id, max_tasks, list(self.journal.processes))
        self.attach(guest)

    def adopt(self, guest: Guest) -> None:
        """Take over from an earlier server."""
        self._take(guest)
        self._tasks.spawn(guest.set_clock())
        self.furnish_soon()

    def attach(self, guest: Guest) -> None:
        """What its machine has used until now, in a pool too, is not the sandbox's."""
        self._on_reading(self.reading_of(guest.machine, "first"))
        self._take(guest)

    @property
    def machine(self) -> Machine | None:
        return self._guest.machine if self._guest else None

    def reading_of(self, machine: Machine, edge: Edge = None) -> Reading:
        return Reading.take(self.id, machine.id, edge, machine.footprint, self.traffic)

    @property
    def traffic(self) -> tuple[int, int]:
        return self.gateway.scope.meter.tally.totals

    def _take(self, guest: Guest) -> None:
        guest.is_a_sandboxs = True
        self._guest, self._commands = guest, Commands(self.journal, guest.channel, self.env)
        guest.channel.on_connect = self._on_connect
        self._commands.follow_inherited()
        if guest.machine.polls:
            self._tasks.spawn(doze_when_idle(guest))
        self.activity.touch()
        self._announce_move()

    def furnish_soon(self) -> None:
        async def work(guest: Guest) -> None:
            with contextlib.suppress(Interrupted, SandboxEndedError):
                await furnish(guest, self._furnishing)

        self._tasks.spawn(work(self.guest))

    def cut_off(self, why: ClocheError, edge: Edge = "last") -> Machine | None:
        """Nothing more crosses to or from its machine, which is now the caller's."""
        guest, self._guest = self._guest, None
        if guest:
            guest.let_go(why)
            self._on_reading(self.reading_of(guest.machine, edge))
        return guest.machine if guest else None

    async def wind_down(self) -> None:
        """Precondition: it has no guest, or one whose channel is closed."""
        commands, self._commands = self._commands, None
        await self.gateway.cut_all()
        if commands:
            await commands.close()
        await self._tasks.drain(0)

    @property
    def is_awake(self) -> bool:
        return not (self.is_changing or self.record.resting)

    @property
    def death(self) -> tuple[str, str | None] | None:
        """The reason and the detail, if its guest has ended by itself."""
        guest = self._guest
        return (guest.end_reason, guest.end_detail) if guest and guest.end_reason else None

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
        if self.record.end_reason:
            return ended_error(self.record.end_reason, self.record.end_detail)
        return ended_error(*self.death) if self.death else Interrupted.by(self.record.state)

    def quiet_for(self) -> float:
        """Seconds without a request or traffic."""
        return time.monotonic() - max(self.activity.last, self.gateway.scope.meter.last_used)

    @property
    def saved(self) -> Path | None:
        return self.folder / self.record.saved if self.record.saved else None

    def new_saved(self) -> Path:
        return self.folder / f"{SAVED}{secrets.token_hex(8)}"

    def env(self) -> dict[str, str]:
        return self.record.env | self.gateway.variables()

    def _on_connect(self, stream: Stream, request: Message) -> None:
        self.gateway.accept(StreamPipe(stream, is_stream=request.get("protocol") == "tcp"), request)

    def check_network(self, policy: Policy) -> None:
        version = (None if self.record.resting else self.guest.channel.version) or frames.VERSION
        if policy.allow and version < frames.WITH_NETWORK:
            raise UnsupportedError(
                "this sandbox's memory is from a release that had no network",
                "Stop it and resume it, or create from a snapshot's files alone: memory=False.",
            )

    async def next_guest(self, last: Guest | None) -> Guest:
        """Waits, without waking it, until it runs on another machine than that one's."""
        while self._guest in (None, last):
            if self.record.end_reason:
                raise self.why_ended()
            await self._moved.wait()
        return self.guest

    def _announce_move(self) -> None:
        self._moved.set()
        self._moved.clear()

    async def furnish_anew(self) -> None:
        """After files have been laid over the agent's own."""
        await furnish(self.guest, self._furnishing, anew=True)

    def files(self, user: str | None) -> Files:
        return Files(self.guest.channel, user)

    @contextlib.asynccontextmanager
    async def checkpoint(self, folder: Path) -> AsyncIterator[None]:
        """Fill an empty folder with all that clones are made from.

        Until the block ends, nothing that the guest does is seen from outside.
        """
        async with self._saving:
            self.checkpoints += 1
            try:
                async with (guest := self.guest).channel.held():
                    self.journal.export_running(folder / PROCESSES)
                    (folder / MEMORY).mkdir()
                    await guest.machine.checkpoint(folder / MEMORY)
                    yield
            except ClocheError as error:
                if self.death:
                    raise self.why_ended() from None
                if isinstance(error, EngineError) and self.record.makeup.has_folders:
                    hint = "End any process that holds a deleted file of a host folder open."
                    raise EngineError(error.message[:500], hint) from None
                raise
            finally:
                if self._guest:
                    self._tasks.spawn(self._guest.set_clock())

    async def commit(self, saved: Path | None = None, **changes: object) -> None:
        """Change the record, on disk first. A new `saved` goes again if that fails."""
        record = self.record.model_copy(update=changes | ({"saved": saved.name} if saved else {}))

        async def work() -> None:
            try:
                await in_saving_thread(lambda: self._save(record))
            except BaseException as error:
                if not self._is_on_disk(record):
                    if saved:
                        await remove_tree(saved)
                    raise
                log.error("%s has changed, but that may not be safe on disk: %r", self.id, error)
            self.record = record
            for each in list(self.on_commit):
                each()

        await to_its_end(work())

    def _is_on_disk(self, record: SandboxRecord) -> bool:
        with contextlib.suppress(OSError):
            return (self.folder / RECORD).read_text() == record.text()
        return False

    async def make_durable(self) -> None:
        """So that it is still there to come back from what it is about to save."""
        for path in (self.folder / RECORD, self.folder, self.folder.parent):
            await in_saving_thread(partial(flush, path))

    async def tidy(self) -> None:
        for path in self.folder.glob(f"{SAVED}*"):
            if path != self.saved:
                await remove_tree(path)

    async def end(self, reason: str) -> None:
        """Free the machine. Commands' output stays readable."""
        if not self.record.end_reason:
            self.record.end_reason, self.record.resting = reason, None
            self.record.end_detail = self._guest.end_detail if self._guest else None
            with contextlib.suppress(OSError):
                if reason != "deleted":
                    await asyncio.to_thread(self._save, self.record)
        self._announce_move()
        if machine := self.cut_off(self.why_ended()):
            await to_its_end(machine.destroy())
        await self.wind_down()
        self.journal.lose_running("sandbox_ended")

    async def delete(self) -> None:
        await self.end("deleted")
        await remove_tree(self.folder)

    async def let_go(self) -> None:
        self.cut_off(ServerUnavailableError("the server is stopping"), None)
        await self.wind_down()

    def _save(self, record: SandboxRecord) -> None:
        """With nothing saved, there is nothing that a power cut could spare."""
        write_file(self.folder / RECORD, record.text(), durable=bool(record.saved))
