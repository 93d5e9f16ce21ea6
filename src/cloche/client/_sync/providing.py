# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Gets an image to the server, and shows how that goes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from cloche.client import image_files, messages
from cloche.client._sync.connection import Connection
from cloche.client.logins import logins_for
from cloche.client.messages import Json
from cloche.client.progress import SETTING_UP, Show, counted, display
from cloche.client.runners import SyncRunner
from cloche.errors import (
    ImageNotFoundError,
    PullPendingError,
    ServerUnavailableError,
    SetupPendingError,
)


def create(
    connection: Connection, path: str, machine: Mapping[str, object], **more: object
) -> Json:
    """Imports an image that is a path. Shows the set-up or the pull, if one is needed."""
    if archive := image_files.path_in(image := machine.get("image")):
        machine = {**machine, "image": _imported(connection, archive)}
    try:
        return connection.call("POST", path, body={**machine, **more})
    except SetupPendingError as pending:
        is_a_pull = isinstance(pending, PullPendingError)
    found = logins(connection, [str(image)]) if is_a_pull else None
    body = {**machine, "logins": machine.get("logins") or found or None}
    set_up(connection, body, is_a_pull)
    return connection.call("POST", path, body={**machine, **more})


def set_up(connection: Connection, body: Mapping[str, object], is_plain: bool = True) -> None:
    with display(None if is_plain else SETTING_UP) as show:
        for event in connection.events("POST", "/v1/setup", body=body):
            if event["type"] == "progress":
                show(event["step"], event["done"])


def logins(connection: Connection, references: Sequence[str]) -> Json:
    default = (connection.call("GET", "/v1/server")).get("default_registry")
    return SyncRunner.blocking(lambda: logins_for(references, default))


def _imported(connection: Connection, path: Path) -> str:
    name = image_files.name_for(path)
    try:
        connection.call("GET", f"/v1/images/{messages.segment(name)}")
    except ImageNotFoundError:
        import_image(connection, path, name=name)
    return name


def import_image(connection: Connection, path: Path, **options: object) -> Json:
    pieces, size = SyncRunner.blocking(lambda: image_files.archive_pieces(path))
    with display() as show:
        key = upload(connection, counted(pieces, size, f"Sending {path.name}", show))
        body = {"upload": key, **options}
        return image_from(connection, "import", body, show)


def upload(connection: Connection, pieces: Iterable[bytes], region: str | None = None) -> str:
    content = SyncRunner.pieces(pieces)
    return str(
        (
            connection.call(
                "POST", "/v1/uploads", query={"region": region}, content=content, repeatable=False
            )
        )["id"]
    )


def image_from(
    connection: Connection,
    job: str,
    body: Mapping[str, object],
    show: Show,
    on_event: Callable[[Json], object] = lambda event: None,
) -> Json:
    events = connection.events("POST", f"/v1/images/{job}", body=body, repeatable=False)
    with contextlib.closing(events):
        for event in events:
            if event["type"] == "image":
                return dict(event["image"])
            show(event["step"], event["done"]) if event["type"] == "progress" else on_event(event)
    raise ServerUnavailableError(f"the server went away before the {job} was over", "Try again.")
