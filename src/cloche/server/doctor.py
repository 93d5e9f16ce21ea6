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
from cloche.engines import requirements
from cloche.engines.gvisor.engine import runsc_version
from cloche.engines.microvm import jail
from cloche.engines.microvm.accelerator import why_no_nesting
from cloche.engines.microvm.engine import qemu_version
from cloche.engines.microvm.probation import Probation
from cloche.environment import emulation_is_allowed
from cloche.errors import ClocheError
from cloche.home import Home
from cloche.images import engine_builds
from cloche.images.assets import Assets
from cloche.images.recipes import DEFAULT, RECIPES
from cloche.network.commons import operators_rules
from cloche.network.dialer import Uplink
from cloche.server.delegation import delegated_controllers
from cloche.system.cgroups import CONTROLLERS, usable_cgroup

Level = Literal["ok", "warning", "error"]
_SETUP_DISK_GIB = 3
_WITHOUT = {
    "cpu": "sandboxes are pinned to their CPUs instead",
    "memory": "memory is checked four times a second instead",
    "pids": "root in a sandbox can lift its limit on processes",
}


@dataclass(frozen=True)
class Finding:
    subject: str
    level: Level
    detail: str
    remedy: str = ""


def examine(home: Home) -> list[Finding]:
    try:
        config = load_config(home.config)
        operators_rules(config.network), Uplink(config.network)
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
        _disk(home, set_up=assets.built(DEFAULT) is not None),
        _setup(assets),
        _choice(home),
        *_emulation(home, config),
        *asyncio.run(_gvisor(assets, config)),
        *asyncio.run(_qemu(assets, config)),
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
    if assets.built(DEFAULT):
        built = {name: assets.built(recipe) for name, recipe in RECIPES.items()}
        return Finding("image", "ok", "; ".join(f"{k}, {v[:12]}" for k, v in built.items() if v))
    if missing := [name for name in ("apt-get", "dpkg-deb") if not shutil.which(name)]:
        remedy = "Set-up needs a Debian or Ubuntu host. docs/install.md covers other systems."
        return Finding("image", "error", f"{' and '.join(missing)} not found", remedy)
    return Finding(
        "image", "warning", "not built yet", "The first sandbox builds it: `cloche run -- true`."
    )


def _choice(home: Home) -> Finding:
    kvm = Probation(home.kvm_verdict)
    if problem := kvm.problem():
        again = f"To try again, remove {kvm.path} and run `cloche server stop`."
        remedy = again if kvm.was_tried() else "docs/engines.md says what microvm needs."
        level: Level = "warning" if kvm.was_tried() else "ok"
        return Finding("engine", level, f"gvisor is the default, because {problem}", remedy)
    state = "KVM works" if kvm.was_tried() else "KVM looks usable. The first sandbox will try it"
    nesting = f"nested=True is refused: {why}" if (why := why_no_nesting()) else "nested=True works"
    return Finding("engine", "ok", f"microvm is the default, because {state}; {nesting}")


def _emulation(home: Home, config: Config) -> list[Finding]:
    allowed = config.microvm.allow_emulation or emulation_is_allowed()
    if not (allowed and Probation(home.kvm_verdict).problem()):
        return []
    detail = "emulation is allowed, so a sandbox that asks for microvm gets no security boundary"
    return [Finding("engine", "warning", detail, "Run only code that you trust in those.")]


async def _qemu(assets: Assets, config: Config) -> list[Finding]:
    if config.microvm.qemu:
        argv = engine_builds.command_for(config.microvm.qemu)
    elif fetched := assets.fetched("microvm"):
        argv = jail.bundled(assets.builds["microvm"] / fetched / "qemu", "qemu-system")
    else:
        return []
    try:
        version = await qemu_version(argv)
    except ClocheError as error:
        return [Finding("microvm", "error", error.message, "Check microvm.qemu in config.toml.")]
    # Each year has one major version, and three releases, in April, August and December.
    major, minor = map(int, [*re.findall(r"\d+", version), "0", "0"][:2])
    if _is_old(f"{2015 + major}{min(4 + 4 * minor, 12):02}28"):
        remedy = "For hostile code, name a current build in config.toml: [microvm] qemu = ..."
        detail = f"QEMU {version} is from a release that is over a year old"
        return [Finding("microvm", "warning", detail, remedy)]
    return [Finding("microvm", "ok", f"QEMU {version}")]


def _is_old(date: str) -> bool:
    return date < (datetime.date.today() - datetime.timedelta(days=365)).strftime("%Y%m%d")


async def _gvisor(assets: Assets, config: Config) -> list[Finding]:
    build = assets.fetched("gvisor")
    fetched = assets.builds["gvisor"] / build / "runsc" if build else None
    if not (program := config.gvisor.runsc or fetched):
        return []
    try:
        version = await runsc_version(program)
    except ClocheError as error:
        return [Finding("gvisor", "error", error.message, "Check gvisor.runsc in config.toml.")]
    dated = re.search(r"20\d{6}", version)
    if dated and _is_old(dated[0]):
        remedy = "For hostile code, name a current build in config.toml: [gvisor] runsc = ..."
        return [Finding("gvisor", "warning", f"runsc {version} is over a year old", remedy)]
    return [Finding("gvisor", "ok", f"runsc {version}")]
