# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""A sandbox's files."""

from __future__ import annotations

import builtins
import contextlib
import functools
import os
import tempfile
from collections.abc import Generator, Iterable, Mapping
from pathlib import Path
from typing import IO, Any, cast

from cloche.client import local_files, messages
from cloche.client._sync.connection import Connection
from cloche.client.messages import Json
from cloche.client.runners import SyncRunner
from cloche.errors import FileError, InvalidArgumentError
from cloche.results import FileEntry, FileEvent, from_json

AnyPath = str | os.PathLike[str]


class Watch:
    """Changes under a path, from the moment that watch() returned. Close it when done."""

    def __init__(self, events: Generator[Json]) -> None:
        self._events = events

    def __iter__(self) -> Watch:
        return self

    def __next__(self) -> FileEvent:
        event = self._events.__next__()
        return FileEvent(kind=event["type"], path=event["path"])

    def close(self) -> None:
        self._events.close()

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Files:
    """A relative path starts at the user's home. `user` names the owner of what is made."""

    def __init__(self, connection: Connection, sandbox_path: str) -> None:
        self._connection, self._path = connection, f"{sandbox_path}/files"

    def read(self, path: AnyPath) -> bytes:
        return b"".join([piece for piece in self.stream(path)])

    def read_text(self, path: AnyPath, encoding: str = "utf-8", errors: str = "strict") -> str:
        try:
            return (self.read(path)).decode(encoding, errors)
        except UnicodeDecodeError as error:
            hint = "Use read() for its bytes, or give another encoding."
            raise FileError(f"{path} is not {encoding} text: {error.reason}", hint) from None

    def stream(self, path: AnyPath) -> Generator[bytes]:
        """A file's bytes, piece by piece."""
        return self._pieces("content", path)

    def _pieces(self, form: str, path: AnyPath) -> Generator[bytes]:
        query = {"path": os.fspath(path)}
        with self._connection.open("GET", f"{self._path}/{form}", query=query) as response:
            for piece in response.iter_raw():
                yield piece

    def write(
        self,
        path: AnyPath,
        data: str | bytes | IO[bytes] | Iterable[bytes],
        *,
        mode: int | None = None,
        user: str | None = None,
    ) -> FileEntry:
        """Replace the file whole or not at all, and make its folders."""
        source: Iterable[bytes]
        if isinstance(data, (str, bytes, bytearray, memoryview)):
            view, step = memoryview(messages.as_bytes(data)), local_files.PIECE
            if len(view) <= step:
                return self._put("content", path, bytes(view), mode=mode, user=user)
            source = (bytes(view[start : start + step]) for start in range(0, len(view), step))
        elif hasattr(data, "read"):
            reader = data.read
            source = iter(lambda: messages.as_bytes(reader(local_files.PIECE)), b"")
        elif isinstance(data, (Iterable)) and not isinstance(data, Mapping):
            source = cast(Any, data)
        else:
            raise InvalidArgumentError(
                f"data must be text, bytes or pieces, not {type(data).__name__}"
            )
        return self._put("content", path, SyncRunner.pieces(source), mode=mode, user=user)

    def _put(
        self, form: str, path: AnyPath, content: bytes | Iterable[bytes], **query: object
    ) -> FileEntry:
        info = self._connection.call(
            "PUT",
            f"{self._path}/{form}",
            query={"path": os.fspath(path), **query},
            content=content,
            repeatable=isinstance(content, bytes),
        )
        return from_json(FileEntry, info)

    def list(self, path: AnyPath = ".") -> builtins.list[FileEntry]:
        found = self._connection.items(self._path, path=os.fspath(path))
        return [from_json(FileEntry, each) for each in found]

    def stat(self, path: AnyPath, *, follow: bool = False) -> FileEntry:
        """A link is described itself, unless `follow`."""
        query = {"path": os.fspath(path), "follow": follow}
        return from_json(FileEntry, self._connection.call("GET", f"{self._path}/stat", query=query))

    def mkdir(self, path: AnyPath, *, user: str | None = None) -> FileEntry:
        """With its parents. A folder that exists is no error."""
        body = {"path": path, "user": user}
        return from_json(FileEntry, self._connection.call("POST", f"{self._path}/mkdir", body=body))

    def move(self, source: AnyPath, destination: AnyPath) -> FileEntry:
        """`destination` is the new path, not a folder to move into."""
        body = {"path": source, "to": destination}
        info = self._connection.call("POST", f"{self._path}/move", body=body, repeatable=False)
        return from_json(FileEntry, info)

    def remove(self, path: AnyPath, *, recursive: bool = False) -> None:
        query = {"path": os.fspath(path), "recursive": recursive}
        self._connection.call("DELETE", self._path, query=query, repeatable=False)

    def watch(self, path: AnyPath, *, recursive: bool = True) -> Watch:
        query = {"path": os.fspath(path), "recursive": recursive}
        events = self._connection.events("GET", f"{self._path}/watch", query=query)
        events.__next__()
        return Watch(events)

    def upload(self, local: AnyPath, remote: AnyPath, *, user: str | None = None) -> FileEntry:
        """Copy a file to the path `remote`, or what a folder holds into the folder `remote`."""
        source = Path(local).expanduser()
        with local_files.local_errors():
            status = source.stat()
        if source.is_dir():
            pieces = SyncRunner.pieces(local_files.tar_pieces(source))
            return self._put("archive", remote, pieces, user=user)
        pieces = SyncRunner.pieces(local_files.file_pieces(source))
        stamp = {"mode": status.st_mode & 0o7777, "modified": status.st_mtime}
        return self._put("content", remote, pieces, user=user, **stamp)

    def download(self, remote: AnyPath, local: AnyPath) -> None:
        """Copy a file to the path `local`, or what a folder holds into the folder `local`."""
        entry, target = self.stat(remote, follow=True), Path(local).expanduser().absolute()
        with local_files.local_errors():
            if entry.kind == "directory":
                target.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryFile(dir=target) as archive:
                    self._save("archive", remote, archive)
                    archive.seek(0)
                    SyncRunner.blocking(lambda: local_files.extract(archive, target))
            elif target.is_dir() and not target.is_symlink():
                raise FileError(f"{local} (on this machine) is a folder", "Give the file's path.")
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                with local_files.replacing(target, entry.mode, entry.modified) as file:
                    self._save("content", remote, file)

    def _save(self, form: str, remote: AnyPath, file: IO[bytes]) -> None:
        batch = bytearray()
        with contextlib.closing(self._pieces(form, remote)) as pieces:
            for piece in pieces:
                batch += piece
                if len(batch) >= local_files.PIECE:
                    SyncRunner.blocking(functools.partial(file.write, batch))
                    batch = bytearray()
        file.write(batch)
