# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Sandboxes."""

from __future__ import annotations

import builtins
import contextlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import cloche
from cloche.accounts import Stats
from cloche.client._sync import contexts, events, moving, providing
from cloche.client._sync import process as commands
from cloche.client._sync.connection import Connection
from cloche.client._sync.contexts import Context, Contexts, OnOutput, OnResult
from cloche.client._sync.files import AnyPath, Files
from cloche.client._sync.image import Image
from cloche.client._sync.key import Key, scopes_in
from cloche.client._sync.network import Network
from cloche.client._sync.ports import Ports
from cloche.client._sync.previews import Previews
from cloche.client._sync.process import Process
from cloche.client._sync.secret import Secrets
from cloche.client._sync.snapshot import Snapshot, reference_to
from cloche.client._sync.template import Template
from cloche.client._sync.terminal import Terminal
from cloche.client._sync.volume import Volume
from cloche.client.endpoint import Endpoint, chosen_engine
from cloche.client.messages import Command, Json, segment
from cloche.client.runners import SyncRunner
from cloche.errors import NameTakenError, SandboxNotFoundError
from cloche.executions import Execution
from cloche.results import Change, Event, Result, SshCertificate, from_json

# These are slow to load, and most programs have no use for them.
if TYPE_CHECKING:
    from cloche.client._sync.agent import Agent
    from cloche.client._sync.browser import Browser
    from cloche.client._sync.desktop import Desktop

_ALL, _SHELL = "/v1/sandboxes", 'exec "$SHELL" -l'
Seconds = float | Literal[False] | None
Schedule = Seconds | Mapping[str, Any]
Mounts = Mapping[str, str | Volume | Mapping[str, Any]]


