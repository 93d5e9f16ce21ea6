"""KVM or emulation: whether this host has KVM that works, and all that differs between the two."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from cloche.engines.interface import Isolation
from cloche.system.architectures import X86_64, Architecture, native
from cloche.system.cpu import all_cpu_features, cpu_fields

KVM_DEVICE = Path("/dev/kvm")


@dataclass(frozen=True)
class Accelerator:
    """`boot_deadline` is in seconds."""

    isolation: Isolation
    boot_deadline: float

    def accel(self, kvm_device: str | None) -> str:
        return f"kvm,device={kvm_device}" if kvm_device else "tcg,thread=multi,tb-size=128"

    def cpu(self, guest: Architecture, nested: bool) -> str:
        if self.isolation == "kvm":
            return "host,vmx=off,svm=off" if guest == X86_64 and not nested else "host"
        # These are slow to emulate, and guests use them if they are there.
        return "max,svm=off,la57=off,erms=off,fsrm=off" if guest == X86_64 else "cortex-a76"

    def kernel_arguments(self, guest: Architecture) -> list[str]:
        """Without kvmclock, Linux measures the TSC, which fails when the host is busy."""
        if self.isolation == "kvm" or guest != X86_64:
            return []
        # The emulated TSC is the host's, and the host's BogoMIPS are twice its MHz.
        mips = cpu_fields().get("bogomips")
        return [f"tsc_early_khz={float(mips) * 500:.0f}", "tsc=reliable"] if mips else []


KVM, EMULATION = Accelerator("kvm", 30), Accelerator("emulated", 300)


def why_no_kvm() -> str | None:
    """Found without opening the device. A trial boot has the last word."""
    if Path("/sys/module/kvm_pvm").exists():
        return "this host's KVM is PVM, on which stock kernels hang"
    if native() == X86_64 and not {"vmx", "svm"} & set(all_cpu_features()):
        return "this CPU offers neither vmx nor svm"
    if not KVM_DEVICE.exists():
        return f"there is no {KVM_DEVICE}"
    if not os.access(KVM_DEVICE, os.R_OK | os.W_OK):
        return f"this user may not open {KVM_DEVICE}, which usually takes the group kvm"
    return None


def why_no_nesting() -> str | None:
    """Precondition: KVM works."""
    if native() != X86_64:
        return "it is passed through on x86-64 only"
    switches = (_read(f"/sys/module/kvm_{maker}/parameters/nested") for maker in ("intel", "amd"))
    if not any(switch.strip() in ("1", "Y") for switch in switches):
        return "this host's KVM module was loaded without nested=1"
    return None


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
