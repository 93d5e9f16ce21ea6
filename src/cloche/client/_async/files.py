"""A sandbox's files."""

from __future__ import annotations

import builtins
import contextlib
import functools
import os
import tempfile
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Mapping
from pathlib import Path
from typing import IO, Any, cast

from cloche.client import local_files, messages
from cloche.client._async.connection import AsyncConnection
from cloche.client.messages import Json
from cloche.client.runners import AsyncRunner
from cloche.errors import FileError, InvalidArgumentError
from cloche.results import FileEntry, FileEvent, from_json

AnyPath = str | os.PathLike[str]


class AsyncWatch:
    """Changes under a path, from the moment that watch() returned. Close it when done."""

    def __init__(self, events: AsyncGenerator[Json]) -> None:
        self._events = events

    def __aiter__(self) -> AsyncWatch:
        return self

    async def __anext__(self) -> FileEvent:
        event = await self._events.__anext__()
        return FileEvent(kind=event["type"], path=event["path"])

    async def aclose(self) -> None:
        await self._events.aclose()

    async def __aenter__(self) -> AsyncWatch:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class AsyncFiles:
    """A relative path starts at the user's home. `user` names the owner of what is made."""

    def __init__(self, connection: AsyncConnection, sandbox_path: str) -> None:
        self._connection, self._path = connection, f"{sandbox_path}/files"

    async def read(self, path: AnyPath) -> bytes:
        return b"".join([piece async for piece in self.stream(path)])

    async def read_text(
        self, path: AnyPath, encoding: str = "utf-8", errors: str = "strict"
    ) -> str:
        try:
            return (await self.read(path)).decode(encoding, errors)
        except UnicodeDecodeError as error:
            hint = "Use read() for its bytes, or give another encoding."
            raise FileError(f"{path} is not {encoding} text: {error.reason}", hint) from None

    def stream(self, path: AnyPath) -> AsyncGenerator[bytes]:
        """A file's bytes, piece by piece."""
        return self._pieces("content", path)

    async def _pieces(self, form: str, path: AnyPath) -> AsyncGenerator[bytes]:
        query = {"path": os.fspath(path)}
        async with self._connection.open("GET", f"{self._path}/{form}", query=query) as response:
            async for piece in response.aiter_raw():
                yield piece

    async def write(
        self,
        path: AnyPath,
        data: str | bytes | IO[bytes] | Iterable[bytes] | AsyncIterable[bytes],
        *,
        mode: int | None = None,
        user: str | None = None,
    ) -> FileEntry:
        """Replace the file whole or not at all, and make its folders."""
        source: Iterable[bytes] | AsyncIterable[bytes]
        if isinstance(data, (str, bytes, bytearray, memoryview)):
            view, step = memoryview(messages.as_bytes(data)), local_files.PIECE
            if len(view) <= step:
                return await self._put("content", path, bytes(view), mode=mode, user=user)
            source = (bytes(view[start : start + step]) for start in range(0, len(view), step))
        elif hasattr(data, "read"):
            reader = data.read
            source = iter(lambda: messages.as_bytes(reader(local_files.PIECE)), b"")
        elif isinstance(data, (Iterable, AsyncIterable)) and not isinstance(data, Mapping):
            source = cast(Any, data)
        else:
            raise InvalidArgumentError(
                f"data must be text, bytes or pieces, not {type(data).__name__}"
            )
        return await self._put("content", path, AsyncRunner.pieces(source), mode=mode, user=user)

    async def _put(
        self, form: str, path: AnyPath, content: bytes | AsyncIterable[bytes], **query: object
    ) -> FileEntry:
        info = await self._connection.call(
            "PUT",
            f"{self._path}/{form}",
            query={"path": os.fspath(path), **query},
            content=content,
            repeatable=isinstance(content, bytes),
        )
        return from_json(FileEntry, info)

    async def list(self, path: AnyPath = ".") -> builtins.list[FileEntry]:
        found = await self._connection.items(self._path, path=os.fspath(path))
        return [from_json(FileEntry, each) for each in found]

    async def stat(self, path: AnyPath, *, follow: bool = False) -> FileEntry:
        """A link is described itself, unless `follow`."""
        query = {"path": os.fspath(path), "follow": follow}
        return from_json(
            FileEntry, await self._connection.call("GET", f"{self._path}/stat", query=query)
        )

    async def mkdir(self, path: AnyPath, *, user: str | None = None) -> FileEntry:
        """With its parents. A folder that exists is no error."""
        body = {"path": path, "user": user}
        return from_json(
            FileEntry, await self._connection.call("POST", f"{self._path}/mkdir", body=body)
        )

    async def move(self, source: AnyPath, destination: AnyPath) -> FileEntry:
        """`destination` is the new path, not a folder to move into."""
        body = {"path": source, "to": destination}
        info = await self._connection.call(
            "POST", f"{self._path}/move", body=body, repeatable=False
        )
        return from_json(FileEntry, info)

    async def remove(self, path: AnyPath, *, recursive: bool = False) -> None:
        query = {"path": os.fspath(path), "recursive": recursive}
        await self._connection.call("DELETE", self._path, query=query, repeatable=False)

    async def watch(self, path: AnyPath, *, recursive: bool = True) -> AsyncWatch:
        query = {"path": os.fspath(path), "recursive": recursive}
        events = self._connection.events("GET", f"{self._path}/watch", query=query)
        await events.__anext__()
        return AsyncWatch(events)

    async def upload(
        self, local: AnyPath, remote: AnyPath, *, user: str | None = None
    ) -> FileEntry:
        """Copy a file to the path `remote`, or what a folder holds into the folder `remote`."""
        source = Path(local).expanduser()
        with local_files.local_errors():
            status = source.stat()
        if source.is_dir():
            pieces = AsyncRunner.pieces(local_files.tar_pieces(source))
            return await self._put("archive", remote, pieces, user=user)
        pieces = AsyncRunner.pieces(local_files.file_pieces(source))
        stamp = {"mode": status.st_mode & 0o7777, "modified": status.st_mtime}
        return await self._put("content", remote, pieces, user=user, **stamp)

    async def download(self, remote: AnyPath, local: AnyPath) -> None:
        """Copy a file to the path `local`, or what a folder holds into the folder `local`."""
        entry, target = await self.stat(remote, follow=True), Path(local).expanduser().absolute()
        with local_files.local_errors():
            if entry.kind == "directory":
                target.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryFile(dir=target) as archive:
                    await self._save("archive", remote, archive)
                    archive.seek(0)
                    await AsyncRunner.blocking(lambda: local_files.extract(archive, target))
            elif target.is_dir() and not target.is_symlink():
                raise FileError(f"{local} (on this machine) is a folder", "Give the file's path.")
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                with local_files.replacing(target, entry.mode, entry.modified) as file:
                    await self._save("content", remote, file)

    async def _save(self, form: str, remote: AnyPath, file: IO[bytes]) -> None:
        batch = bytearray()
        async with contextlib.aclosing(self._pieces(form, remote)) as pieces:
            async for piece in pieces:
                batch += piece
                if len(batch) >= local_files.PIECE:
                    await AsyncRunner.blocking(functools.partial(file.write, batch))
                    batch = bytearray()
        file.write(batch)
