"""What tells a clone from its source: its host name, machine id and boot id."""

from __future__ import annotations

import _socket
import os

from cloche.guest.linux_unsafe import MS_BIND, mount
from cloche.guest.small_files import read, write

_BOOT_ID = "/.cloche/agent/boot_id"
_OWN_LINE = "127.0.1.1\t"
_taken = ""


def cover_boot_id() -> None:
    """The kernel's own would be the same in every clone."""
    write(_BOOT_ID, "")
    mount(_BOOT_ID, "/proc/sys/kernel/random/boot_id", flags=MS_BIND)


def take(hostname: str) -> None:
    """A sandbox that wakes is the same machine, and one that was stopped has only rebooted.

    Lines that the user added to /etc/hosts stay.
    """
    global _taken
    if _taken == (_taken := hostname):
        return
    _socket.sethostname(hostname)
    token = os.urandom(16).hex()
    parts = (token[:8], token[8:12], token[12:16], token[16:20], token[20:])
    try:
        write(_BOOT_ID, "-".join(parts) + "\n")
        if read("/etc/hostname").strip() == hostname.encode():
            return
        write("/etc/machine-id", os.urandom(16).hex() + "\n")
        write("/etc/hostname", hostname + "\n")
        hosts = os.fsdecode(read("/etc/hosts")).splitlines()
        lines = [line for line in hosts if not line.startswith(_OWN_LINE)]
        write("/etc/hosts", "\n".join([*lines, f"{_OWN_LINE}{hostname}\n"]))
    except OSError:
        # A full disk, or a user who removed these files, must not make a sandbox unforkable.
        pass
