"""Runs commands for `sudo`, which can't raise its own privileges: gVisor has no setuid.

A caller sends one packet (a request and its three descriptors), then one byte for each signal to
pass on. It gets a packet back each time that the command stops, and a last one: the outcome.
"""

from __future__ import annotations

import _socket as socket  # Without the enums and selectors, which every restore would copy.
import os
import signal
import struct

from cloche.guest import accounts
from cloche.guest.children import UMASK, Children
from cloche.guest.loop import READ, Loop
from cloche.guest.refusal import Refusal, outcome_of
from cloche.wire import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message

ADDRESS = "/.cloche/agent/sudo.sock"
_MAX_REQUEST = 1 << 20


def listen(loop: Loop, children: Children) -> None:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
    listener.bind(ADDRESS)
    os.chmod(ADDRESS, 0o666)
    listener.listen(512)

    def accept() -> None:
        _Call(loop, children, socket.socket(fileno=listener._accept()[0]))  # type: ignore[attr-defined]

    loop.watch(listener.fileno(), READ, accept)


class _Call:
    def __init__(self, loop: Loop, children: Children, peer: socket.socket) -> None:
        self._loop, self._children, self._peer = loop, children, peer
        self._pid = 0
        peer.setblocking(False)
        # gVisor's SO_PEERCRED names whoever asks, so credentials must come with the packet.
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        loop.watch(peer.fileno(), READ, self._on_request)

    def _on_request(self) -> None:
        fds: list[int] = []
        try:
            data, extras, _, _ = self._peer.recvmsg(_MAX_REQUEST, 256, socket.MSG_CMSG_CLOEXEC)
            found = {kind: value for _, kind, value in extras}
            fds = list(memoryview(found.get(socket.SCM_RIGHTS, b"")).cast("i"))
            pid, uid, _ = struct.unpack("3i", found[socket.SCM_CREDENTIALS])
            self._start(frames.unpack(data), pid, uid, fds)
        except BlockingIOError:
            pass
        except Exception as error:
            self._finish(outcome_of(error))
        finally:
            for fd in fds:
                os.close(fd)

    def _start(self, request: Message, pid: int, uid: int, fds: list[int]) -> None:
        caller = accounts.find(str(uid))
        family = self._children.family_of(pid)
        if not family or (uid and "sudo" not in caller.groups().values()):
            raise Refusal("invalid_argument", f"{caller.name} is not in the group sudo")
        account = accounts.find(request["user"])
        env = request["inherited"] | account.environment() | {"PATH": accounts.SYSTEM_PATH}
        env |= {"SUDO_USER": caller.name, "SUDO_UID": str(uid), "SUDO_GID": str(caller.gid)}
        argv = request["argv"]
        if request["shell"]:
            argv = [account.shell, *argv]
        stdio: list[int | str] = [*fds]
        if request["terminal"]:
            os.fchown(fds[0], account.uid, account.gid)
            stdio[0] = os.ttyname(fds[0])
        self._pid = self._children.spawn(
            argv,
            account=account,
            cwd=request["cwd"] or account.home,
            env=env | request["env"],
            stdio=stdio,
            family=family,
            on_exit=lambda code: self._finish({"code": code}),
            on_stop=lambda: self._send({"stopped": True}),
            umask=request["umask"] & 0o777 | UMASK,
        )
        self._loop.watch(self._peer.fileno(), READ, self._on_signal)

    def _on_signal(self) -> None:
        try:
            number = self._peer.recv(1)
        except BlockingIOError:
            return
        except OSError:
            number = b""
        if not number:
            self._loop.unwatch(self._peer.fileno())
        try:
            os.killpg(self._pid, number[0] if number else signal.SIGHUP)
            if not number:
                os.killpg(self._pid, signal.SIGCONT)
        except OSError:
            pass

    def _finish(self, outcome: Message) -> None:
        self._loop.unwatch(self._peer.fileno())
        self._send(outcome)
        self._peer.close()

    def _send(self, message: Message) -> None:
        try:
            self._peer.send(frames.pack(message))
        except OSError:
            pass
