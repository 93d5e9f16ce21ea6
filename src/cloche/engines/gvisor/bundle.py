"""The folder that runsc is given: an OCI bundle, the channel's FIFOs and the disk's backing."""

from __future__ import annotations

import json
import os
from pathlib import Path

from cloche.engines.interface import MachineSpec
from cloche.wire.layers import MOUNTS

TO_AGENT, FROM_AGENT, COMPLAINTS = "to-agent", "from-agent", "complaints"

# These are rights over gVisor's kernel, not the host's. CAP_NET_ADMIN is left out because an
# interface that a user added would make checkpoints fail.
_CAPABILITIES = [
    f"CAP_{name}"
    for name in (
        *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID"),
        *("IPC_LOCK", "IPC_OWNER", "KILL", "MKNOD", "NET_BIND_SERVICE", "NET_RAW", "SETFCAP"),
        *("SETGID", "SETPCAP", "SETUID", "SYS_ADMIN", "SYS_CHROOT", "SYS_NICE", "SYS_PTRACE"),
        "SYS_RESOURCE",
    )
]


def lay_out(folder: Path, spec: MachineSpec) -> None:
    for name in ("root", "proc"):
        (folder / name).mkdir()
    for name in (TO_AGENT, FROM_AGENT, COMPLAINTS):
        os.mkfifo(folder / name, 0o600)
    (folder / "meminfo").write_text(f"MemTotal: {spec.size.memory_mib << 10} kB\n")
    # The kernel lets runsc mount a /proc of its own only where an uncovered one exists.
    (folder / "fstab").write_text("/proc ./proc none rbind\n./meminfo /proc/meminfo none bind\n")
    (folder / "config.json").write_text(json.dumps(_oci_spec(folder, spec)))


def _disk(folder: Path, place: str, size_mib: int, hints: dict[str, str]) -> dict[str, object]:
    """The hints turn a bind mount into a tmpfs of bounded size whose pages are in one host file.

    The guest never sees the host's folder.
    """
    folder.mkdir()
    size = f"size={size_mib}m"
    own = {"source": str(folder), "type": "tmpfs", "share": "container", "options": size}
    hints |= {f"dev.gvisor.spec.mount.{folder.name}.{key}": value for key, value in own.items()}
    return {"destination": place, "type": "bind", "source": str(folder), "options": [size]}


def _oci_spec(folder: Path, spec: MachineSpec) -> dict[str, object]:
    hints = {
        "dev.gvisor.spec.rootfs.type": "erofs",
        "dev.gvisor.spec.rootfs.source": str(spec.image),
    }
    disks = [_disk(folder / "disk", "/disk", spec.size.disk_mib, hints)]
    for number, each in enumerate(spec.mounts):
        place = f"{MOUNTS}/{number}"
        if isinstance(each, int):
            disks.append(_disk(folder / f"volume{number}", place, each, hints))
        else:
            options = ["bind", "nosuid", "nodev", "ro" if each.read_only else "rw"]
            source = {"type": "bind", "source": str(each.path), "options": options}
            disks.append({"destination": place, **source})
    shared_memory = ["mode=1777", f"size={spec.size.memory_mib // 2}m"]
    return {
        "ociVersion": "1.0.0",
        "hostname": "cloche",
        "root": {"path": "root", "readonly": True},
        "process": {
            "args": list(spec.agent_argv),
            "cwd": "/",
            "env": ["LC_ALL=C"],
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), _CAPABILITIES),
            "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 65536, "hard": 65536}],
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev/shm", "type": "tmpfs", "options": shared_memory},
            {"destination": "/.cloche/agent", "type": "tmpfs", "options": ["mode=755", "size=16m"]},
            *disks,
        ],
        "annotations": hints,
        "linux": {
            "namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]
        },
    }
