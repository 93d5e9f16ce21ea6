"""Changes in a folder: streamed, or kept for a client that asks from time to time."""

from __future__ import annotations

import asyncio
import contextlib
import posixpath
import re
import secrets
import weakref
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

from fastapi import APIRouter, Request, Response

from cloche.api.e2b import INSIDE, connect
from cloche.api.e2b.connect import Message
from cloche.api.e2b.context import own_row, own_sandbox, user_of
from cloche.api.e2b.extras import until_paused
from cloche.api.e2b.files import LABELS, At, described, folder_at, readable
from cloche.api.native.context import caller, plane, sandbox_as_it_is
from cloche.api.responses import answer
from cloche.errors import ClocheError, LimitError, NotFoundError, PathNotFoundError
from cloche.host.commands import Interrupted
from cloche.host.detailed_files import DetailedFiles
from cloche.host.guest import Guest
from cloche.host.replies import FileEvent
from cloche.host.sandbox import Sandbox

router = APIRouter(prefix=f"{INSIDE}/filesystem.Filesystem")
MAX_WATCHERS, MAX_EVENTS, _MOST_TEXT = 64, 10_000, 4 << 20
_TYPES: dict[tuple[str, str | None], str] = {("modified", "attributes"): "CHMOD"}
_TYPES["removed", "move"] = "RENAME"
_PLAIN_TYPES = {"created": "CREATE", "modified": "WRITE", "removed": "REMOVE"}
_DRAFT = re.compile(r"/\.cloche-[0-9a-f]{16}$")


class Watch(At):
    """No mount here is a network's."""

    recursive: bool = False
    include_entry: bool = False
    allow_network_mounts: bool = False


class Named(Message):
    watcher_id: str


@dataclass
class _Watcher:
    guest: weakref.ref[Guest]
    """A guest refers to its sandbox, which would then never leave `_watchers`."""
    events: list[object] = field(default_factory=list)
    size: int = 0
    failure: ClocheError | None = None
    task: asyncio.Task[None] | None = None


_watchers = weakref.WeakKeyDictionary[Sandbox, dict[str, _Watcher]]()


async def _event(files: DetailedFiles, root: str, change: FileEvent, asked: Watch) -> object:
    kind = _TYPES.get((change.kind, change.cause)) or _PLAIN_TYPES[change.kind]
    name = readable(posixpath.relpath(posixpath.join("/", change.path), posixpath.join("/", root)))
    event: dict[str, object] = {"name": name, "type": f"EVENT_TYPE_{kind}"}
    with contextlib.suppress(PathNotFoundError):
        if asked.include_entry and change.kind != "removed":
            event["entry"] = described(await files.entry("stat", path=change.path))
    return event


async def _events(box: Sandbox, user: str | None, asked: Watch) -> AsyncGenerator[object]:
    """A guest, each time that it is ready on one. It keeps none awake, and outlasts a pause."""
    guest, root = box.guest, None
    while True:
        files = DetailedFiles(guest.channel, user, LABELS)
        with contextlib.suppress(Interrupted):
            path = root or (await folder_at(files, asked.path)).path
            async with contextlib.aclosing(box.files(user).watch(path, asked.recursive)) as changes:
                async for change in changes:
                    if change.kind == "ready":
                        root = path
                        yield guest
                    elif not _DRAFT.search(change.path):
                        yield await _event(files, path, change, asked)
            return
        guest = await box.next_guest(guest)


async def _begun(request: Request) -> tuple[Sandbox, AsyncGenerator[object]]:
    asked = await connect.message(request, Watch)
    box = await sandbox_as_it_is(request, (await own_row(request)).id)
    async with plane(request).use(caller(request), box.id):
        await anext(events := _events(box, user_of(request), asked), None)
    return box, events


@router.post("/WatchDir")
async def e2b_watch_folder(request: Request) -> Response:
    box, events = await _begun(request)
    request.scope["cleanup"].push_async_callback(events.aclose)

    async def batches() -> AsyncGenerator[list[object]]:
        yield [{"start": {}}]
        async for event in events:
            yield [] if isinstance(event, Guest) else [{"filesystem": event}]

    return connect.streamed(until_paused(box, batches()), {"keepalive": {}})


async def _collect(watcher: _Watcher, events: AsyncGenerator[object]) -> None:
    try:
        async with contextlib.aclosing(events):
            async for event in events:
                if isinstance(event, Guest):
                    watcher.guest = weakref.ref(event)
                    continue
                watcher.events.append(event)
                watcher.size += len(repr(event))
                if len(watcher.events) >= MAX_EVENTS or watcher.size > _MOST_TEXT:
                    raise LimitError("changes came faster than they were asked for")
    except ClocheError as error:
        watcher.failure = type(error)(error.message)


@router.post("/CreateWatcher")
async def e2b_create_watcher(request: Request) -> Response:
    box, events = await _begun(request)
    if len(watchers := _watchers.setdefault(box, {})) >= MAX_WATCHERS:
        await events.aclose()
        raise LimitError(f"the sandbox has {MAX_WATCHERS} watchers", "Stop some.")
    watcher = watchers[key := secrets.token_hex(8)] = _Watcher(weakref.ref(box.guest))
    watcher.task = plane(request).reach.tasks.own(_collect(watcher, events))
    return answer({"watcherId": key})


def _find(box: Sandbox, asked: Named) -> _Watcher:
    if not (watcher := _watchers.get(box, {}).get(asked.watcher_id)):
        hint = "None outlasts a restart of the server."
        raise NotFoundError(f"watcher with id {asked.watcher_id[:100]} not found", hint)
    return watcher


@router.post("/GetWatcherEvents")
async def e2b_read_watcher(request: Request) -> Response:
    asked, box = await connect.message(request, Named), await own_sandbox(request)
    watcher = _find(box, asked)
    # Trips to the guest, so that what happened before this call has arrived, and after a pause
    # so that the watch is there again.
    for _ in range(32):
        had = len(watcher.events) if watcher.guest() is box.guest or watcher.failure else None
        await box.files(None).stat("/", False)
        if had == len(watcher.events):
            break
    events, watcher.events, watcher.size = watcher.events, [], 0
    if watcher.failure and not events:
        raise type(watcher.failure)(watcher.failure.message)
    return answer({"events": events})


@router.post("/RemoveWatcher")
async def e2b_remove_watcher(request: Request) -> Response:
    asked = await connect.message(request, Named)
    box = await sandbox_as_it_is(request, (await own_row(request)).id)
    if task := _find(box, asked).task:
        task.cancel()
    del _watchers[box][asked.watcher_id]
    return answer({})
