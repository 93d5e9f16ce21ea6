"""Puts what a request asks for in a named sandbox's record. The box is not touched."""

from __future__ import annotations

from cloche.api.vercel.options import Mount, Settings
from cloche.api.vercel.policies import NetworkPolicy
from cloche.api.vercel.records import MIB_PER_VCPU, Named, Network, now
from cloche.control.access import Caller
from cloche.control.plane import ControlPlane
from cloche.host.makeup import Mount as Place
from cloche.host.makeup import checked_mounts


def network_of(plane: ControlPlane, caller: Caller, policy: NetworkPolicy) -> Network:
    document, sealed = policy.document(), plane.networks.sealed(caller, policy.injections())
    return Network(
        policy=document, injections=sealed.hex() if sealed else None, readback=policy.readback()
    )


async def apply(plane: ControlPlane, caller: Caller, named: Named, given: Settings) -> None:
    given.check(caller)
    for name in ("persistent", "env", "tags", "snapshot_expiration"):
        if (value := getattr(given, name)) is not None:
            setattr(named, name, value)
    if "keep_last_snapshots" in given.model_fields_set:
        named.retention = given.keep_last_snapshots
    if given.timeout:
        named.timeout = max(round(given.timeout), 1)
    if given.ports is not None:
        named.ports = list(dict.fromkeys(given.ports))
    if (size := given.resources) and (size.vcpus or size.memory):
        named.vcpus = size.vcpus or named.vcpus
        named.memory = size.memory or named.vcpus * MIB_PER_VCPU
        plane.host.capacity.size({"cpus": named.vcpus, "memory_mib": named.memory})
    if given.network_policy:
        named.network = network_of(plane, caller, given.network_policy)
    if given.mounts is not None:
        named.mounts = {
            path.rstrip("/") or path: await _mount(plane, caller, each)
            for path, each in given.mounts.items()
        }
        checked_mounts(Place(path=path, read_only=False) for path in named.mounts)
    named.updated = now()


async def _mount(plane: ControlPlane, caller: Caller, given: Mount) -> Mount:
    writes = given.mode == "read-write"
    caller.require("volumes:write" if writes else "volumes:read")
    row = await plane.volumes.registry.find_made(caller, given.drive)
    return Mount(drive=row.name, mode="read-write" if writes else "snapshot")
