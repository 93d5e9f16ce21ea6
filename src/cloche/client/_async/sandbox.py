"""Sandboxes."""

from __future__ import annotations

import builtins
import contextlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import cloche
from cloche.accounts import Stats
from cloche.client._async import contexts, events, moving, providing
from cloche.client._async import process as commands
from cloche.client._async.connection import AsyncConnection
from cloche.client._async.contexts import AsyncContext, AsyncContexts, OnOutput, OnResult
from cloche.client._async.files import AnyPath, AsyncFiles
from cloche.client._async.image import AsyncImage
from cloche.client._async.key import AsyncKey, scopes_in
from cloche.client._async.network import AsyncNetwork
from cloche.client._async.ports import AsyncPorts
from cloche.client._async.previews import AsyncPreviews
from cloche.client._async.process import AsyncProcess
from cloche.client._async.secret import AsyncSecrets
from cloche.client._async.snapshot import AsyncSnapshot, reference_to
from cloche.client._async.template import AsyncTemplate
from cloche.client._async.terminal import AsyncTerminal
from cloche.client._async.volume import AsyncVolume
from cloche.client.endpoint import Endpoint, chosen_engine
from cloche.client.messages import Command, Json, segment
from cloche.client.runners import AsyncRunner
from cloche.errors import NameTakenError, SandboxNotFoundError
from cloche.executions import Execution
from cloche.results import Change, Event, Result, SshCertificate, from_json

# These are slow to load, and most programs have no use for them.
if TYPE_CHECKING:
    from cloche.client._async.agent import AsyncAgent
    from cloche.client._async.browser import AsyncBrowser
    from cloche.client._async.desktop import AsyncDesktop

_ALL, _SHELL = "/v1/sandboxes", 'exec "$SHELL" -l'
Seconds = float | Literal[False] | None
Schedule = Seconds | Mapping[str, Any]
Mounts = Mapping[str, str | AsyncVolume | Mapping[str, Any]]


