"""Debian's programs run from a folder, through their own loader: the agent's Python for one."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from cloche.images.debian import extract, package_name
from cloche.system.architectures import Architecture, native
from cloche.system.programs import run_program

PYTHON = "python3.13"
IN_GUEST = Path("/.cloche/runtime")
_PARTS = {f"{PYTHON}-minimal", f"lib{PYTHON}-minimal", f"lib{PYTHON}-stdlib"}
_PARTS |= {"libc6", "libgcc-s1", "libexpat1", "libffi8", "zlib1g"}
# Not named python, so that `pkill python` in a sandbox spares the agent.
_INTERPRETER = "usr/bin/cloche-agent"


def command(root: Path, program: str, architecture: Architecture | None = None) -> list[str]:
    architecture = architecture or native()
    libraries = root / architecture.libraries
    loader = libraries / architecture.loader
    return [str(loader), "--library-path", str(libraries), str(root / program)]


def python(root: Path = IN_GUEST, architecture: Architecture | None = None) -> list[str]:
    return [*command(root, _INTERPRETER, architecture), "-I", "-S", "-B", "-X", "utf8"]


async def assemble(packages: Sequence[Path], root: Path, compiler: Path | None = None) -> None:
    """A runtime for another architecture needs a native one as its `compiler`."""
    await extract([file for file in packages if package_name(file) in _PARTS], root)
    (root / "usr/bin" / PYTHON).rename(root / _INTERPRETER)
    for unused in (root / "usr/share", *root.glob("usr/lib/*/gconv")):
        shutil.rmtree(unused)
    compile_all = ["-m", "compileall", "-qq", "--invalidation-mode=unchecked-hash"]
    library = root / "usr/lib" / PYTHON
    (library / "sitecustomize.py").unlink(missing_ok=True)
    argv = [*python(compiler or root), *compile_all, str(library)]
    await run_program(argv, deadline=600, dies_with_us=True)
