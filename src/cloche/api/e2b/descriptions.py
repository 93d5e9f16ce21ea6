"""A sandbox, as E2B's API shows it."""

from __future__ import annotations

from fastapi import Request

from cloche.api.e2b import network
from cloche.api.e2b.context import ENVD_VERSION, access_token, moment, narrow_token
from cloche.api.e2b.extras import Extras, is_paused
from cloche.api.native.context import caller, entrances, plane
from cloche.control.networks import Terms
from cloche.control.store import Row

_NEVER = 100 * 365 * 86400


def template_of(row: Row, extras: Extras) -> str:
    return str(extras.template or row.template or row.snapshot_id or row.image)


def _basics(row: Row, extras: Extras) -> dict[str, object]:
    names = {"sandboxID": row.id, "clientID": row.host_id, "templateID": template_of(row, extras)}
    sizes = {"cpuCount": row.cpus, "memoryMB": row.memory_mib, "envdVersion": ENVD_VERSION}
    return names | sizes | ({"alias": extras.alias} if extras.alias else {})


def _way_in(request: Request, row: Row) -> dict[str, object]:
    domain = entrances(request).previews.open().authority
    return {"domain": domain, "envdAccessToken": access_token(request, row.id)}


def connected(request: Request, row: Row, extras: Extras) -> dict[str, object]:
    """A public one has a traffic token too: with that alone the clients manage code contexts."""
    token = narrow_token(request, "traffic", row.id)
    return _basics(row, extras) | _way_in(request, row) | {"trafficAccessToken": token}


def listed(request: Request, row: Row, extras: Extras) -> dict[str, object]:
    host, end = plane(request).host, row.expires_at or row.created + _NEVER
    if is_paused(row) and row.id in host.sandboxes:
        end = host.sandbox(row.id).record.saved_at
    mounts = [(path, it["volume"]) for path, it in row.volumes.items()]
    return _basics(row, extras) | {
        "startedAt": moment(row.created),
        "endAt": moment(end),
        "state": "paused" if is_paused(row) else "running",
        "diskSizeMB": row.disk_mib,
        "metadata": row.tags | extras.metadata,
        "volumeMounts": [{"name": name, "path": path} for path, name in mounts if name],
        "pausedRetentionSeconds": None,
        "expiresAt": None,
    }


def in_detail(request: Request, row: Row, extras: Extras) -> dict[str, object]:
    on_timeout = "kill" if row.on_expiry == "delete" else "pause"
    more: dict[str, object] = {
        "allowInternetAccess": extras.allow_internet_access,
        "lifecycle": {"autoResume": extras.auto_resume, "onTimeout": on_timeout},
    }
    if extras.network is not None and "network:read" in caller(request).actions:
        rules = network.as_rules(plane(request).networks.unsealed(row.team_id, Terms.of(row)))
        more["network"] = {"allowPublicTraffic": extras.is_public, **extras.network} | (
            {"rules": rules} if rules else {}
        )
    if is_paused(row):
        more["pauseMode"] = "full" if row.state == "paused" else "filesystem"
    return listed(request, row, extras) | _way_in(request, row) | more