class Sandbox:
    """A Linux machine. As a context manager, it is deleted on the way out.

    Its attributes are as of when it was last fetched, refreshed or changed through this object.
    """

    def __init__(self, connection: Connection, info: Json) -> None:
        self._connection, self._path = connection, f"{_ALL}/{info['id']}"
        self.contexts = Contexts(connection, self._path)
        self.files = Files(connection, self._path)
        self.network = Network(connection, self._path)
        self.ports = Ports(connection, self._path)
        self.previews = Previews(connection, self._path)
        self.secrets = Secrets(connection, self._path)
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
    def browser(self) -> Browser:
        from cloche.client._sync.browser import Browser

        return Browser(self._connection, self._path)

    @cached_property
    def desktop(self) -> Desktop:
        from cloche.client._sync.desktop import Desktop

        return Desktop(self._connection, self._path)

    def _agent(self, info: Json) -> Agent:
        from cloche.client._sync.agent import Agent

        return Agent(self._connection, self._path, info)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name or self.id} {self.state}>"

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        self.delete()

    @classmethod
    def create(
        cls,
        image: AnyPath | Image | None = None,
        *,
        snapshot: str | Snapshot | None = None,
        template: str | Template | None = None,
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
    ) -> Sandbox:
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
            "image": image.id if isinstance(image, Image) else image,
            "template": template.id if isinstance(template, Template) else template,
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
        connection = Connection()
        return cls(connection, providing.create(connection, _ALL, body))

    @classmethod
    def get(cls, id_or_name: str) -> Sandbox:
        connection = Connection()
        return cls(connection, connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    def get_or_create(cls, name: str, **options: Any) -> Sandbox:
        """The options are create()'s, for when no sandbox, failed or not, has the name."""
        while True:
            with contextlib.suppress(SandboxNotFoundError):
                while (found := cls.get(name)).state in ("creating", "deleting"):
                    SyncRunner.sleep(0.02)
                return found
            with contextlib.suppress(NameTakenError):
                return cls.create(name=name, **options)

    @classmethod
    def list(
        cls, tags: Mapping[str, str] | None = None, *, state: str | Sequence[str] | None = None
    ) -> builtins.list[Sandbox]:
        """Those that have all these tags and any of these states, the oldest first."""
        connection, pairs = Connection(), [f"{k}={v}" for k, v in (tags or {}).items()]
        found = connection.items(_ALL, tag=pairs, state=state)
        return [cls(connection, info) for info in found]

    def refresh(self) -> None:
        self._take(self._connection.call("GET", self._path))

    def update(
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
        self._take(self._connection.call("PATCH", self._path, body={**body, **more}))

    def _change(self, verb: str, **body: object) -> None:
        self._take(self._connection.call("POST", f"{self._path}/{verb}", body=body or None))

    def pause(self) -> None:
        """Keep its memory and files on disk, and free its CPU and RAM. Any use wakes it."""
        self._change("pause")

    def stop(self) -> None:
        """End its processes and keep its files. Any use starts it again."""
        self._change("stop")

    def resume(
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
        self._change("resume", engine=engine, init=init, **size)

    def rewind(self, snapshot: str | Snapshot, *, memory: bool | None = None) -> None:
        """Go back to a snapshot, as the same sandbox. memory=False takes its files alone."""
        self._change("rewind", snapshot=reference_to(snapshot), memory=memory)

    def sync_volumes(self) -> None:
        """Returns when what it has written to its volumes is safe on disk."""
        self._change("sync")

    def diff(
        self, snapshot: str | Snapshot, path: AnyPath | None = None, *, patch: bool = False
    ) -> builtins.list[Change]:
        """The files that differ from a snapshot's: all, or those under an absolute path."""
        query = {"snapshot": reference_to(snapshot), "path": path, "patch": patch}
        lines = self._connection.events("GET", f"{self._path}/diff", query=query)
        return [from_json(Change, each | {"change": each["type"]}) for each in lines]

    def events(self, *, after: int = 0) -> builtins.list[Event]:
        """Its changes of state, the oldest first."""
        return events.listed(self._connection, self.id, after)

    def delete(self, *, force: bool = False) -> None:
        """Returns when all that it held is free. Deleting twice is no error.

        The volumes that it writes are saved first, unless it is forced.
        """
        self._connection.delete(self._path, SandboxNotFoundError, force=force or None)
        self.state = "deleted"

    def run(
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
        return commands.run(self._connection, self._path, request, stdin, check)

    def start(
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
    ) -> Process:
        """Start a command in the background. stdin=True, or a terminal, allows write()."""
        request = {"cmd": cmd, "cwd": cwd, "env": env, "user": user, "timeout": timeout}
        request["entrypoint"] = entrypoint or None
        terminal = {"pty": {"rows": rows, "cols": cols}} if pty else {}
        return commands.start(self._connection, self._path, {**request, **terminal}, stdin)

    def run_code(
        self,
        code: str,
        language: str | None = None,
        context: str | Context | None = None,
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
        name = context.name if isinstance(context, Context) else context
        body = {"code": code, "language": language, "context": name, "timeout": timeout}
        return contexts.run(self._connection, self._path, body, check, on_output, on_result)

    def session(
        self,
        name: str | None = None,
        *,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> Context:
        """A shell whose directory, variables and functions last from one run() to the next."""
        return self.contexts.create(name, language="shell", cwd=cwd, env=env, user=user)

    def agent(
        self,
        agent: str,
        *,
        name: str | None = None,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        permissions: Literal["allow", "ask", "deny"] | None = None,
        options: Mapping[str, str] | None = None,
    ) -> cloche.Agent:
        """Start a coding agent, or take the one that has been. `name` is for a second of a kind.

        `permissions` answers what it asks leave to do, and is "allow" by default. `options` are the
        agent's own, such as "model".
        """
        body = {"agent": agent, "name": name, "cwd": cwd, "env": env, "user": user}
        more = {"permissions": permissions, "options": options}
        info = self._connection.call("POST", f"{self._path}/agents", body={**body, **more})
        return self._agent(info)

    def agents(self) -> builtins.list[cloche.Agent]:
        """Those that have been started in it, ended ones too."""
        found = self._connection.items(f"{self._path}/agents")
        return [self._agent(info) for info in found]

    def terminal(
        self,
        cmd: Command = _SHELL,
        *,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        rows: int = 24,
        cols: int = 80,
    ) -> Terminal:
        """Start a shell, or a command, on a terminal, and attach to it."""
        process = self.start(cmd, cwd=cwd, env=env, user=user, pty=True, rows=rows, cols=cols)
        return process.attach(offset=0)

    def url(
        self, port: int, public: bool = False, *, path: str = "/", expires_in: float | None = None
    ) -> str:
        """A private link to a port, good for `expires_in` seconds, which is a day by default.

        `public` opens the port to anyone, until previews.update() or previews.close().
        """
        return str((self.previews._link(port, path, expires_in, public))["url"])

    def wait_for_port(self, port: int, timeout: float = 60) -> None:
        """Until something in the sandbox accepts a connection on it."""
        self.ports._wait(port, timeout)

    def ssh_certificate(
        self, public_key: str, *, expires_in: float | None = None
    ) -> SshCertificate:
        """Lets the key's holder log in to this sandbox, for an hour by default."""
        body = {"public_key": public_key, "expires_in": expires_in}
        made = self._connection.call("POST", f"{self._path}/ssh/certificates", body=body)
        return from_json(SshCertificate, made)

    def stats(self) -> Stats:
        """What it uses now, as measured on the host. It is not woken."""
        return from_json(Stats, self._connection.call("GET", f"{self._path}/stats"))

    def token(
        self,
        *,
        scopes: str | Sequence[str] | None = None,
        expires_in: float | None = None,
        name: str | None = None,
    ) -> Key:
        """Its `secret` serves this sandbox alone, for an hour by default, from a browser too."""
        body = {"scopes": scopes_in(scopes), "expires_in": expires_in, "name": name}
        return Key(
            self._connection, self._connection.call("POST", f"{self._path}/tokens", body=body)
        )

    def tokens(self) -> builtins.list[Key]:
        found = self._connection.items(f"{self._path}/tokens")
        return [Key(self._connection, info) for info in found]

    def process(self, id: str) -> Process:
        info = self._connection.call("GET", f"{self._path}/processes/{segment(id)}")
        return Process(self._connection, self._path, info)

    def processes(self) -> builtins.list[Process]:
        """The oldest first, ended ones too."""
        found = self._connection.items(f"{self._path}/processes")
        return [Process(self._connection, self._path, info) for info in found]

    def snapshot(self, name: str | None = None, *, memory: bool = True) -> Snapshot:
        """Returns when it is safe on disk. memory=False keeps the files alone."""
        body = {"name": name, "memory": memory}
        info = self._connection.call("POST", f"{self._path}/snapshots", body=body)
        return Snapshot(self._connection, info)

    def fork(
        self, count: int = 1, *, labels: Mapping[str, str] | None = None
    ) -> builtins.list[Sandbox]:
        """Copies of this sandbox as it is now, with its memory and processes. All, or none."""
        body = {"count": count, "labels": labels}
        page = self._connection.call("POST", f"{self._path}/fork", body=body)
        return [type(self)(self._connection, info) for info in page["items"]]

    def move(
        self,
        to: str,
        *,
        api_key: str | None = None,
        region: str | Literal[False] | None = None,
        memory: bool = True,
    ) -> Sandbox:
        """Carry it to the server at that URL, or with "local" to this user's own.

        It has a new id there, and this one is deleted. It keeps any region, unless `region` is
        another, or False. memory=False carries its files alone.
        """
        target = Connection(Endpoint.named(to, api_key))
        arrived = moving.move(self._connection, self.id, target, region, memory)
        self.state = "deleted"
        return type(self)(target, arrived)


def _by_id(given: object) -> object:
    """With each volume's id in its place."""
    if isinstance(given, Mapping):
        return {str(key): _by_id(value) for key, value in given.items()}
    return given.id if isinstance(given, Volume) else given
