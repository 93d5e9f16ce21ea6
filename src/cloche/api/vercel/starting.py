"""How a session begins. Each method's caller has the sandbox's turn."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from cloche.api.vercel import sources
from cloche.api.vercel.ending import Ending
from cloche.api.vercel.keepsakes import Keepsake, Keepsakes
from cloche.api.vercel.names import Names
from cloche.api.vercel.options import GitSource, TarballSource
from cloche.api.vercel.records import (
    MAX_SESSIONS,
    MIB_PER_VCPU,
    Box,
    Named,
    Network,
    Session,
    System,
    now,
    session_id,
)
from cloche.api.vercel.refusals import Refusal
from cloche.api.vercel.systems import Systems
from cloche.control.access import Caller
from cloche.control.ids import is_id
from cloche.control.lifecycle_options import CopyOptions, MountOptions, ResumeOptions
from cloche.control.options import SandboxChanges, SandboxOptions
from cloche.control.plane import ControlPlane
from cloche.control.store import Row
from cloche.errors import ClocheError
from cloche.network.policy.document import PUBLIC, Policy

_LONGEST_NATIVE_NAME, _TO_GET_READY = 63, 900


class _Options(SandboxOptions):
    keeps_copies: ClassVar[bool] = False


class Starting:
    def __init__(
        self, plane: ControlPlane, names: Names, keepsakes: Keepsakes, ending: Ending
    ) -> None:
        self._plane, self._names, self._keepsakes = plane, names, keepsakes
        self._ending, self._systems = ending, Systems(plane)
        largest = plane.host.capacity.largest
        self.usual_size = min(2, largest.cpus), min(2 * MIB_PER_VCPU, largest.memory_mib)

    async def create(
        self,
        caller: Caller,
        named: Named,
        origin: Keepsake | None,
        source: GitSource | TarballSource | None,
        key: str | None,
    ) -> None:
        """In a new box, which goes again if anything fails. So a retry finds all or nothing."""
        image = None
        needs = {"ports:write": named.ports, "commands:write": source}
        for action, wanted in (needs | {"secrets:use": named.network.injections}).items():
            caller.require(action) if wanted else None
        if not origin:
            image, named.system = await self._systems.image_for(caller, named.system)
        name = named.name
        is_native = name[0].isalnum() and len(name) <= _LONGEST_NATIVE_NAME and not is_id(name)
        options = _Options(
            name=name if is_native else None,
            image=image,
            snapshot=origin.row.id if origin else None,
            memory=False if origin else None,
            tags=named.tags,
            network=PUBLIC if source else named.network.policy,
            secrets=[],
            volumes={
                path: MountOptions(volume=each.drive)
                if each.mode == "read-write"
                else CopyOptions(volume=each.drive, read_only=True)
                for path, each in named.mounts.items()
            },
            lifetime=named.timeout / 1000 + _TO_GET_READY * bool(source),
            on_expiry="stop",
            cpus=named.vcpus,
            memory_mib=named.memory,
        )
        row = await self._plane.create(caller, options, key and f"vercel {key}", True)
        try:
            await self._get_ready(caller, named, row, origin, source)
            named.box = Box(id=row.id, has_mounts=bool(named.mounts))
            named.current_snapshot = named.box.snapshot = options.snapshot
            await self._begin(caller, named, row, origin)
        except BaseException:
            with contextlib.suppress(ClocheError):
                await asyncio.shield(self._plane.delete_sandbox(caller, row.id, True))
            raise

    async def _get_ready(
        self,
        caller: Caller,
        named: Named,
        row: Row,
        origin: Keepsake | None,
        source: GitSource | TarballSource | None,
    ) -> None:
        async with self._plane.use(caller, row.id) as (_, box):
            makeup = box.record.makeup
            if not origin:
                named.system = await self._systems.prepare(box, named.system)
            elif not origin.provenance:
                named.system = self._systems.as_found(box, named.system)
            if source:
                await sources.fetch(box, named.system, source)
                await self.set_lifetime(caller, row.id, named.timeout)
        if source or named.network.injections:
            await self.set_network(row.id, named.network)
        # Vercel's default size is not Cloche's, so the usual pool does not serve it.
        is_usual = (named.vcpus, named.memory) == self.usual_size and not makeup.mounts
        if is_usual and row.image == "default" and makeup.size != self._plane.host.usual.size:
            self._plane.host.pools.keep_recent(makeup)

    async def resume(self, caller: Caller, named: Named) -> None:
        """The same box wakes, unless it has gone, or needs other files or drives."""
        caller.require("sandboxes:write")
        row = await self._names.row_of(caller, named) if named.box.is_kept else None
        is_current = row and named.box.snapshot == named.current_snapshot
        has_news = bool(is_current and self._ending.has_news(named))
        origin = await self._keepsakes.get(caller, named.current_snapshot)
        if not (origin or has_news):
            message = f"the sandbox {named.name!r} has no snapshot to resume from"
            raise Refusal(410, "snapshot_not_found", message, "Delete it, and create it again.")
        if row and is_current and not (named.mounts or named.box.has_mounts):
            size = ResumeOptions(cpus=named.vcpus, memory_mib=named.memory)
            await self._plane.resume(caller, row.id, size)
            await self.set_lifetime(caller, row.id, named.timeout)
            return await self._begin(caller, named, row, origin)
        caller.require("sandboxes:create")
        if row and has_news:
            await self._plane.states.stop(row.id, "requested")
            origin = await self._ending.keep_files(caller, named, row, False, None)
        if origin and origin.provenance:
            named.system = origin.provenance.system
        elif origin and origin.row.sandbox_id != named.box.id:
            named.system = System(image=origin.row.image)
        await self._ending.release(caller, named)
        return await self.create(caller, named, origin, None, named.session.id)

    async def _begin(self, caller: Caller, named: Named, row: Row, origin: Keepsake | None) -> None:
        named.updated, is_new = now(), not named.sessions
        session = Session(
            id=session_id(named.name),
            started=named.updated,
            source_snapshot=named.current_snapshot,
            **named.model_dump(include={"timeout", "vcpus", "memory"}),
        )
        named.sessions = [*named.sessions, session][-MAX_SESSIONS:]
        await self.open_ports(row, named.ports)
        if origin:
            await self._keepsakes.note_use(caller, origin)
        # A new box's own row does not wait for the disk either.
        await self._names.save(caller, named, durable=not is_new)

    async def open_ports(self, row: Row, ports: Sequence[int]) -> None:
        for port in ports:
            await self._plane.previews.open(row, port, public=True)

    async def set_lifetime(self, caller: Caller, box: str, milliseconds: float) -> None:
        changes = SandboxChanges(lifetime=max(milliseconds, 1) / 1000, on_expiry="stop")
        await self._plane.update(caller, box, changes)

    async def set_network(self, box: str, network: Network) -> None:
        policy, sealed = Policy.parse(network.policy), bytes.fromhex(network.injections or "")
        await self._plane.networks.change(
            box, lambda terms: replace(terms, policy=policy, injections=sealed or None)
        )
