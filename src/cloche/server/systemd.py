"""The server as a service: its unit, and telling a restart from the host's shutdown."""

from __future__ import annotations

import re
import subprocess

from cloche.home import Home
from cloche.launching import own_command
from cloche.system.cgroups import SERVER_LEAF
from cloche.system.programs import ProgramError, run_program

# Before this version systemd can't start a service beside the cgroups that its last run left.
_WITH_SUBGROUPS = 254


async def host_is_stopping() -> bool:
    said: list[str] = []
    try:
        await run_program(["systemctl", "is-system-running"], deadline=5, on_line=said.append)
    except ProgramError:
        # Any state but "running" comes with a status other than 0.
        return "stopping" in said
    return False


def _version() -> int:
    try:
        said = subprocess.run(["systemctl", "--version"], capture_output=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0
    return int(found[1]) if (found := re.match(rb"systemd (\d+)", said)) else 0


def _quoted(text: object) -> str:
    plain = str(text).replace("%", "%%")
    return '"' + re.sub(r'[\\"\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02x}", plain) + '"'


def unit(home: Home, flags: list[str], *, of_a_user: bool) -> str:
    """For the systemd of this machine. `flags` are those of `cloche serve`."""

    def command(*words: str) -> str:
        program, *arguments = own_command(*words)
        # The colon keeps systemd from reading a $ as a variable.
        return " ".join(map(_quoted, [f":{program}", *arguments]))

    if _version() >= _WITH_SUBGROUPS:
        stopping = [f"DelegateSubgroup={SERVER_LEAF}", "KillMode=process"]
    else:
        stopping = [f"ExecStop={command('server', 'stop', '--pause')}", "KillMode=mixed"]
    lines = [
        "[Unit]",
        "Description=Cloche sandboxes",
        "After=network.target",
        "",
        "[Service]",
        "Type=exec",
        f"Environment={_quoted(f'CLOCHE_HOME={home.root}')}",
        f"ExecStart={command('serve', *flags)}",
        "Restart=on-failure",
        "Delegate=yes",
        *stopping,
        "OOMPolicy=continue",
        "TasksMax=infinity",
        "TimeoutStopSec=30min",
        "",
        "[Install]",
        f"WantedBy={'default' if of_a_user else 'multi-user'}.target",
    ]
    return "\n".join(lines)
