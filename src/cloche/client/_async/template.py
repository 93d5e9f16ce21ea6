"""Templates."""

from __future__ import annotations

import builtins
from typing import Any

from cloche.client._async import providing
from cloche.client._async.connection import AsyncConnection
from cloche.client._async.files import AnyPath
from cloche.client._async.image import AsyncImage
from cloche.client._async.snapshot import AsyncSnapshot, reference_to
from cloche.client.endpoint import chosen_engine
from cloche.client.messages import Command, Json, segment
from cloche.errors import TemplateNotFoundError

_ALL = "/v1/templates"


class AsyncTemplate:
    """One version of a sandbox that was saved when it was ready. Give it to create(template=)."""

    def __init__(self, connection: AsyncConnection, info: Json) -> None:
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
    async def create(
        cls,
        name: str,
        image: AnyPath | AsyncImage | None = None,
        *,
        snapshot: str | AsyncSnapshot | None = None,
        start: Command | None = None,
        entrypoint: bool = False,
        ready: Command | None = None,
        ready_port: int | None = None,
        ready_output: str | None = None,
        timeout: float | None = None,
        pool_size: int | None = None,
        engine: str | None = None,
        **options: Any,
    ) -> AsyncTemplate:
        """Start a sandbox, wait until it is ready, and save it as the name's next version.

        With no check, it is ready when `start` has ended. `timeout` is 300 s unless it is given.
        The other options are create()'s: the size, env, network, secrets, init and nested.
        """
        machine = {
            "image": image.id if isinstance(image, AsyncImage) else image,
            "snapshot": reference_to(snapshot),
            "engine": engine or chosen_engine(),
            **options,
        }
        own: Json = {"name": name, "start": start, "entrypoint": entrypoint, "pool_size": pool_size}
        own |= {"ready": ready, "ready_port": ready_port, "ready_output": ready_output}
        connection = AsyncConnection()
        info = await providing.create(connection, _ALL, machine, timeout=timeout, **own)
        return cls(connection, info)

    @classmethod
    async def claim(cls, code: str, name: str | None = None) -> AsyncTemplate:
        """This team's own copy of a template that another has shared."""
        connection, body = AsyncConnection(), {"code": code, "name": name}
        return cls(connection, await connection.call("POST", f"{_ALL}/claim", body=body))

    @classmethod
    async def get(cls, id_or_name: str) -> AsyncTemplate:
        """NAME:VERSION, or NAME for the latest."""
        connection = AsyncConnection()
        return cls(connection, await connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    async def list(cls) -> builtins.list[AsyncTemplate]:
        """Every version, the oldest first."""
        connection = AsyncConnection()
        return [cls(connection, info) for info in await connection.items(_ALL)]

    async def refresh(self) -> None:
        self._take(await self._connection.call("GET", self._path))

    async def set_pool_size(self, size: int) -> None:
        self._take(await self._connection.call("PATCH", self._path, body={"pool_size": size}))

    async def share(self) -> str:
        """A code by which any team can claim its memory and files. An earlier one stops working."""
        return str((await self._connection.call("POST", f"{self._path}/share"))["code"])

    async def unshare(self) -> None:
        await self._connection.call("DELETE", f"{self._path}/share")

    async def delete(self) -> None:
        """This version. Sandboxes from it are not harmed. Deleting twice is no error."""
        await self._connection.delete(self._path, TemplateNotFoundError)
