# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Templates."""

from __future__ import annotations

import builtins
from typing import Any

from cloche.client._sync import providing
from cloche.client._sync.connection import Connection
from cloche.client._sync.files import AnyPath
from cloche.client._sync.image import Image
from cloche.client._sync.snapshot import Snapshot, reference_to
from cloche.client.endpoint import chosen_engine
from cloche.client.messages import Command, Json, segment
from cloche.errors import TemplateNotFoundError

_ALL = "/v1/templates"


class Template:
    """One version of a sandbox that was saved when it was ready. Give it to create(template=)."""

    def __init__(self, connection: Connection, info: Json) -> None:
        self._connection, self._path = connection, f"{_ALL}/{info['id']}"
        self._take(info)

    def _take(self, info: Json) -> None:
        self._info = info
        self.id: str = info["id"]
        self.name: str = info["name"]
        self.version: int = info["version"]
        self.image: str = info["image"]
        self.engine: str = info["engine"]
        self.pool_size: int = info["pool_size"]
        self.pool_ready: int = info["pool_ready"]
        self.size_bytes: int = info["size_bytes"]
        self.created: float = info["created"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}:{self.version}>"

    @classmethod
    def create(
        cls,
        name: str,
        image: AnyPath | Image | None = None,
        *,
        snapshot: str | Snapshot | None = None,
        start: Command | None = None,
        entrypoint: bool = False,
        ready: Command | None = None,
        ready_port: int | None = None,
        ready_output: str | None = None,
        timeout: float | None = None,
        pool_size: int | None = None,
        engine: str | None = None,
        **options: Any,
    ) -> Template:
        """Start a sandbox, wait until it is ready, and save it as the name's next version.

        With no check, it is ready when `start` has ended. `timeout` is 300 s unless it is given.
        The other options are create()'s: the size, env, network, secrets, init and nested.
        """
        machine = {
            "image": image.id if isinstance(image, Image) else image,
            "snapshot": reference_to(snapshot),
            "engine": engine or chosen_engine(),
            **options,
        }
        own: Json = {"name": name, "start": start, "entrypoint": entrypoint, "pool_size": pool_size}
        own |= {"ready": ready, "ready_port": ready_port, "ready_output": ready_output}
        connection = Connection()
        info = providing.create(connection, _ALL, machine, timeout=timeout, **own)
        return cls(connection, info)

    @classmethod
    def claim(cls, code: str, name: str | None = None) -> Template:
        """This team's own copy of a template that another has shared."""
        connection, body = Connection(), {"code": code, "name": name}
        return cls(connection, connection.call("POST", f"{_ALL}/claim", body=body))

    @classmethod
    def get(cls, id_or_name: str) -> Template:
        """NAME:VERSION, or NAME for the latest."""
        connection = Connection()
        return cls(connection, connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    def list(cls) -> builtins.list[Template]:
        """Every version, the oldest first."""
        connection = Connection()
        return [cls(connection, info) for info in connection.items(_ALL)]

    def refresh(self) -> None:
        self._take(self._connection.call("GET", self._path))

    def set_pool_size(self, size: int) -> None:
        self._take(self._connection.call("PATCH", self._path, body={"pool_size": size}))

    def share(self) -> str:
        """A code by which any team can claim its memory and files. An earlier one stops working."""
        return str((self._connection.call("POST", f"{self._path}/share"))["code"])

    def unshare(self) -> None:
        self._connection.call("DELETE", f"{self._path}/share")

    def delete(self) -> None:
        """This version. Sandboxes from it are not harmed. Deleting twice is no error."""
        self._connection.delete(self._path, TemplateNotFoundError)
