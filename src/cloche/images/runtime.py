"""Debian's programs run from a folder, through their own loader: the agent's Python for one."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from cloche.images.debian import extract, package_name
from cloche.system.programs import run_program

PYTHON = "python3.13"
IN_GUEST = Path("/.cloche/runtime")
_PARTS = {f"{PYTHON}-minimal", f"lib{PYTHON}-minimal", f"lib{PYTHON}-stdlib"}
_PARTS |= {"libc6", "libgcc-s1", "libexpat1", "libffi8", "zlib1g"}
# Not named python, so that `pkill python` in a sandbox spares the agent.
_INTERPRETER = "usr/bin/cloche-agent"


def command(root: Path, program: str) -> list[str]:
    machine = os.uname().machine
    libraries = root / f"usr/lib/{machine}-linux-gnu"
    loader = {"x86_64": "ld-linux-x86-64.so.2", "aarch64": "ld-linux-aarch64.so.1"}[machine]
    return [str(libraries / loader), "--library-path", str(libraries), str(root / program)]


def python(root: Path = IN_GUEST) -> list[str]:
    return [*command(root, _INTERPRETER), "-I", "-S", "-B", "-X", "utf8"]


async def assemble(packages: Sequence[Path], root: Path) -> None:
    await extract([file for file in packages if package_name(file) in _PARTS], root)
    (root / "usr/bin" / PYTHON).rename(root / _INTERPRETER)
    for unused in (root / "usr/share", *root.glob("usr/lib/*/gconv")):
        shutil.rmtree(unused)
    compile_all = ["-m", "compileall", "-qq", "--invalidation-mode=unchecked-hash"]
    library = root / "usr/lib" / PYTHON
    (library / "sitecustomize.py").unlink(missing_ok=True)
    await run_program([*python(root), *compile_all, library], deadline=600, dies_with_us=True)
