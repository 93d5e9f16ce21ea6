"""Files of a line or two, such as the kernel's own."""

from __future__ import annotations

import os


def read(path: str) -> bytes:
    """Nothing, if it can't be read."""
    try:
        with open(path, "rb", buffering=0, opener=_without_waiting) as file:
            return file.read() or b""
    except OSError:
        return b""


def _without_waiting(path: str, flags: int) -> int:
    """Root may have put a FIFO there."""
    return os.open(path, flags | os.O_NONBLOCK)


def tell(path: str, word: str) -> None:
    """To one of the kernel's."""
    fd = os.open(path, os.O_WRONLY)
    try:
        os.write(fd, word.encode())
    finally:
        os.close(fd)


def write(path: str, text: str) -> None:
    # Writing over the old bytes needs no free space.
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o644)
    try:
        os.ftruncate(fd, os.write(fd, os.fsencode(text)))
    finally:
        os.close(fd)