class AsyncSandbox:
    """A Linux machine. As a context manager, it is deleted on the way out.

    Its attributes are as of when it was last fetched, refreshed or changed through this object.
    """

    def __init__(self, connection: AsyncConnection, info: Json) -> None:
        self._connection, self._path = connection, f"{_ALL}/{info['id']}"
        self.contexts = AsyncContexts(connection, self._path)
        self.files = AsyncFiles(connection, self._path)
        self.network = AsyncNetwork(connection, self._path)
        self.ports = AsyncPorts(connection, self._path)
        self.previews = AsyncPreviews(connection, self._path)
        self.secrets = AsyncSecrets(connection, self._path)
        self._take(info)

    def _take(self, info: Json) -> None:
        self._info = info
        self.id: str = info["id"]
        self.name: str | None = info["name"]
        self.state: str = info["state"]
        self.state_reason: str | None = info.get("state_reason")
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
        self.expires_at: float | None = info.get("expires_at")
        self.on_expiry: str = info.get("on_expiry", "delete")
        self.idle_timeout: float | None = info.get("idle_timeout")
        self.auto_snapshots: dict[str, Any] | None = info.get("auto_snapshots")
        self.volumes: dict[str, dict[str, Any]] = info.get("volumes", {})
        self.recovered_from: float | None = info.get("recovered_from")
        self.host_id: str | None = info.get("host_id")
        self.region: str | None = info.get("region")
        self.labels: dict[str, str] = info.get("labels", {})

    @cached_property
    def browser(self) -> AsyncBrowser:
        from cloche.client._async.browser import AsyncBrowser

        return AsyncBrowser(self._connection, self._path)

    @cached_property
    def desktop(self) -> AsyncDesktop:
        from cloche.client._async.desktop import AsyncDesktop

        return AsyncDesktop(self._connection, self._path)

    def _agent(self, info: Json) -> AsyncAgent:
        from cloche.client._async.agent import AsyncAgent

        return AsyncAgent(self._connection, self._path, info)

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
        agent: str | None = None,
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
        volumes: Mounts | None = None,
        lifetime: Seconds = None,
        on_expiry: str | None = None,
        idle_timeout: Seconds = None,
        auto_snapshots: Schedule = None,
        queue_timeout: float | None = None,
        region: str | None = None,
        labels: Mapping[str, str] | None = None,
        **others: Any,
    ) -> AsyncSandbox:
        """Returns when it is running.

        `image` is a name, a registry's reference, or the path of an archive or an OCI layout.
        `entrypoint` starts its ENTRYPOINT and CMD, as the process "start". memory=False takes only
        the files of a snapshot. A throwaway is deleted once no request has used it for 10 s.
        `agent` gives it a coding agent's image and model key, and allows that key's hosts.

        `volumes` has, for each path, a volume, {"volume": ..., "read_only": True} or {"folder":
        HOST_PATH}. update() describes the four after it. With `queue_timeout` it waits that many
        seconds for room. In a fleet, it and all that it stores stay in its `region`, and its host
        has these `labels`. The server refuses by name any other option that it lacks.
        """
        body = {
            "image": image.id if isinstance(image, AsyncImage) else image,
            "template": template.id if isinstance(template, AsyncTemplate) else template,
            "agent": agent,
            "entrypoint": entrypoint or None,
            "snapshot": reference_to(snapshot),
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
            "volumes": _by_id(volumes),
            "lifetime": lifetime,
            "on_expiry": on_expiry,
            "idle_timeout": idle_timeout,
            "auto_snapshots": auto_snapshots,
            "queue_timeout": queue_timeout,
            "region": region,
            "labels": labels,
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
    async def list(
        cls, tags: Mapping[str, str] | None = None, *, state: str | Sequence[str] | None = None
    ) -> builtins.list[AsyncSandbox]:
        """Those that have all these tags and any of these states, the oldest first."""
        connection, pairs = AsyncConnection(), [f"{k}={v}" for k, v in (tags or {}).items()]
        found = await connection.items(_ALL, tag=pairs, state=state)
        return [cls(connection, info) for info in found]

    async def refresh(self) -> None:
        self._take(await self._connection.call("GET", self._path))

    async def update(
        self,
        *,
        tags: Mapping[str, str] | None = None,
        lifetime: Seconds = None,
        on_expiry: str | None = None,
        idle_timeout: Seconds = None,
        auto_snapshots: Schedule = None,
    ) -> None:
        """None leaves a setting as it is, and False takes it away. Times are in seconds.

        `lifetime` counts from now, and then `on_expiry` is done: "delete", "stop" or "pause".
        `auto_snapshots` is an interval, or a dict of `interval`, `keep`, `max_age` and `memory`.
        """
        body = {"tags": tags, "lifetime": lifetime, "on_expiry": on_expiry}
        more = {"idle_timeout": idle_timeout, "auto_snapshots": auto_snapshots}
        self._take(await self._connection.call("PATCH", self._path, body={**body, **more}))

    async def _change(self, verb: str, **body: object) -> None:
        self._take(await self._connection.call("POST", f"{self._path}/{verb}", body=body or None))

    async def pause(self) -> None:
        """Keep its memory and files on disk, and free its CPU and RAM. Any use wakes it."""
        await self._change("pause")

    async def stop(self) -> None:
        """End its processes and keep its files. Any use starts it again."""
        await self._change("stop")

    async def resume(
        self,
        *,
        cpus: int | None = None,
        memory_mib: int | None = None,
        disk_mib: int | None = None,
        engine: str | None = None,
        init: str | None = None,
    ) -> None:
        """Wake it now, or bring a failed one back. The options need one that is stopped."""
        size = {"cpus": cpus, "memory_mib": memory_mib, "disk_mib": disk_mib}
        await self._change("resume", engine=engine, init=init, **size)

    async def rewind(self, snapshot: str | AsyncSnapshot, *, memory: bool | None = None) -> None:
        """Go back to a snapshot, as the same sandbox. memory=False takes its files alone."""
        await self._change("rewind", snapshot=reference_to(snapshot), memory=memory)

    async def sync_volumes(self) -> None:
        """Returns when what it has written to its volumes is safe on disk."""
        await self._change("sync")

    async def diff(
        self, snapshot: str | AsyncSnapshot, path: AnyPath | None = None, *, patch: bool = False
    ) -> builtins.list[Change]:
        """The files that differ from a snapshot's: all, or those under an absolute path."""
        query = {"snapshot": reference_to(snapshot), "path": path, "patch": patch}
        lines = self._connection.events("GET", f"{self._path}/diff", query=query)
        return [from_json(Change, each | {"change": each["type"]}) async for each in lines]

    async def events(self, *, after: int = 0) -> builtins.list[Event]:
        """Its changes of state, the oldest first."""
        return await events.listed(self._connection, self.id, after)

    async def delete(self, *, force: bool = False) -> None:
        """Returns when all that it held is free. Deleting twice is no error.

        The volumes that it writes are saved first, unless it is forced.
        """
        await self._connection.delete(self._path, SandboxNotFoundError, force=force or None)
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

    async def run_code(
        self,
        code: str,
        language: str | None = None,
        context: str | AsyncContext | None = None,
        *,
        timeout: float | None = None,
        check: bool = False,
        on_output: OnOutput = None,
        on_result: OnResult = None,
    ) -> Execution:
        """Run "python", "javascript" or "shell" in an interpreter that keeps its state.

        A `context` is made when its name is first used, and each language has one by default.
        At `timeout` seconds the code is interrupted. What it raises is the result's `error`, and
        with `check` that, or a shell's exit code, raises CommandFailedError.
        """
        name = context.name if isinstance(context, AsyncContext) else context
        body = {"code": code, "language": language, "context": name, "timeout": timeout}
        return await contexts.run(self._connection, self._path, body, check, on_output, on_result)

    async def session(
        self,
        name: str | None = None,
        *,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> AsyncContext:
        """A shell whose directory, variables and functions last from one run() to the next."""
        return await self.contexts.create(name, language="shell", cwd=cwd, env=env, user=user)

    async def agent(
        self,
        agent: str,
        *,
        name: str | None = None,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        permissions: Literal["allow", "ask", "deny"] | None = None,
        options: Mapping[str, str] | None = None,
    ) -> cloche.AsyncAgent:
        """Start a coding agent, or take the one that has been. `name` is for a second of a kind.

        `permissions` answers what it asks leave to do, and is "allow" by default. `options` are the
        agent's own, such as "model".
        """
        body = {"agent": agent, "name": name, "cwd": cwd, "env": env, "user": user}
        more = {"permissions": permissions, "options": options}
        info = await self._connection.call("POST", f"{self._path}/agents", body={**body, **more})
        return self._agent(info)

    async def agents(self) -> builtins.list[cloche.AsyncAgent]:
        """Those that have been started in it, ended ones too."""
        found = await self._connection.items(f"{self._path}/agents")
        return [self._agent(info) for info in found]

    async def terminal(
        self,
        cmd: Command = _SHELL,
        *,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        rows: int = 24,
        cols: int = 80,
    ) -> AsyncTerminal:
        """Start a shell, or a command, on a terminal, and attach to it."""
        process = await self.start(cmd, cwd=cwd, env=env, user=user, pty=True, rows=rows, cols=cols)
        return await process.attach(offset=0)

    async def url(
        self, port: int, public: bool = False, *, path: str = "/", expires_in: float | None = None
    ) -> str:
        """A private link to a port, good for `expires_in` seconds, which is a day by default.

        `public` opens the port to anyone, until previews.update() or previews.close().
        """
        return str((await self.previews._link(port, path, expires_in, public))["url"])

    async def wait_for_port(self, port: int, timeout: float = 60) -> None:
        """Until something in the sandbox accepts a connection on it."""
        await self.ports._wait(port, timeout)

    async def ssh_certificate(
        self, public_key: str, *, expires_in: float | None = None
    ) -> SshCertificate:
        """Lets the key's holder log in to this sandbox, for an hour by default."""
        body = {"public_key": public_key, "expires_in": expires_in}
        made = await self._connection.call("POST", f"{self._path}/ssh/certificates", body=body)
        return from_json(SshCertificate, made)

    async def stats(self) -> Stats:
        """What it uses now, as measured on the host. It is not woken."""
        return from_json(Stats, await self._connection.call("GET", f"{self._path}/stats"))

    async def token(
        self,
        *,
        scopes: str | Sequence[str] | None = None,
        expires_in: float | None = None,
        name: str | None = None,
    ) -> AsyncKey:
        """Its `secret` serves this sandbox alone, for an hour by default, from a browser too."""
        body = {"scopes": scopes_in(scopes), "expires_in": expires_in, "name": name}
        return AsyncKey(
            self._connection, await self._connection.call("POST", f"{self._path}/tokens", body=body)
        )

    async def tokens(self) -> builtins.list[AsyncKey]:
        found = await self._connection.items(f"{self._path}/tokens")
        return [AsyncKey(self._connection, info) for info in found]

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

    async def fork(
        self, count: int = 1, *, labels: Mapping[str, str] | None = None
    ) -> builtins.list[AsyncSandbox]:
        """Copies of this sandbox as it is now, with its memory and processes. All, or none."""
        body = {"count": count, "labels": labels}
        page = await self._connection.call("POST", f"{self._path}/fork", body=body)
        return [type(self)(self._connection, info) for info in page["items"]]

    async def move(
        self,
        to: str,
        *,
        api_key: str | None = None,
        region: str | Literal[False] | None = None,
        memory: bool = True,
    ) -> AsyncSandbox:
        """Carry it to the server at that URL, or with "local" to this user's own.

        It has a new id there, and this one is deleted. It keeps any region, unless `region` is
        another, or False. memory=False carries its files alone.
        """
        target = AsyncConnection(Endpoint.named(to, api_key))
        arrived = await moving.move(self._connection, self.id, target, region, memory)
        self.state = "deleted"
        return type(self)(target, arrived)


def _by_id(given: object) -> object:
    """With each volume's id in its place."""
    if isinstance(given, Mapping):
        return {str(key): _by_id(value) for key, value in given.items()}
    return given.id if isinstance(given, AsyncVolume) else given
