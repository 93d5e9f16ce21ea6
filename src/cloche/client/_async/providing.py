"""Gets an image to the server, and shows how that goes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from cloche.client import image_files, messages
from cloche.client._async.connection import AsyncConnection
from cloche.client.logins import logins_for
from cloche.client.messages import Json
from cloche.client.progress import SETTING_UP, Show, counted, display
from cloche.client.runners import AsyncRunner
from cloche.errors import (
    ImageNotFoundError,
    PullPendingError,
    ServerUnavailableError,
    SetupPendingError,
)


async def create(
    connection: AsyncConnection, path: str, machine: Mapping[str, object], **more: object
) -> Json:
    """Imports an image that is a path. Shows the set-up or the pull, if one is needed."""
    if archive := image_files.path_in(image := machine.get("image")):
        machine = {**machine, "image": await _imported(connection, archive)}
    try:
        return await connection.call("POST", path, body={**machine, **more})
    except SetupPendingError as pending:
        is_a_pull = isinstance(pending, PullPendingError)
    found = await logins(connection, [str(image)]) if is_a_pull else None
    body = {**machine, "logins": machine.get("logins") or found or None}
    await set_up(connection, body, is_a_pull)
    return await connection.call("POST", path, body={**machine, **more})


async def set_up(
    connection: AsyncConnection, body: Mapping[str, object], is_plain: bool = True
) -> None:
    with display(None if is_plain else SETTING_UP) as show:
        async for event in connection.events("POST", "/v1/setup", body=body):
            if event["type"] == "progress":
                show(event["step"], event["done"])


async def logins(connection: AsyncConnection, references: Sequence[str]) -> Json:
    default = (await connection.call("GET", "/v1/server")).get("default_registry")
    return await AsyncRunner.blocking(lambda: logins_for(references, default))


async def _imported(connection: AsyncConnection, path: Path) -> str:
    name = image_files.name_for(path)
    try:
        await connection.call("GET", f"/v1/images/{messages.segment(name)}")
    except ImageNotFoundError:
        await import_image(connection, path, name=name)
    return name


async def import_image(connection: AsyncConnection, path: Path, **options: object) -> Json:
    pieces, size = await AsyncRunner.blocking(lambda: image_files.archive_pieces(path))
    with display() as show:
        key = await upload(connection, counted(pieces, size, f"Sending {path.name}", show))
        body = {"upload": key, **options}
        return await image_from(connection, "import", body, show)


async def upload(
    connection: AsyncConnection, pieces: Iterable[bytes], region: str | None = None
) -> str:
    content = AsyncRunner.pieces(pieces)
    return str(
        (
            await connection.call(
                "POST", "/v1/uploads", query={"region": region}, content=content, repeatable=False
            )
        )["id"]
    )


async def image_from(
    connection: AsyncConnection,
    job: str,
    body: Mapping[str, object],
    show: Show,
    on_event: Callable[[Json], object] = lambda event: None,
) -> Json:
    events = connection.events("POST", f"/v1/images/{job}", body=body, repeatable=False)
    async with contextlib.aclosing(events):
        async for event in events:
            if event["type"] == "image":
                return dict(event["image"])
            show(event["step"], event["done"]) if event["type"] == "progress" else on_event(event)
    raise ServerUnavailableError(f"the server went away before the {job} was over", "Try again.")
