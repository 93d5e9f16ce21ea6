"""What this host's processor is and can do, which decides whether saved memory may run on it."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

# The other flags describe the kernel and its mitigations, and change with its updates.
_X86_INSTRUCTIONS = (
    *("abm", "adx", "aes", "amx", "avx", "bmi", "cx16", "f16c", "fma", "fsgsbase", "gfni"),
    *("movbe", "movdir", "pclmul", "pni", "popcnt", "rdrand", "rdseed", "rdtscp", "sha"),
    *("sse", "ssse", "vaes", "vpclmul", "xsave"),
)


@cache
def cpu_fields() -> dict[str, str]:
    """The first core's."""
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    pairs = (line.partition(":") for line in first.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


@cache
def all_cpu_features() -> tuple[str, ...]:
    """With the CPU's maker among them."""
    fields = cpu_fields()
    maker = f"maker={fields.get('vendor_id') or fields.get('CPU implementer')}"
    return (*sorted((fields.get("flags") or fields.get("Features", "")).split()), maker)


def cpu_features() -> tuple[str, ...]:
    """The instruction-set extensions that a running program may have come to rely on."""
    *flags, _ = all_cpu_features()
    return tuple(
        f for f in flags if os.uname().machine != "x86_64" or f.startswith(_X86_INSTRUCTIONS)
    )
