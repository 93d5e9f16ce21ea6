"""Lays the writable disk over the image, and makes that the root."""

from __future__ import annotations

import _socket
import os

from cloche.guest.linux_unsafe import MS_BIND, MS_REC, enter_root, mount

CGROUPS = "/.cloche/cgroup"
SHADOW = "/.cloche/agent/shadow"
_BOOT_ID = "/.cloche/agent/boot_id"
_OWN_LINE = "127.0.1.1\t"


def assemble() -> int:
    """Returns a descriptor of the folder that collects every change to the image."""
    os.mkdir("/disk/upper", 0o755)
    os.mkdir("/disk/work")
    layers = f"lowerdir={SHADOW}:/image,upperdir=/disk/upper,workdir=/disk/work"
    mount("overlay", "/merged", "overlay", 0, layers)
    mount("cgroup", CGROUPS, "cgroup", 0, "pids")
    for shared in ("/proc", "/dev", "/sys", "/.cloche"):
        mount(shared, "/merged" + shared, flags=MS_BIND | MS_REC)
    changes = os.open("/disk/upper", os.O_RDONLY | os.O_DIRECTORY)
    enter_root("/merged")
    # gVisor's own boot id would be the same in every clone.
    _write(_BOOT_ID, "")
    mount(_BOOT_ID, "/proc/sys/kernel/random/boot_id", flags=MS_BIND)
    return changes


def take_identity(hostname: str) -> None:
    """Make a clone differ from its source. Lines that the user added to /etc/hosts stay."""
    _socket.sethostname(hostname)
    token = os.urandom(16).hex()
    parts = (token[:8], token[8:12], token[12:16], token[16:20], token[20:])
    try:
        _write(_BOOT_ID, "-".join(parts) + "\n")
        _write("/etc/machine-id", os.urandom(16).hex() + "\n")
        _write("/etc/hostname", hostname + "\n")
        with open("/etc/hosts", errors="surrogateescape") as file:
            lines = [line for line in file.read().splitlines() if not line.startswith(_OWN_LINE)]
        _write("/etc/hosts", "\n".join([*lines, f"{_OWN_LINE}{hostname}\n"]))
    except OSError:
        # A full disk, or a user who removed these files, must not make a sandbox unforkable.
        pass


def _write(path: str, text: str) -> None:
    # Writing over the old bytes needs no free space.
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o644)
    try:
        os.ftruncate(fd, os.write(fd, os.fsencode(text)))
    finally:
        os.close(fd)
