"""Connections with what is inside a sandbox. Each counts among the sandbox's own."""

from __future__ import annotations

import asyncio
import contextlib
import secrets

from cloche.errors import LimitError, NotListeningError
from cloche.host.activity import Noticed
from cloche.host.channel import decoded
from cloche.host.replies import Listening, checked
from cloche.host.sandbox import Sandbox
from cloche.host.stream_pipe import StreamPipe
from cloche.network.pipes import Pipe
from cloche.network.policy.hosts import Target
from cloche.network.resolver import Unreachable

Place = int | str
"""A port on the guest's loopback, or the path of a Unix socket."""
_RETRY = 0.2


async def _open(sandbox: Sandbox, place: Place, op: str, **where: object) -> Pipe | None:
    with contextlib.ExitStack() as held:
        port = place if isinstance(place, int) else 0
        try:
            held.enter_context(sandbox.gateway.slot(Target("tcp", "localhost", port)))
        except Unreachable as error:
            raise LimitError(str(error)) from None
        if not (pipe := await StreamPipe.open(sandbox.guest.channel, op, **where)):
            return None
        pipe.on_close = held.pop_all().close
    return Noticed(pipe, sandbox.activity.touch)


def _described(place: Place) -> dict[str, object]:
    return {"port": place} if isinstance(place, int) else {"path": place}


async def dial(sandbox: Sandbox, place: Place) -> Pipe:
    op = "dial" if isinstance(place, int) else "dial_path"
    if pipe := await _open(sandbox, place, op, **_described(place)):
        return pipe
    where = f"on port {place}" if isinstance(place, int) else f"at {place!r}"
    raise NotListeningError(f"nothing listens {where} of the sandbox")


async def listens(sandbox: Sandbox, port: int) -> bool:
    with contextlib.suppress(NotListeningError):
        (await dial(sandbox, port)).close(in_order=True)
        return True
    return False


class Listener:
    """Inside the guest, until it is closed or the sandbox leaves its machine."""

    def __init__(self, sandbox: Sandbox, place: Place, user: str | None) -> None:
        self.guest, self.place = sandbox.guest, place
        self._sandbox, self._id = sandbox, secrets.token_hex(8)
        request = _described(place) | {"id": self._id, "user": user}
        self._stream = self.guest.channel.open("listen", **request)

    async def ready(self) -> None:
        """After this, `place` is no longer port 0."""
        note = await self.guest.channel.in_time(self._note())
        self.place = self.place or checked(Listening, decoded(note)).port

    async def _note(self) -> bytes:
        if not (frame := await self._stream.receive()):
            self._stream.outcome()
            raise NotListeningError("the sandbox has stopped listening")
        return frame[1]

    async def wait(self) -> None:
        """Until a connection waits. There is no more such news until accept() has been called."""
        await self._note()

    async def accept(self) -> Pipe | None:
        """It waits while the sandbox has its limit of connections."""
        while True:
            with contextlib.suppress(LimitError):
                return await _open(self._sandbox, self.place, "accept", id=self._id)
            await asyncio.sleep(_RETRY)

    def close(self) -> None:
        self._stream.close()
