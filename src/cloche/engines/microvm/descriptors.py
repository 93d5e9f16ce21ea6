"""The open files that a new QEMU is given. It can open none of the host's by name."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


class Descriptors(contextlib.ExitStack):
    """This process's copies are closed at the end of the block."""

    def __init__(self) -> None:
        super().__init__()
        self.passed: list[int] = []
        self.arguments: list[str] = []
        self._last_set = 0

    def open(self, path: Path, flags: int) -> int:
        self.callback(os.close, fd := os.open(path, flags, 0o600))
        return fd

    def give(self, fd: int) -> int:
        self.passed.append(fd)
        return fd

    def give_file(self, path: Path, *modes: int, number: int | None = None) -> str:
        """Returns the name by which QEMU opens it, in any of these modes. Each is its label."""
        if number is None:
            number = self._last_set = self._last_set + 1
        for mode in modes:
            fd = self.give(self.open(path, mode))
            self.arguments += ["-add-fd", f"fd={fd},set={number},opaque={mode}"]
        return name_of_set(number)


# Sets below this are numbered as they come.
CHECKPOINT_SET, FIRST_DISK_SET = 50, 100


def name_of_set(number: int) -> str:
    return f"/dev/fdset/{number}"
