"""Listens on the guest's loopback, or at a path, for as long as the host's stream is open."""

from __future__ import annotations

import _socket as socket
import errno
import os
import stat

from cloche.guest import accounts
from cloche.guest.link import Stream
from cloche.guest.loop import READ, Loop
from cloche.guest.refusal import Refusal
from cloche.wire import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cloche.guest.link import Message

_owners: dict[str, Listener] = {}


class Listener:
    """The first NOTE holds the port. Each later one says that a connection waits for `accept`."""

    def __init__(
        self, loop: Loop, stream: Stream, request: Message, on_end: Callable[[], object]
    ) -> None:
        self._loop, self._stream, self._on_end = loop, stream, on_end
        self._path: str | None = request.get("path")
        family = socket.AF_UNIX if self._path else socket.AF_INET
        self._socket = socket.socket(family, socket.SOCK_STREAM)
        try:
            port = self._bind_path(self._path, request) if self._path else self._bind(request)
            self._socket.listen(128)
        except OSError as error:
            self._socket.close()
            place = self._path or f"port {request['port']}"
            raise Refusal("file_error", f"{place}: {error.strerror or error}") from None
        self._socket.setblocking(False)
        stream.try_send(frames.pack({"port": port}), frames.NOTE)
        stream.on_change = self._on_change
        self._watch()

    def _bind(self, request: Message) -> int:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind(("127.0.0.1", request["port"]))
        return int(self._socket.getsockname()[1])

    def _bind_path(self, path: str, request: Message) -> int:
        """Only the user can connect. A socket that was left at the path is replaced."""
        account = accounts.find(request.get("user"))
        if not path.startswith("/"):
            raise OSError(errno.EINVAL, "the path must be absolute")
        _remove_socket(path)
        self._socket.bind(path)
        _owners[path] = self
        os.chmod(path, 0o600)
        os.chown(path, account.uid, account.gid, follow_symlinks=False)
        return 0

    def _watch(self) -> None:
        self._loop.watch(self._socket.fileno(), READ, self._on_waiting)

    def _on_waiting(self) -> None:
        self._loop.unwatch(self._socket.fileno())
        self._stream.try_send(b"{}", frames.NOTE)

    def accept(self) -> socket.socket | None:
        self._watch()
        try:
            fd = self._socket._accept()[0]  # type: ignore[attr-defined]
        except OSError:
            return None
        return socket.socket(self._socket.family, socket.SOCK_STREAM, 0, fd)

    def _on_change(self) -> None:
        if self._stream.closed:
            self._stream.on_change = None
            self._loop.unwatch(self._socket.fileno())
            self._socket.close()
            self._on_end()
            # A later listener may have taken the path over.
            if self._path and _owners.get(self._path) is self:
                del _owners[self._path]
                _remove_socket(self._path)


def _remove_socket(path: str) -> None:
    try:
        if stat.S_ISSOCK(os.lstat(path).st_mode):
            os.unlink(path)
    except OSError:
        pass
