"""Interpreters in a sandbox that keep their state."""

from __future__ import annotations

import builtins
import contextlib
import time
from collections.abc import Callable, Mapping

from cloche.client._async.connection import PATIENCE, AsyncConnection
from cloche.client._async.files import AnyPath
from cloche.client.executions import Gatherer, checked
from cloche.client.messages import Json, segment
from cloche.client.runners import AsyncRunner
from cloche.errors import ContextNotFoundError, ServerUnavailableError
from cloche.executions import Display, Execution, Output

OnOutput = Callable[[Output], object] | None
OnResult = Callable[[Display], object] | None


class AsyncContext:
    """One interpreter. As a context manager, it is deleted on the way out."""

    def __init__(self, connection: AsyncConnection, sandbox_path: str, info: Json) -> None:
        self._connection, self._sandbox_path = connection, sandbox_path
        self._path = f"{sandbox_path}/contexts/{segment(info['name'])}"
        self._take(info)

    def _take(self, info: Json) -> None:
        self._info = info
        self.name: str = info["name"]
        self.language: str = info["language"]
        self.state: str = info["state"]
        self.end_detail: str | None = info["end_detail"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} {self.language} {self.state}>"

    async def __aenter__(self) -> AsyncContext:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.delete()

    async def run(
        self,
        code: str,
        *,
        timeout: float | None = None,
        check: bool = False,
        on_output: OnOutput = None,
        on_result: OnResult = None,
    ) -> Execution:
        """As Sandbox.run_code()."""
        body = {"code": code, "context": self.name, "language": self.language, "timeout": timeout}
        return await run(self._connection, self._sandbox_path, body, check, on_output, on_result)

    async def interrupt(self) -> None:
        """Stop the code that runs, and any that waits its turn. Variables stay."""
        await self._connection.call("POST", f"{self._path}/interrupt", repeatable=False)

    async def restart(self) -> None:
        """Kill it, with all that it started, and begin again as it was created."""
        self._take(await self._connection.call("POST", f"{self._path}/restart"))

    async def refresh(self) -> None:
        self._take(await self._connection.call("GET", self._path))

    async def delete(self) -> None:
        """Kill it, with all that it started. Deleting twice is no error."""
        await self._connection.delete(self._path, ContextNotFoundError)


class AsyncContexts:
    def __init__(self, connection: AsyncConnection, sandbox_path: str) -> None:
        self._connection, self._sandbox_path = connection, sandbox_path
        self._path = f"{sandbox_path}/contexts"

    def _of(self, info: Json) -> AsyncContext:
        return AsyncContext(self._connection, self._sandbox_path, info)

    async def create(
        self,
        name: str | None = None,
        *,
        language: str = "python",
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> AsyncContext:
        """Returns when it is ready. One that has the name and the same options is left as it is."""
        body = {"name": name, "language": language, "cwd": cwd, "env": env, "user": user}
        return self._of(await self._connection.call("POST", self._path, body=body))

    async def get(self, name: str) -> AsyncContext:
        return self._of(await self._connection.call("GET", f"{self._path}/{segment(name)}"))

    async def list(self) -> builtins.list[AsyncContext]:
        return [self._of(info) for info in await self._connection.items(self._path)]


async def run(
    connection: AsyncConnection,
    sandbox_path: str,
    body: Json,
    check: bool,
    on_output: OnOutput,
    on_result: OnResult,
) -> Execution:
    """After a broken connection it reads the events again, and passes over those that it has."""
    gathered, give_up = Gatherer(), 0.0
    events = connection.events("POST", f"{sandbox_path}/code", body=body | {"stream": True})
    while True:
        to_skip = gathered.count
        try:
            async with contextlib.aclosing(events):
                async for event in events:
                    give_up, to_skip = 0.0, to_skip - 1
                    if to_skip < 0:
                        item = gathered.add(event)
                        if isinstance(item, Output) and on_output:
                            await AsyncRunner.called(on_output, item)
                        elif isinstance(item, Display) and on_result:
                            await AsyncRunner.called(on_result, item)
            if gathered.has_ended:
                return checked(gathered.execution()) if check else gathered.execution()
            raise ServerUnavailableError("the output ended before the code did")
        except ServerUnavailableError:
            give_up = give_up or time.monotonic() + PATIENCE
            if not gathered.start or time.monotonic() > give_up:
                raise
        await AsyncRunner.sleep(0.1)
        context, key = segment(gathered.start["context"]), gathered.start["id"]
        path = f"{sandbox_path}/contexts/{context}/executions/{key}"
        events = connection.events("GET", path, query={"stream": True})
