"""Snapshots as Vercel has them: of files alone, with a parent, an expiry and a retention."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from cloche.api.vercel.names import Departed
from cloche.api.vercel.records import SNAPSHOTS, USUAL_EXPIRATION, Named, Provenance, now
from cloche.control.access import Caller
from cloche.control.plane import ControlPlane
from cloche.control.registry import Request
from cloche.control.store import Row
from cloche.errors import SnapshotNotFoundError


@dataclass(frozen=True)
class Keepsake:
    """One that the native API made has no `provenance`."""

    row: Row
    provenance: Provenance | None
    deleted: int | None = None

    @property
    def parent(self) -> str | None:
        return self.provenance.parent if self.provenance else None

    def is_of(self, named: Named) -> bool:
        own = self.provenance
        return bool(own and (own.name, own.lineage) == (named.name, named.created))


def _deadline(expiration: float) -> float | None:
    return time.time() + expiration / 1000 if expiration else None


def _usual_expiration(named: Named) -> float:
    return USUAL_EXPIRATION if named.snapshot_expiration is None else named.snapshot_expiration


class Keepsakes:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane, self.departed = plane, Departed[Keepsake]()

    async def get(self, caller: Caller, reference: str | None) -> Keepsake | None:
        try:
            row = await self._plane.snapshots.find_made(caller, reference or "")
        except SnapshotNotFoundError:
            return None
        document = await self._plane.annexes.get(caller, SNAPSHOTS, row.id)
        return Keepsake(row, Provenance.model_validate(document) if document else None)

    async def all(self, caller: Caller) -> list[Keepsake]:
        """Those that this door made, the oldest first."""
        annexes = await self._plane.annexes.where(caller, SNAPSHOTS)
        documents = {row.key: row.document for row in annexes}
        return [
            Keepsake(row, Provenance.model_validate(documents[row.id]))
            for row in (await self._plane.snapshots.all(caller) if documents else ())
            if row.id in documents and row.state == "ready"
        ]

    async def take(
        self, caller: Caller, named: Named, box: Row, is_manual: bool, expiration: float | None
    ) -> Keepsake:
        """Precondition: the box is stopped. One that a crash cut short is not taken twice."""
        if expiration is None and named.retention:
            expiration = named.retention.expiration
        expiration = _usual_expiration(named) if expiration is None else expiration
        saved_at = self._plane.host.sandbox(box.id).record.saved_at
        request = Request(caller, f"vercel {box.id} {saved_at}", None)
        row = await self._plane.saving.take(request, box, False, expires_at=_deadline(expiration))
        self._plane.saving.ages.review()
        provenance = Provenance(
            name=named.name,
            lineage=named.created,
            project=named.project,
            session=named.session.id,
            system=named.system,
            method="manual" if is_manual else "automatic",
            parent=named.box.snapshot,
            expiration=expiration,
        )
        await self._save(caller, row.id, provenance)
        return Keepsake(row, provenance)

    async def _save(self, caller: Caller, key: str, provenance: Provenance) -> None:
        document = provenance.model_dump()
        await self._plane.annexes.put(caller, SNAPSHOTS, key, document, snapshot_id=key)

    async def _renew(self, caller: Caller, keepsake: Keepsake, **changes: object) -> None:
        if keepsake.provenance:
            key, provenance = keepsake.row.id, keepsake.provenance.model_copy(update=changes)
            await self._save(caller, key, provenance)
            await self._plane.snapshots.update(key, expires_at=_deadline(provenance.expiration))
            self._plane.saving.ages.review()

    async def note_use(self, caller: Caller, keepsake: Keepsake) -> None:
        """Its time starts again."""
        await self._renew(caller, keepsake, last_used=now())

    async def delete(self, caller: Caller, keepsake: Keepsake) -> Keepsake:
        await self._plane.snapshots.delete(keepsake.row.id)
        self.departed.add(caller, keepsake.row.id, gone := replace(keepsake, deleted=now()))
        return gone

    async def evict(self, caller: Caller, named: Named, others: list[Named]) -> None:
        """One that a sandbox is to start from stays."""
        assert named.retention
        needed = {each.current_snapshot for each in (named, *others) if not each.is_running}
        own = [each for each in await self.all(caller) if each.is_of(named)]
        for each in own[: -named.retention.count]:
            assert each.provenance
            if named.retention.delete_evicted and each.row.id not in needed:
                await self.delete(caller, each)
            elif each.provenance.expiration != (usual := _usual_expiration(named)):
                await self._renew(caller, each, expiration=usual)
