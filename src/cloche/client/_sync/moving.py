# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Carries a sandbox to another installation. The original goes only once its copy is there."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Literal

from cloche.client import local_files
from cloche.client._sync import providing
from cloche.client._sync.connection import Connection
from cloche.client.messages import Json, segment
from cloche.client.runners import SyncRunner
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


def move(
    source: Connection,
    key: str,
    target: Connection,
    region: str | Literal[False] | None,
    memory: bool,
) -> Json:
    box = source.call("GET", path := f"{_SANDBOXES}/{key}")
    region = box.get("region") if region is None else region
    _check(box, target)
    runs, arrived = box["state"] == "running", None
    try:
        if runs:
            source.call("POST", f"{path}/pause")
        last = (source.items("/v1/events", sandbox=key))[-1:]
        saving = {"memory": memory and box["state"] != "stopped"}
        with (
            _snapshot(source, f"{path}/snapshots", body=saving) as saved,
            _copy_of(source, saved, target, region or None) as copy,
        ):
            body = {name: box[name] for name in _CARRIED} | {"snapshot": copy}
            body |= {"lifetime": box["expires_at"] and max(box["expires_at"] - time.time(), 1)}
            arrived = providing.create(target, _SANDBOXES, body | {"engine": box["engine"]})
        if verb := _TO_REST.get(box["state"]):
            arrived = target.call("POST", f"{_SANDBOXES}/{arrived['id']}/{verb}")
        if (source.items("/v1/events", sandbox=key))[-1:] != last:
            raise WrongStateError(
                "the sandbox was used while it was being moved", "Stop using it first."
            )
    except BaseException:
        with SyncRunner.shielded():
            with contextlib.suppress(ClocheError):
                if arrived:
                    target.call("DELETE", f"{_SANDBOXES}/{arrived['id']}")
            with contextlib.suppress(ClocheError):
                if runs:
                    source.call("POST", f"{path}/resume")
        raise
    try:
        source.delete(path, SandboxNotFoundError)
    except ClocheError as error:
        message = f"it has arrived as {arrived['id']}, but {key} is still here: {error.message}"
        raise type(error)(message, "Delete the one that is here.") from None
    return arrived


def _check(box: Json, target: Connection) -> None:
    """What can be told before anything is done. The target sets its engine up."""
    for path, mount in box["volumes"].items():
        if mount["volume"] or mount["folder"]:
            hint = "Move a fork of it, which has copies of its volumes."
            raise UnsupportedError(f"what is mounted at {path} can't be moved with it", hint)
    for each in (box["id"], box["name"]):
        with contextlib.suppress(SandboxNotFoundError):
            if each and target.call("GET", f"{_SANDBOXES}/{segment(each)}"):
                raise NameTakenError(f"{target.endpoint} already has a sandbox {each!r}")
    for name in box["secrets"]:
        target.call("GET", f"/v1/secrets/{segment(name)}")
    providing.set_up(target, {"engine": box["engine"]})


@contextlib.contextmanager
def _snapshot(connection: Connection, path: str, **request: object) -> Iterator[str]:
    key = str((connection.call("POST", path, **request))["id"])
    try:
        yield key
    finally:
        connection.delete(f"{_SNAPSHOTS}/{key}", ClocheError)


@contextlib.contextmanager
def _copy_of(source: Connection, key: str, target: Connection, region: str | None) -> Iterator[str]:
    where = {"region": region}
    with source.open("GET", f"{_SNAPSHOTS}/{key}/export") as export:
        pieces = export.iter_raw(local_files.PIECE)
        upload = target.call("POST", "/v1/uploads", query=where, content=pieces, repeatable=False)
    with _snapshot(
        target, f"{_SNAPSHOTS}/import", query=where, body={"upload": upload["id"]}
    ) as copy:
        yield copy
