"""Python: the image's ipykernel, by Jupyter's messaging protocol on Unix sockets."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Callable

from cloche.guest.loop import READ, Loop
from cloche.guest.services.code import zmtp
from cloche.guest.services.code.kernel import SCRIPTS, Changes, Kernel
from cloche.guest.services.lines import MAX_LINE, Message, parsed

_PORTS = {"shell": 1, "iopub": 2, "stdin": 3, "control": 4, "hb": 5}
_DELIMITER, _RETRY = b"<IDS|MSG>", 0.02
_RESULTS = ("execute_result", "display_data", "update_display_data")
_CHANGE_ENV = """
(lambda env: [env.pop(k, 0) if v is None else env.update({k: v}) for k, v in %a.items()])(
    __import__("os").environ
)"""


class Socket:
    """It connects once the kernel listens."""

    def __init__(
        self, loop: Loop, path: str, kind: bytes, on_message: Callable[[list[bytes]], None]
    ) -> None:
        self._loop, self._path, self._kind, self._on_message = loop, path, kind, on_message
        self._socket, self._reader = socket.socket(socket.AF_UNIX), zmtp.Reader(MAX_LINE)
        self.is_open = False
        self._connect()

    def _connect(self) -> None:
        if self._socket.connect_ex(self._path):
            self._loop.after(_RETRY, self._connect)
        else:
            self._socket.sendall(zmtp.GREETING + zmtp.ready(self._kind))
            self._loop.watch(self._socket.fileno(), READ, self._read)

    def _read(self) -> None:
        try:
            data = self._socket.recv(1 << 18, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._loop.unwatch(self._socket.fileno())
        for parts in self._reader.feed(data):
            if _DELIMITER in parts:
                self._on_message(parts[parts.index(_DELIMITER) + 2 :])
            elif not self.is_open:
                self.is_open = True
                if self._kind == b"SUB":
                    self.send([b"\x01"])

    def send(self, parts: list[bytes]) -> None:
        self._socket.sendall(zmtp.message(parts))


class Jupyter(Kernel):
    """Messages are not signed: only the kernel's own user can reach its sockets."""

    def start(self) -> None:
        stem, file = f"{self.folder}/socket", f"{self.folder}/connection.json"
        ports = {f"{name}_port": number for name, number in _PORTS.items()}
        with open(file, "w") as connection:
            json.dump({"transport": "ipc", "ip": stem, "key": "", **ports}, connection)
        env = os.environ | {
            "JPY_PARENT_PID": str(os.getpid()),
            "PYDEVD_DISABLE_FILE_VALIDATION": "1",
        }
        self.child.start(["python3", "-u", f"{SCRIPTS}/python.py", file], {}, env)
        self._shell = Socket(self.loop, f"{stem}-{_PORTS['shell']}", b"DEALER", lambda parts: None)
        Socket(self.loop, f"{stem}-{_PORTS['iopub']}", b"SUB", self._on_news)
        self._is_ready, self._greetings = False, 0
        self._greet()

    def _greet(self) -> None:
        """Until an answer comes, since what is published before a subscription is lost."""
        if self._shell.is_open:
            self._greetings += 1
            self._ask("greeting", "kernel_info_request", {})
        self.loop.after(_RETRY * 4 ** min(self._greetings * 2, 3), self._greet)

    def _ask(self, key: str, kind: str, content: Message) -> None:
        header = {"msg_id": key, "msg_type": kind, "session": "", "username": "", "version": "5.3"}
        parts = (json.dumps(each).encode() for each in (header, {}, {}, content))
        self._shell.send([_DELIMITER, b"", *parts])

    def execute(self, code: str, changes: Changes) -> None:
        how = {"allow_stdin": False, "stop_on_error": False}
        if changes:
            self._ask("env", "execute_request", {"code": _CHANGE_ENV % changes, "silent": True})
        key = self.run.id if self.run else ""
        self._ask(key, "execute_request", {"code": code, "silent": False, **how})

    def _on_news(self, parts: list[bytes]) -> None:
        header, parent, _, content = map(parsed, parts[:4])
        kind, is_idle = header.get("msg_type"), content.get("execution_state") == "idle"
        if is_idle and not self._is_ready and parent.get("msg_id") == "greeting":
            self._is_ready = True
            self.loop.cancel(self._greet)
            self.on_ready()
        if not (run := self.run) or parent.get("msg_id") != run.id:
            return
        if is_idle:
            self.on_done(None)
        elif kind in _RESULTS:
            self.child.drain()
            run.result(content.get("data"), kind == "execute_result")
        elif kind == "error":
            lines = "\n".join(map(str, content.get("traceback") or ()))
            run.fail(content.get("ename", "Error"), content.get("evalue", ""), lines)
