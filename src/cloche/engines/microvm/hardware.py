"""The virtual machine, as QEMU's arguments.

A checkpoint restores only into the same devices. To change them, raise LAYOUT and keep this one.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from cloche.engines.interface import MachineSpec
from cloche.engines.microvm import jail
from cloche.engines.microvm.accelerator import KVM_DEVICE, Accelerator
from cloche.engines.microvm.descriptors import Descriptors
from cloche.system.architectures import X86_64, Architecture

LAYOUT = 1
RAM, DISK, BALLOON, PORT = "ram", "disk", "balloon", "agent"
TO_AGENT, FROM_AGENT, CONSOLE = "to-agent", "from-agent", "console"

_SECCOMP = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"
_KERNEL_ARGUMENTS = (
    *("loglevel=3", "pci=off", "panic=-1", "oops=panic", "cryptomgr.notests", "no_timer_check"),
    # A guest that waits for a busy host is not stuck.
    *("nowatchdog", "rcupdate.rcu_cpu_stall_suppress=1"),
    # Either would touch pages that the guest has no use for, and so take them from the host.
    # Huge pages would also have the kernel hold back a tenth of a small guest's memory.
    *("init_on_alloc=0", "transparent_hugepage=never"),
    # No device needs the 64 MiB of bounce buffers that a guest of over 3 GiB would set aside.
    "swiotlb=noforce",
    *("systemd.getty_auto=no", "systemd.show_status=no"),
)


def ram_bytes(memory_mib: int) -> int:
    """More than enough for the kernel's own needs on top. The balloon takes what is left over."""
    return -(-(memory_mib + memory_mib // 48 + 64) // 2) * 2 << 20


@dataclass(frozen=True)
class Hardware:
    spec: MachineSpec
    build: Path
    guest: Architecture
    accelerator: Accelerator

    def arguments(self, name: str, folder: Path, files: Descriptors) -> list[str]:
        """All but the writable disk, the monitor, and what cold() or restoring() gives."""
        kvm = (
            files.give_file(KVM_DEVICE, os.O_RDWR) if self.accelerator.isolation == "kvm" else None
        )
        argv = ["-nodefaults", "-no-user-config", "-display", "none", "-sandbox", _SECCOMP]
        argv += ["-name", name, "-name", "process=qemu-system", "-no-reboot"]
        argv += ["-accel", self.accelerator.accel(kvm), "-smp", str(self.spec.size.cpus)]
        argv += ["-cpu", self.accelerator.cpu(self.guest, self.spec.nested)]
        # So that KVM's log of changed pages is cleared before any hint, and not by a late one.
        argv += ["-global", "migration.x-clear-bitmap-shift=31"]
        argv += ["-global", "virtio-mmio.force-legacy=false"]
        board = "virt,gic-version=max,its=off,acpi=off"
        if self.guest == X86_64:
            board = "microvm,acpi=on,usb=off,pcie=off,rtc=on"
        argv += ["-machine", f"{board},memory-backend={RAM},suppress-vmdesc=on,mem-merge=off"]
        return [*argv, "-L", str(jail.BUILD / "firmware"), *self._devices(folder, files)]

    def _devices(self, folder: Path, files: Descriptors) -> list[str]:
        argv = []
        for serial, path in (
            ("image", files.give_file(self.spec.image, os.O_RDONLY)),
            ("modules", str(jail.BUILD / "kernel/modules.erofs")),
        ):
            node = f"driver=file,filename={path},read-only=on,locking=off,node-name={serial}"
            argv += [
                "-blockdev",
                node,
                "-device",
                f"virtio-blk-device,drive={serial},serial={serial}",
            ]
        console = files.give_file(folder / CONSOLE, os.O_WRONLY | os.O_NONBLOCK)
        argv += [
            "-chardev",
            f"file,id=console,append=on,path={console}",
            "-serial",
            "chardev:console",
        ]
        ends = f"path={files.give_file(folder / FROM_AGENT, os.O_WRONLY | os.O_NONBLOCK)}"
        ends += f",input-path={files.give_file(folder / TO_AGENT, os.O_RDONLY | os.O_NONBLOCK)}"
        argv += ["-chardev", f"file,id=channel,append=on,{ends}"]
        argv += ["-device", "virtio-serial-device,max_ports=2"]
        argv += ["-device", f"virtserialport,id={PORT},nr=1,chardev=channel,name={PORT}"]
        # With event_idx, the thread for hints would raise an interrupt without QEMU's big lock.
        balloon = "free-page-reporting=on,free-page-hint=on,iothread=hints,event_idx=off"
        argv += ["-object", "iothread,id=hints,poll-max-ns=0"]
        return [*argv, "-device", f"virtio-balloon-device,id={BALLOON},{balloon}"]

    def cold(self) -> list[str]:
        """Fresh memory, and a kernel to boot."""
        words = [f"console={'ttyS0' if self.guest == X86_64 else 'ttyAMA0'}", *_KERNEL_ARGUMENTS]
        words += self.accelerator.kernel_arguments(self.guest)
        argv = ["-object", f"memory-backend-ram,{self._memory()}", "-append", " ".join(words)]
        kernel = jail.BUILD / "kernel"
        return [*argv, "-kernel", str(kernel / "vmlinuz"), "-initrd", str(kernel / "initrd")]

    def restoring(self, offset: int) -> list[str]:
        """Memory that is mapped privately from the file that is QEMU's standard input."""
        source = f"mem-path={jail.MEMORY_FILE},offset={offset}"
        return ["-object", f"memory-backend-file,{self._memory()},{source}", "-incoming", "defer"]

    def _memory(self) -> str:
        return f"id={RAM},size={ram_bytes(self.spec.size.memory_mib)},share=off"
