"""Carries a sandbox to another installation. The original goes only once its copy is there."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncIterator
from typing import Literal

from cloche.client import local_files
from cloche.client._async import providing
from cloche.client._async.connection import AsyncConnection
from cloche.client.messages import Json, segment
from cloche.client.runners import AsyncRunner
from cloche.errors import (
    ClocheError,
    NameTakenError,
    SandboxNotFoundError,
    UnsupportedError,
    WrongStateError,
)

_SANDBOXES, _SNAPSHOTS = "/v1/sandboxes", "/v1/snapshots"
_CARRIED = ("name", "tags", "network", "secrets", "on_expiry", "idle_timeout", "auto_snapshots")
_TO_REST = {"paused": "pause", "stopped": "stop"}


async def move(
    source: AsyncConnection,
    key: str,
    target: AsyncConnection,
    region: str | Literal[False] | None,
    memory: bool,
) -> Json:
    box = await source.call("GET", path := f"{_SANDBOXES}/{key}")
    region = box.get("region") if region is None else region
    await _check(box, target)
    runs, arrived = box["state"] == "running", None
    try:
        if runs:
            await source.call("POST", f"{path}/pause")
        last = (await source.items("/v1/events", sandbox=key))[-1:]
        saving = {"memory": memory and box["state"] != "stopped"}
        async with (
            _snapshot(source, f"{path}/snapshots", body=saving) as saved,
            _copy_of(source, saved, target, region or None) as copy,
        ):
            body = {name: box[name] for name in _CARRIED} | {"snapshot": copy}
            body |= {"lifetime": box["expires_at"] and max(box["expires_at"] - time.time(), 1)}
            arrived = await providing.create(target, _SANDBOXES, body | {"engine": box["engine"]})
        if verb := _TO_REST.get(box["state"]):
            arrived = await target.call("POST", f"{_SANDBOXES}/{arrived['id']}/{verb}")
        if (await source.items("/v1/events", sandbox=key))[-1:] != last:
            raise WrongStateError(
                "the sandbox was used while it was being moved", "Stop using it first."
            )
    except BaseException:
        with AsyncRunner.shielded():
            with contextlib.suppress(ClocheError):
                if arrived:
                    await target.call("DELETE", f"{_SANDBOXES}/{arrived['id']}")
            with contextlib.suppress(ClocheError):
                if runs:
                    await source.call("POST", f"{path}/resume")
        raise
    try:
        await source.delete(path, SandboxNotFoundError)
    except ClocheError as error:
        message = f"it has arrived as {arrived['id']}, but {key} is still here: {error.message}"
        raise type(error)(message, "Delete the one that is here.") from None
    return arrived


async def _check(box: Json, target: AsyncConnection) -> None:
    """What can be told before anything is done. The target sets its engine up."""
    for path, mount in box["volumes"].items():
        if mount["volume"] or mount["folder"]:
            hint = "Move a fork of it, which has copies of its volumes."
            raise UnsupportedError(f"what is mounted at {path} can't be moved with it", hint)
    for each in (box["id"], box["name"]):
        with contextlib.suppress(SandboxNotFoundError):
            if each and await target.call("GET", f"{_SANDBOXES}/{segment(each)}"):
                raise NameTakenError(f"{target.endpoint} already has a sandbox {each!r}")
    for name in box["secrets"]:
        await target.call("GET", f"/v1/secrets/{segment(name)}")
    await providing.set_up(target, {"engine": box["engine"]})


@contextlib.asynccontextmanager
async def _snapshot(
    connection: AsyncConnection, path: str, **request: object
) -> AsyncIterator[str]:
    key = str((await connection.call("POST", path, **request))["id"])
    try:
        yield key
    finally:
        await connection.delete(f"{_SNAPSHOTS}/{key}", ClocheError)


@contextlib.asynccontextmanager
async def _copy_of(
    source: AsyncConnection, key: str, target: AsyncConnection, region: str | None
) -> AsyncIterator[str]:
    where = {"region": region}
    async with source.open("GET", f"{_SNAPSHOTS}/{key}/export") as export:
        pieces = export.aiter_raw(local_files.PIECE)
        upload = await target.call(
            "POST", "/v1/uploads", query=where, content=pieces, repeatable=False
        )
    async with _snapshot(
        target, f"{_SNAPSHOTS}/import", query=where, body={"upload": upload["id"]}
    ) as copy:
        yield copy
