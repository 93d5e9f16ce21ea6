"""Sandboxes."""

from __future__ import annotations

import builtins
import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from cloche.client._async import process as commands
from cloche.client._async import providing
from cloche.client._async.connection import AsyncConnection
from cloche.client._async.files import AnyPath, AsyncFiles
from cloche.client._async.image import AsyncImage
from cloche.client._async.network import AsyncNetwork
from cloche.client._async.process import AsyncProcess
from cloche.client._async.secret import AsyncSecrets
from cloche.client._async.snapshot import AsyncSnapshot
from cloche.client._async.template import AsyncTemplate
from cloche.client.endpoint import chosen_engine
from cloche.client.messages import Command, Json, segment
from cloche.client.runners import AsyncRunner
from cloche.errors import NameTakenError, SandboxNotFoundError
from cloche.results import Result

_ALL = "/v1/sandboxes"


class AsyncSandbox:
    """A Linux machine. As a context manager, it is deleted on the way out.

    `state`, `end_reason` and `end_detail` are as of when it was fetched or refreshed.
    """

    def __init__(self, connection: AsyncConnection, info: Json) -> None:
        self._connection, self._info = connection, info
        self.id: str = info["id"]
        self.name: str | None = info["name"]
        self.state: str = info["state"]
        self.end_reason: str | None = info["end_reason"]
        self.end_detail: str | None = info.get("end_detail")
        self.engine: str = info["engine"]
        self.isolation: str = info["isolation"]
        self.image: str = info["image"]
        self.template: str | None = info.get("template")
        self.init: str | None = info.get("init")
        self.nested: bool = info.get("nested", False)
        self.cpus: int = info["cpus"]
        self.memory_mib: int = info["memory_mib"]
        self.disk_mib: int = info["disk_mib"]
        self.tags: dict[str, str] = info["tags"]
        self.parent_id: str | None = info["parent_id"]
        self.created: float = info["created"]
        self._path = f"{_ALL}/{self.id}"
        self.files = AsyncFiles(connection, self._path)
        self.network = AsyncNetwork(connection, self._path)
        self.secrets = AsyncSecrets(connection, self._path)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name or self.id} {self.state}>"

    async def __aenter__(self) -> AsyncSandbox:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.delete()

    @classmethod
    async def create(
        cls,
        image: AnyPath | AsyncImage | None = None,
        *,
        snapshot: str | AsyncSnapshot | None = None,
        template: str | AsyncTemplate | None = None,
        entrypoint: bool = False,
        memory: bool | None = None,
        name: str | None = None,
        engine: str | None = None,
        cpus: int | None = None,
        memory_mib: int | None = None,
        disk_mib: int | None = None,
        env: Mapping[str, str] | None = None,
        tags: Mapping[str, str] | None = None,
        throwaway: bool = False,
        network: str | Mapping[str, Any] | None = None,
        secrets: Sequence[str] | None = None,
        init: str | None = None,
        nested: bool | None = None,
        **others: Any,
    ) -> AsyncSandbox:
        """Returns when it is running.

        `image` is a name, a registry's reference, or the path of an archive or an OCI layout.
        `entrypoint` starts its ENTRYPOINT and CMD, as the process "start". memory=False takes only
        the files of a snapshot. A throwaway is deleted once no request has used it for 10 s. The
        server refuses by name any other option that it lacks.
        """
        body = {
            "image": image.id if isinstance(image, AsyncImage) else image,
            "template": template.id if isinstance(template, AsyncTemplate) else template,
            "entrypoint": entrypoint or None,
            "snapshot": snapshot.id if isinstance(snapshot, AsyncSnapshot) else snapshot,
            "memory": memory,
            "name": name,
            "engine": engine or chosen_engine(),
            "cpus": cpus,
            "memory_mib": memory_mib,
            "disk_mib": disk_mib,
            "env": env,
            "tags": tags,
            "throwaway": throwaway,
            "network": network,
            "secrets": secrets,
            "init": init,
            "nested": nested,
            **others,
        }
        connection = AsyncConnection()
        return cls(connection, await providing.create(connection, _ALL, body))

    @classmethod
    async def get(cls, id_or_name: str) -> AsyncSandbox:
        connection = AsyncConnection()
        return cls(connection, await connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    async def get_or_create(cls, name: str, **options: Any) -> AsyncSandbox:
        """The options are create()'s, for when no sandbox, failed or not, has the name."""
        while True:
            with contextlib.suppress(SandboxNotFoundError):
                while (found := await cls.get(name)).state in ("creating", "deleting"):
                    await AsyncRunner.sleep(0.02)
                return found
            with contextlib.suppress(NameTakenError):
                return await cls.create(name=name, **options)

    @classmethod
    async def list(cls, tags: Mapping[str, str] | None = None) -> builtins.list[AsyncSandbox]:
        """Those that have all these tags, the oldest first."""
        connection, pairs = AsyncConnection(), [f"{k}={v}" for k, v in (tags or {}).items()]
        return [cls(connection, info) for info in await connection.items(_ALL, tag=pairs)]

    async def refresh(self) -> None:
        self._info = await self._connection.call("GET", self._path)
        self.state, self.end_reason = self._info["state"], self._info["end_reason"]
        self.end_detail = self._info.get("end_detail")

    async def delete(self) -> None:
        """Returns when all that it held is free. Deleting twice is no error."""
        await self._connection.delete(self._path, SandboxNotFoundError)
        self.state = "deleted"

    async def run(
        self,
        cmd: Command,
        *,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        stdin: str | bytes | None = None,
        timeout: float | None = None,
        check: bool = False,
        entrypoint: bool = False,
    ) -> Result:
        """Run a shell line (a str) or an argv (a list) to its end.

        At `timeout` seconds its whole process tree is killed, and `end_reason` is "timeout".
        With `check`, any exit code but 0 raises CommandFailedError.
        With `entrypoint`, the list goes to the image's ENTRYPOINT, and an empty one is its CMD.
        """
        request = {"cmd": cmd, "cwd": cwd, "env": env, "user": user, "timeout": timeout}
        request["entrypoint"] = entrypoint or None
        return await commands.run(self._connection, self._path, request, stdin, check)

    async def start(
        self,
        cmd: Command,
        *,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        stdin: str | bytes | bool | None = None,
        timeout: float | None = None,
        pty: bool = False,
        rows: int = 24,
        cols: int = 80,
        entrypoint: bool = False,
    ) -> AsyncProcess:
        """Start a command in the background. stdin=True, or a terminal, allows write()."""
        request = {"cmd": cmd, "cwd": cwd, "env": env, "user": user, "timeout": timeout}
        request["entrypoint"] = entrypoint or None
        terminal = {"pty": {"rows": rows, "cols": cols}} if pty else {}
        return await commands.start(self._connection, self._path, {**request, **terminal}, stdin)

    async def process(self, id: str) -> AsyncProcess:
        info = await self._connection.call("GET", f"{self._path}/processes/{segment(id)}")
        return AsyncProcess(self._connection, self._path, info)

    async def processes(self) -> builtins.list[AsyncProcess]:
        """The oldest first, ended ones too."""
        found = await self._connection.items(f"{self._path}/processes")
        return [AsyncProcess(self._connection, self._path, info) for info in found]

    async def snapshot(self, name: str | None = None, *, memory: bool = True) -> AsyncSnapshot:
        """Returns when it is safe on disk. memory=False keeps the files alone."""
        body = {"name": name, "memory": memory}
        info = await self._connection.call("POST", f"{self._path}/snapshots", body=body)
        return AsyncSnapshot(self._connection, info)

    async def fork(self, count: int = 1) -> builtins.list[AsyncSandbox]:
        """Copies of this sandbox as it is now, with its memory and processes. All, or none."""
        page = await self._connection.call("POST", f"{self._path}/fork", body={"count": count})
        return [type(self)(self._connection, info) for info in page["items"]]
