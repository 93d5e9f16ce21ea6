"""What the parts of one SSH connection share, once it is known whose it is."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any

from cloche.api.ssh.transport import PipeTransport
from cloche.control.access import Caller
from cloche.control.plane import ControlPlane
from cloche.system.tasks import Tasks

DEFAULT_USER = "default"
"""Stands for the image's own user, since SSH must be given some name."""


@dataclass(frozen=True)
class Login:
    plane: ControlPlane
    transport: PipeTransport
    tasks: Tasks
    caller: Caller
    sandbox_id: str
    user: str | None
    key_id: str | None = None

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """It ends with the connection, and a channel that breaks is no news."""

        async def quietly() -> None:
            with contextlib.suppress(OSError):
                await work

        task = self.tasks.spawn(quietly())
        task.add_done_callback(lambda _: work.close())
        return task
