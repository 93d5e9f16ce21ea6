"""Moves the calling thread to another process's network namespace. Uses ctypes."""

from __future__ import annotations

import ctypes
import os

_CLONE_NEWNET = 0x40000000


def enter_network_of(pid: int) -> None:
    """Sockets that the thread then makes stay there, whichever thread uses them."""
    with open(f"/proc/{pid}/ns/net") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
            raise OSError(number := ctypes.get_errno(), os.strerror(number))
