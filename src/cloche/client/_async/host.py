"""A fleet's hosts and replicas. Seeing and managing them takes the operator."""

from __future__ import annotations

import builtins

from cloche.client._async.connection import AsyncConnection
from cloche.client.messages import Json, segment
from cloche.client.runners import AsyncRunner
from cloche.errors import CapacityError, HostNotFoundError

_ALL = "/v1/hosts"


class AsyncHost:
    """`state` is "ready", "draining", "drained", "restarting", "silent" or "lost"."""

    def __init__(self, connection: AsyncConnection, info: Json) -> None:
        self._connection, self._path = connection, f"{_ALL}/{info['id']}"
        self._take(info)

    def _take(self, info: Json) -> None:
        self._info = info
        self.id: str = info["id"]
        self.name: str = info["name"]
        self.role: str = info["role"]
        self.state: str = info["state"]
        self.region: str | None = info["region"]
        self.labels: dict[str, str] = info["labels"]
        self.address: str = info["address"]
        self.version: str = info["version"]
        self.isolations: builtins.list[str] = info["isolations"]
        self.cpus: int = info["cpus"]
        self.memory_mib: int = info["memory_mib"]
        self.free_memory_mib: int = info["free_memory_mib"]
        self.running: int = info["running"]
        self.sandboxes: int = info["sandboxes"]
        self.cache_bytes: int = info["cache_bytes"]
        self.fetched_bytes: int = info["fetched_bytes"]
        self.last_seen: float = info["last_seen"]
        self.stuck: str | None = info["stuck"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} {self.state}>"

    @classmethod
    async def get(cls, id_or_name: str) -> AsyncHost:
        connection = AsyncConnection()
        return cls(connection, await connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    async def list(cls) -> builtins.list[AsyncHost]:
        """A server that is alone has none."""
        connection = AsyncConnection()
        return [cls(connection, info) for info in await connection.items(_ALL)]

    async def refresh(self) -> None:
        self._take(await self._connection.call("GET", self._path))

    async def drain(self, *, wait: bool = True) -> None:
        """It takes no new sandboxes, and moves those that it has, with their memory.

        The wait raises CapacityError if one can't be moved now. The host goes on trying.
        """
        self._take(await self._connection.call("PUT", f"{self._path}/drain"))
        while wait and self.sandboxes and self.state != "ready":
            if self.stuck:
                raise CapacityError(
                    f"the drain is stuck at {self.stuck}", "Add hosts, or delete it."
                )
            await AsyncRunner.sleep(0.2)
            await self.refresh()

    async def undrain(self) -> None:
        self._take(await self._connection.call("DELETE", f"{self._path}/drain"))

    async def forget(self) -> None:
        """Takes one that is lost off the list. Forgetting twice is no error."""
        await self._connection.delete(self._path, HostNotFoundError)
