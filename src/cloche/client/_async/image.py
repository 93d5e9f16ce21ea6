"""Images."""

from __future__ import annotations

import base64
import builtins
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cloche.client import image_files
from cloche.client._async import providing
from cloche.client._async.connection import AsyncConnection
from cloche.client._async.files import AnyPath
from cloche.client.endpoint import chosen_engine
from cloche.client.messages import Json, as_bytes, segment
from cloche.client.progress import BuildDisplay, display
from cloche.errors import ImageNotFoundError, InvalidArgumentError
from cloche.results import Pruned, from_json

_ALL = "/v1/images"
Logins = Mapping[str, Mapping[str, str]]


class AsyncImage:
    """A root file system with its settings. Give it, its id or its name to create(image=)."""

    def __init__(self, connection: AsyncConnection, info: Json) -> None:
        self._connection, self._info = connection, info
        self.id: str = info["id"]
        self.name: str | None = info["name"]
        self.origin: str = info["origin"]
        self.digest: str | None = info["digest"]
        self.manifest_digest: str | None = info["manifest_digest"]
        self.size_bytes: int = info["size_bytes"]
        self.created: float | None = info["created"]
        self.used_by: list[str] = info["used_by"]
        self.settings: dict[str, Any] = info["settings"] or {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name or self.id}>"

    @classmethod
    async def pull(cls, reference: str, *, logins: Logins | None = None) -> AsyncImage:
        """Asks the registry even if the name is here. Logins are Docker's, unless given."""
        connection = AsyncConnection()
        logins = await providing.logins(connection, [str(reference)]) if logins is None else logins
        with display() as show:
            body = {"reference": reference, "logins": logins}
            return cls(connection, await providing.image_from(connection, "pull", body, show))

    @classmethod
    async def load(
        cls, path: AnyPath, name: str | None = None, *, pick: str | None = None
    ) -> AsyncImage:
        """Import an OCI layout or a `docker save` archive. `pick` chooses among its images."""
        connection, source = AsyncConnection(), Path(path).expanduser()
        return cls(
            connection, await providing.import_image(connection, source, name=name, pick=pick)
        )

    @classmethod
    async def build(
        cls,
        name: str,
        folder: AnyPath | None = None,
        *,
        file: AnyPath | None = None,
        dockerfile: str | None = None,
        args: Mapping[str, str] | None = None,
        target: str | None = None,
        no_cache: bool = False,
        build_secrets: Mapping[str, str | bytes] | None = None,
        network: str | Mapping[str, Any] | None = None,
        secrets: Sequence[str] | None = None,
        engine: str | None = None,
        cpus: int | None = None,
        memory_mib: int | None = None,
        disk_mib: int | None = None,
        logins: Logins | None = None,
        on_log: Callable[[str], object] | None = None,
    ) -> AsyncImage:
        """Build the folder's Dockerfile, or another `file`, or the text `dockerfile`.

        `build_secrets` are for --mount=type=secret, and `secrets` are the broker's, by name.
        The log goes to standard error, unless `on_log` takes it.
        """
        context, path = (
            None if each is None else Path(each).expanduser() for each in (folder, file)
        )
        if dockerfile is None:
            if not (path := path or (context and image_files.find_dockerfile(context))):
                raise InvalidArgumentError("a build needs a folder, a file or a dockerfile")
            dockerfile = image_files.read_text(path)
        elif path:
            raise InvalidArgumentError("give `file` or `dockerfile`, and not both")
        connection, values = AsyncConnection(), (build_secrets or {}).items()
        if logins is None:
            named = [*image_files.references_in(str(dockerfile)), *map(str, (args or {}).values())]
            logins = await providing.logins(connection, named)
        body: Json = {"name": name, "dockerfile": dockerfile, "ignore": "", "args": args}
        body |= {"target": target, "no_cache": no_cache, "logins": logins}
        body |= {"network": network, "secrets": secrets, "engine": engine or chosen_engine()}
        body |= {"cpus": cpus, "memory_mib": memory_mib, "disk_mib": disk_mib}
        body["build_secrets"] = {k: base64.b64encode(as_bytes(v)).decode() for k, v in values}
        if context:
            pieces = image_files.context_pieces(context, path)
            body["upload"] = await providing.upload(connection, pieces)
        with BuildDisplay(on_log) as shown:
            info = await providing.image_from(connection, "build", body, shown.show, shown.on_event)
        return cls(connection, info)

    @classmethod
    async def get(cls, id_or_name: str) -> AsyncImage:
        connection = AsyncConnection()
        return cls(connection, await connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    async def list(cls) -> builtins.list[AsyncImage]:
        connection = AsyncConnection()
        return [cls(connection, info) for info in await connection.items(_ALL)]

    @classmethod
    async def prune(cls, *, all: bool = False) -> Pruned:
        """Remove the cache of steps, and nameless images that nothing needs, or `all` such."""
        found = await AsyncConnection().call("POST", f"{_ALL}/prune", body={"all": all})
        return from_json(Pruned, found)

    async def delete(self) -> None:
        """Raises InUseError while something needs it. Deleting twice is no error."""
        await self._connection.delete(f"{_ALL}/{self.id}", ImageNotFoundError)
