"""Sandboxes, sessions and snapshots in the shapes that Vercel's clients check."""

from __future__ import annotations

from typing import Any

from starlette.requests import HTTPConnection

from cloche.api.native.context import entrances
from cloche.api.vercel.bodies import REGION
from cloche.api.vercel.keepsakes import Keepsake
from cloche.api.vercel.records import Named, Session

View = dict[str, Any]


def present(**fields: object) -> View:
    """The clients take a missing field for none, and refuse a null."""
    return {name: value for name, value in fields.items() if value is not None}


def sandbox(named: Named) -> View:
    current, total, retention = named.session, named.total, named.retention
    totals = present(
        totalActiveCpuDurationMs=total.cpu,
        totalDurationMs=total.duration,
        totalIngressBytes=total.ingress,
        totalEgressBytes=total.egress,
    )
    return (totals if named.sessions[0].usage else {}) | present(
        name=named.name,
        projectId=named.project,
        persistent=named.persistent,
        region=REGION,
        failoverRegions=[],
        vcpus=named.vcpus,
        memory=named.memory,
        image=named.system.image,
        runtime=named.system.runtime,
        cwd=named.system.cwd,
        timeout=named.timeout,
        networkPolicy=named.network.readback,
        createdAt=named.created,
        updatedAt=named.updated,
        expiresAt=current.started + current.timeout if named.is_running else None,
        currentSessionId=current.id,
        currentSnapshotId=named.current_snapshot,
        status=current.status,
        statusUpdatedAt=named.status_updated,
        tags=named.tags or None,
        mounts={path: each.model_dump() for path, each in named.mounts.items()} or None,
        snapshotExpiration=_whole(named.snapshot_expiration),
        keepLastSnapshots=retention
        and present(
            count=retention.count,
            expiration=_whole(retention.expiration),
            deleteEvicted=retention.delete_evicted,
        ),
    )


def _whole(milliseconds: float | None) -> int | None:
    return None if milliseconds is None else round(milliseconds)


def session(named: Named, of: Session) -> View:
    usage = of.usage
    return present(
        id=of.id,
        sourceSandboxName=named.name,
        projectId=named.project,
        memory=of.memory,
        vcpus=of.vcpus,
        region=REGION,
        runtime=named.system.runtime,
        cwd=named.system.cwd,
        timeout=of.timeout,
        status=of.status,
        **dict.fromkeys(("requestedAt", "createdAt", "startedAt"), of.started),
        **dict.fromkeys(("requestedStopAt", "stoppedAt"), of.stopped),
        updatedAt=of.stopped or of.started,
        stopReason=of.stop_reason,
        snapshottedAt=of.stopped if of.stop_reason == "snapshot" else None,
        sourceSnapshotId=of.source_snapshot,
        # Clients ask only whether there is one. The shell is at the address of the API.
        interactivePort=443,
        networkPolicy=named.network.readback if of is named.session else None,
        duration=usage and usage.duration,
        activeCpuDurationMs=usage and usage.cpu,
        networkTransfer=usage and {"ingress": usage.ingress, "egress": usage.egress},
    )


def routes(request: HTTPConnection, named: Named) -> list[View]:
    if not named.ports:
        return []
    site, box = entrances(request).previews.open(), named.box.id
    return [
        {"url": site.origin(box, port), "subdomain": f"{port}-{box}", "port": port}
        for port in named.ports
    ]


def in_full(request: HTTPConnection, named: Named) -> View:
    current = session(named, named.session)
    return {"sandbox": sandbox(named), "session": current, "routes": routes(request, named)}


def snapshot(keepsake: Keepsake) -> View:
    row, provenance, created = keepsake.row, keepsake.provenance, int(keepsake.row.created * 1000)
    return present(
        id=row.id,
        sourceSessionId=provenance.session if provenance else row.sandbox_id,
        region=REGION,
        regions=[REGION],
        status="deleted" if keepsake.deleted else "created",
        sizeBytes=row.size_bytes,
        expiresAt=row.expires_at and int(row.expires_at * 1000),
        createdAt=created,
        updatedAt=keepsake.deleted or created,
        lastUsedAt=(provenance and provenance.last_used) or created,
        creationMethod=provenance and provenance.method,
        parentId=keepsake.parent,
    )
