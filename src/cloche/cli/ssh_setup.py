"""What OpenSSH needs in order to reach sandboxes through the API."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from cloche import ConfigError, FileError, SshKey
from cloche.client.endpoint import Endpoint
from cloche.client.local_files import write_whole
from cloche.home import Home
from cloche.launching import own_command

SUFFIX, _ENDPOINT = ".cloche", "endpoint.json"


def _folder() -> Path:
    (home := Home.from_environment()).create()
    home.ssh.mkdir(0o700, exist_ok=True)
    return home.ssh


def _write(path: Path, data: bytes) -> None:
    """Whole or not at all, through any symbolic link."""
    path = path.resolve()
    try:
        write_whole(path, data, path.stat().st_mode if path.exists() else 0o600)
    except OSError as error:
        hint = "`cloche ssh --config --print` prints what to put there."
        raise FileError(f"{path} can't be written: {error.strerror}", hint) from None


def _quoted(path: Path) -> str:
    return '"{}"'.format(path.as_posix().replace("\\", "\\\\").replace('"', '\\"'))


def settings(endpoint_file: Path | None) -> dict[str, str]:
    """Without the file, the proxy finds its server as any command does."""
    host_key = SshKey.server().host_key
    alias = f"cloche-{hashlib.sha256(host_key.encode()).hexdigest()[:12]}"
    _write(known_hosts := _folder() / f"{alias}.known_hosts", f"{alias} {host_key}\n".encode())
    argv = own_command("ssh", "--proxy")
    argv += ["--endpoint", str(endpoint_file)] if endpoint_file else []
    on_windows = sys.platform == "win32"
    command = subprocess.list2cmdline(argv) if on_windows else shlex.join(argv)
    return {
        "ProxyCommand": command.replace("%", "%%") + (' -- "%n"' if on_windows else " -- '%n'"),
        "User": "default",
        "HostKeyAlias": alias,
        "UserKnownHostsFile": _quoted(known_hosts).replace("%", "%%"),
        "StrictHostKeyChecking": "yes",
        "CheckHostIP": "no",
        # A setting meant for hosts of one's own must not hand a sandbox one's keys or screen.
        "ForwardAgent": "no",
        "ForwardX11": "no",
    }


def config_text() -> str:
    """An editor has none of the shell's variables, so the server to use is kept in a file."""
    endpoint, path = Endpoint.from_environment(), _folder() / _ENDPOINT
    lines = [f"    {name} {value}\n" for name, value in settings(path).items()]
    kept = {"format": 1, "url": endpoint.url, "api_key": endpoint.api_key, "home": endpoint.home}
    _write(path, json.dumps({**kept, "team": endpoint.team}, default=str).encode())
    # The name goes to a shell, and may be a stranger's, as in a git submodule's address.
    return f"""Host *{SUFFIX} "!*'*"\n""" + "".join(lines)


def read_endpoint(path: Path) -> Endpoint:
    try:
        kept = json.loads(path.read_bytes())
        if kept["format"] == 1:
            home = kept["home"] and Path(kept["home"])
            return Endpoint(kept["url"], kept["api_key"], home, team=kept.get("team"))
    except (OSError, ValueError, LookupError, TypeError):
        pass
    raise ConfigError(f"{path} is missing or damaged", "Run `cloche ssh --config` again.")


def forget_key(home: Home, api_key: str) -> None:
    with contextlib.suppress(ConfigError):
        if read_endpoint(path := home.ssh / _ENDPOINT).api_key == api_key:
            path.unlink()


def _places() -> tuple[Path, Path, bytes]:
    """Cloche's file, the user's, and the line of the user's that includes Cloche's."""
    ours = Path.home() / ".ssh" / "cloche.config"
    return ours, ours.with_name("config"), os.fsencode(f"Include {_quoted(ours)}")


def install(text: str) -> Path:
    """Returns the user's config. The line goes first, since ssh takes the first value it meets."""
    ours, config, line = _places()
    ours.parent.mkdir(0o700, exist_ok=True)
    _write(ours, text.encode())
    had = config.read_bytes() if config.exists() else b""
    if line not in map(bytes.strip, had.splitlines()):
        end = b"\r\n" if b"\r\n" in had else b"\n"
        _write(config, line + end * (1 + bool(had)) + had.removeprefix(b"\xef\xbb\xbf"))
    return config


def installed_for(home: Home) -> Path | None:
    """Cloche's file, unless it is another installation's."""
    ours, known_hosts = _places()[0], _quoted(home.ssh).replace("%", "%%")[:-1] + "/"
    return ours if ours.is_file() and known_hosts.encode() in ours.read_bytes() else None


def uninstall() -> None:
    ours, config, line = _places()
    lines = config.read_bytes().splitlines(keepends=True) if config.exists() else []
    if len(kept := [each for each in lines if each.strip() != line]) < len(lines):
        _write(config, b"".join(kept).lstrip(b"\r\n"))
    ours.unlink()
