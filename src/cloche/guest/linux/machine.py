"""Does for a bare kernel what an init would: file systems, devices, modules and loopback."""

from __future__ import annotations

import _socket
import fcntl
import os
import stat
import struct

from cloche.guest import root
from cloche.guest.linux.family import COMMANDS
from cloche.guest.linux_unsafe import limit_open_files, mount
from cloche.guest.small_files import read, tell, write
from cloche.wire.layers import MOUNTS

KERNEL = f"{root.AGENT}/kernel"
_NOSUID, _NODEV = 2, 4
_SIOCSIFFLAGS, _UP = 0x8914, 1
# Docker's and containerd's layers are overlays, and an overlay's upper layer can't lie in one.
_DIRECT = ("/var/lib/docker", "/var/lib/containerd")
# With any of these, the upper layer would be more than plain files that a snapshot can take.
_PLAIN_UPPER = ",redirect_dir=off,metacopy=off,index=off,xino=on"


def set_up() -> root.Changes:
    _mount_all()
    _make_devices()
    write(script := f"{root.AGENT}/modprobe", _modprobe())
    os.chmod(script, 0o755)
    tell("/proc/sys/kernel/modprobe", script)
    _mount_volumes()
    changes = root.assemble(f"{KERNEL}/layer", _PLAIN_UPPER, _DIRECT)
    # As under gVisor, a greedy command is killed when it uses memory, not refused when it asks.
    tell("/proc/sys/vm/overcommit_memory", "1")
    tell("/proc/sys/fs/inotify/max_user_instances", "4096")
    tell("/proc/sys/fs/inotify/max_user_watches", "524288")
    limit_open_files(65536)
    loopback = _socket.socket()
    fcntl.ioctl(loopback, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _UP))
    loopback.close()
    return changes


def _mount_all() -> None:
    for path, kind, options in (
        ("/dev/pts", "devpts", "gid=5,mode=620,ptmxmode=666"),
        ("/dev/shm", "tmpfs", "mode=1777"),
        ("/dev/mqueue", "mqueue", ""),
        # A user namespace may mount /proc only if there is one with nothing mounted over it.
        (f"{root.AGENT}/proc", "proc", ""),
        # Without favordynmods, each move between cgroups waits milliseconds for the kernel's RCU.
        ("/sys/fs/cgroup", "cgroup2", "nsdelegate,favordynmods"),
        (root.CGROUPS, "cgroup2", "nsdelegate,favordynmods"),
    ):
        os.makedirs(path, exist_ok=True)
        mount(kind, path, kind, _NOSUID | (0 if kind == "devpts" else _NODEV), options)
    os.mkdir(COMMANDS)
    for folder in (root.CGROUPS, COMMANDS):
        tell(f"{folder}/cgroup.subtree_control", "+memory +pids")


def _mount_volumes() -> None:
    """Their room is taken now, or a full root would make their writes fail unnoticed."""
    for name in os.listdir("/disk"):
        if name.startswith("volume."):
            fd = os.open(path := f"/disk/{name}", os.O_RDWR)
            os.posix_fallocate(fd, 0, os.fstat(fd).st_size)
            os.close(fd)
            os.makedirs(place := f"{MOUNTS}/{name.partition('.')[2]}")
            _busybox("chroot", KERNEL, "/busybox", "modprobe", "loop")
            _busybox("mount", "-t", "ext4", "-o", "loop,noinit_itable", path, place)


def _busybox(*words: str) -> None:
    quiet = [(os.POSIX_SPAWN_DUP2, 2, 1)]
    pid = os.posix_spawn(f"{KERNEL}/busybox", ["busybox", *words], {}, file_actions=quiet)
    if os.waitpid(pid, 0)[1]:
        raise OSError(f"{words} failed")


def _make_devices() -> None:
    os.symlink("/proc/self/fd", "/dev/fd")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.symlink(f"/proc/self/fd/{number}", f"/dev/{name}")
    # Opening one of these loads its module. Each line is like "tun net/tun c10:200".
    listing = read(f"{KERNEL}/lib/modules/{os.uname().release}/modules.devname").decode()
    for words in map(str.split, listing.splitlines()):
        if len(words) == 3 and words[2][0] == "c" and not os.path.exists(f"/dev/{words[1]}"):
            os.makedirs(os.path.dirname(path := f"/dev/{words[1]}"), exist_ok=True)
            os.mknod(path, stat.S_IFCHR | 0o600, os.makedev(*map(int, words[2][1:].split(":"))))
    for path in ("/dev/fuse", "/dev/net/tun"):
        if os.path.exists(path):
            os.chmod(path, 0o666)


def _modprobe() -> str:
    """For the kernel itself to call, whatever the image has."""
    return f'#!{KERNEL}/busybox sh\nexec {KERNEL}/busybox chroot {KERNEL} /busybox modprobe "$@"\n'


def offer_kvm() -> None:
    """If the CPU that the host shows can virtualise. Nothing else would load the module."""
    flags = read("/proc/cpuinfo").split()
    for flag, module in ((b"vmx", "kvm-intel"), (b"svm", "kvm-amd")):
        if flag in flags:
            script = f"{root.AGENT}/modprobe"
            os.waitpid(os.posix_spawn(script, [script, module], {}), 0)
            if os.path.exists("/dev/kvm"):
                os.chmod("/dev/kvm", 0o666)
