"""A command that lives as long as its caller listens. Nothing that crosses is kept on the host."""

from __future__ import annotations

import secrets

from cloche.host.replies import Exit, checked
from cloche.host.sandbox import Sandbox
from cloche.wire import frames

STDERR = 2


class Conversation:
    """Give `cmd`, or the `module` of the agent's that is to run."""

    def __init__(
        self, sandbox: Sandbox, user: str | None, env: dict[str, str], **program: str
    ) -> None:
        self._meter = sandbox.gateway.scope.meter
        self._channel, self._id = sandbox.guest.channel, f"own-{secrets.token_hex(8)}"
        request = {"id": self._id, "user": user, "env": sandbox.env() | env}
        self._stream = self._channel.open("converse", **request, **program)

    async def read(self) -> tuple[int, bytes] | None:
        """Which of its outputs, and the data. None once it has ended."""
        while frame := await self._stream.receive():
            await self._meter.turn()
            if frame[0] == frames.DATA and frame[1]:
                return frame[1][0], frame[1][1:]
        return None

    async def write(self, data: bytes) -> None:
        await self._stream.send(data, whole=False)

    async def signal(self, number: int) -> None:
        await self._channel.call("signal", id=self._id, number=number)

    def end_input(self) -> None:
        self._stream.end()

    def exit_code(self) -> int:
        """Raises why it could not start. Precondition: read() has returned None."""
        return checked(Exit, self._stream.outcome()).exit_code

    def close(self) -> None:
        self._stream.close()
