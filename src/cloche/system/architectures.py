"""The processors that Cloche runs on, by the names that each of its parts knows them by."""

from __future__ import annotations

import os
from dataclasses import dataclass

from cloche.errors import EngineError


@dataclass(frozen=True)
class Architecture:
    """`name` is uname's and QEMU's. `loader` is the file name of the C library's."""

    name: str
    debian: str
    loader: str

    @property
    def libraries(self) -> str:
        return f"usr/lib/{self.name}-linux-gnu"


X86_64 = Architecture("x86_64", "amd64", "ld-linux-x86-64.so.2")
ARM64 = Architecture("aarch64", "arm64", "ld-linux-aarch64.so.1")


def native() -> Architecture:
    for each in (X86_64, ARM64):
        if each.name == os.uname().machine:
            return each
    raise EngineError(f"Cloche does not run on {os.uname().machine}", "Use x86-64 or arm64.")
