"""What the engines need of a host, found by trying it."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path

from cloche.errors import EngineError
from cloche.system.architectures import native
from cloche.system.programs import ProgramError, run_program

_PROGRAMS = ("unshare", "mount", "setpriv", "taskset")
# Each setting, the value that forbids user namespaces, and one that allows them.
_SWITCHES = (
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "65536"),
)


async def check_host() -> None:
    native()
    if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
        raise EngineError(f"{', '.join(missing)} not found", "Install util-linux and mount.")
    namespaces = ["--map-root-user", "--mount", "--net", "--pid", "--fork", "--mount-proc"]
    try:
        await run_program(["unshare", *namespaces, "true"], deadline=30)
    except ProgramError as error:
        raise EngineError(f"this user may not make namespaces: {error}", _remedy()) from None


def _remedy() -> str:
    for name, forbids, allows in _SWITCHES:
        with contextlib.suppress(OSError):
            if Path("/proc/sys", name.replace(".", "/")).read_text().strip() == forbids:
                return f"Run `sudo sysctl {name}={allows}`, and keep it in /etc/sysctl.d."
    return "Run Cloche as root, and outside any container that is not --privileged."
