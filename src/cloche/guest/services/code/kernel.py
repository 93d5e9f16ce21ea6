"""What a context needs of an interpreter."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable

from cloche.guest.loop import Loop
from cloche.guest.services.child import Child
from cloche.guest.services.code.run import Run

SCRIPTS = f"{os.path.dirname(__file__)}/scripts"
Changes = dict[str, str | None]
"""To the environment. None takes a variable away."""


class Kernel:
    """`folder` is its own. What it writes while no code runs is dropped."""

    on_ready: Callable[[], None]
    on_done: Callable[[int | None], None]
    on_death: Callable[[int], None]

    def __init__(self, loop: Loop, folder: str) -> None:
        self.loop, self.folder = loop, folder
        self.child = Child(loop, self.heard, self.exited)
        self.run: Run | None = None

    def start(self) -> None:
        raise NotImplementedError

    def execute(self, code: str, changes: Changes) -> None:
        """Precondition: `run` is set."""
        raise NotImplementedError

    def interrupt(self, attempt: int, spared: set[int]) -> None:
        self.child.signal(signal.SIGINT, spared)

    def heard(self, stream: str, data: bytes) -> None:
        if self.run:
            self.run.output(stream, data)

    def exited(self, code: int) -> None:
        self.on_death(code)
