"""Looks at this machine, and says what is missing and how to mend it. It changes nothing."""

from __future__ import annotations

import asyncio
import datetime
import os
import re
import shutil
from dataclasses import dataclass
from typing import Literal

from cloche.config import Config, load_config
from cloche.engines.gvisor import requirements
from cloche.engines.gvisor.engine import runsc_version
from cloche.errors import ClocheError
from cloche.home import Home
from cloche.images.assets import Assets
from cloche.server.delegation import delegated_controllers
from cloche.system.cgroups import CONTROLLERS, usable_cgroup

_SETUP_DISK_GIB = 3
_WITHOUT = {
    "cpu": "sandboxes are pinned to their CPUs instead",
    "memory": "memory is checked four times a second instead",
    "pids": "root in a sandbox can lift its limit on processes",
}


@dataclass(frozen=True)
class Finding:
    subject: str
    level: Literal["ok", "warning", "error"]
    detail: str
    remedy: str = ""


def examine(home: Home) -> list[Finding]:
    try:
        config = load_config(home.config)
        findings = [
            Finding("config", "ok", str(home.config) if home.config.exists() else "defaults")
        ]
    except ClocheError as error:
        config, findings = Config(), [Finding("config", "error", error.message, error.hint)]
    assets = Assets(home.assets)
    return [
        *findings,
        asyncio.run(_host()),
        _cgroups(),
        _disk(home, set_up=assets.installed() is not None),
        _setup(assets),
        *asyncio.run(_engine(assets, config)),
    ]


async def _host() -> Finding:
    try:
        await requirements.check_host()
    except ClocheError as error:
        return Finding("host", "error", error.message, error.hint)
    return Finding("host", "ok", f"Linux {os.uname().release}; this user may make namespaces")


def _cgroups() -> Finding:
    cgroup = usable_cgroup()
    held = set(cgroup.folders) or delegated_controllers()
    if not (missing := [name for name in CONTROLLERS if name not in held]):
        return Finding("limits", "ok", f"cgroup v{cgroup.version} holds CPU, memory and processes")
    effects = "; ".join(f"no {name} cgroup, so {_WITHOUT[name]}" for name in missing)
    remedy = {
        1: "Run the server as root, or start it in cgroups that this user owns.",
        2: "Log in through systemd (or `loginctl enable-linger`), and delegate cpu, memory and "
        "pids to user@.service.",
    }[cgroup.version]
    return Finding("limits", "warning", effects, f"{remedy} See docs/install.md.")


def _disk(home: Home, *, set_up: bool) -> Finding:
    existing = next(path for path in (home.root, *home.root.parents) if path.exists())
    if not os.access(existing, os.W_OK):
        return Finding("disk", "error", f"{existing} is not writable", "Set CLOCHE_HOME elsewhere.")
    if os.statvfs(existing).f_flag & os.ST_NOEXEC:
        return Finding(
            "disk", "error", f"{existing} is mounted noexec", "Set CLOCHE_HOME elsewhere."
        )
    free = shutil.disk_usage(existing).free / 2**30
    detail = f"{free:.1f} GiB free for {home.root}"
    if free < (1 if set_up else _SETUP_DISK_GIB):
        remedy = f"Free some space, or set CLOCHE_HOME. Set-up needs {_SETUP_DISK_GIB} GiB."
        return Finding("disk", "warning" if set_up else "error", detail, remedy)
    return Finding("disk", "ok", detail)


def _setup(assets: Assets) -> Finding:
    if installed := assets.installed():
        return Finding("image", "ok", f"default, {installed.image[:12]}")
    if missing := [name for name in ("apt-get", "dpkg-deb") if not shutil.which(name)]:
        remedy = "Set-up needs a Debian or Ubuntu host. docs/install.md covers other systems."
        return Finding("image", "error", f"{' and '.join(missing)} not found", remedy)
    return Finding(
        "image", "warning", "not built yet", "The first sandbox builds it: `cloche run -- true`."
    )


async def _engine(assets: Assets, config: Config) -> list[Finding]:
    installed = assets.installed()
    fetched = assets.runsc_builds / installed.runsc / "runsc" if installed else None
    if not (program := config.gvisor.runsc or fetched):
        return []
    try:
        version = await runsc_version(program)
    except ClocheError as error:
        return [Finding("gvisor", "error", error.message, "Check gvisor.runsc in config.toml.")]
    dated = re.search(r"20\d{6}", version)
    a_year_ago = datetime.date.today() - datetime.timedelta(days=365)
    if dated and dated[0] < a_year_ago.strftime("%Y%m%d"):
        remedy = "For hostile code, name a current build in config.toml: [gvisor] runsc = ..."
        return [Finding("gvisor", "warning", f"runsc {version} is over a year old", remedy)]
    return [Finding("gvisor", "ok", f"runsc {version}")]
