"""Where one installation keeps its things."""

from __future__ import annotations

import os
import re
from pathlib import Path

# SQLite's side files, the older log, a draft, and what a benchmark that was killed has left.
_KIN = re.compile(
    r"control\.db-(wal|shm|journal)|server\.log\.1|login\.new|\.cloche-\w{16}|bench-\w{8}"
)
_HAS_AN_ID = re.compile(r"(?=[a-z]*\d)[a-z\d]{16}")


class Home:
    """The folder that CLOCHE_HOME names. docs/architecture.md says what each part holds."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.config = root / "config.toml"
        self.node = root / "node.json"
        self.lease = root / "lease.1"
        self.database = root / "control.db"
        self.api_key = root / "api-key"
        self.socket = root / "server.sock"
        self.lock = root / "server.lock"
        self.log = root / "server.log"
        self.loopback_port = root / "loopback-port"
        self.kvm_verdict = root / "kvm.json"
        self.secrets_key = root / "secrets-key.json"
        self.gateway = root / "gateway"
        self.entrances = root / "entrances"
        self.spool = root / "spool"
        self.login = root / "login.json"
        self.assets = root / "assets"
        self.images = root / "images"
        self.build_cache = root / "build-cache"
        self.machines = root / "machines"
        self.sandboxes = root / "sandboxes"
        self.templates = root / "templates"
        self.snapshots = root / "snapshots"
        self.unpacked = root / "unpacked"
        self.volumes = root / "volumes"
        self.projects = root / "projects"
        self.scratch = root / "scratch"
        self.ssh = root / "ssh"
        self.clients = root / "clients"
        self.fenced = root / "fenced"
        self.warden_lock = root / "warden.lock"
        self.local_fleet = root / "fleet-dev"
        self.local_fleet_lock = root / "fleet-dev.lock"
        self._folder: int | None = None

    @classmethod
    def from_environment(cls) -> Home:
        if chosen := os.environ.get("CLOCHE_HOME"):
            return cls(Path(chosen).expanduser().absolute())
        data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
        return cls(Path(data, "cloche").absolute())

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def entries(self) -> list[Path]:
        """A disk's own folder is left out."""
        return sorted(path for path in self.root.iterdir() if path.name != "lost+found")

    def strangers(self) -> list[Path]:
        """What is in the folder and is not Cloche's."""
        own = [path.name for path in vars(self).values() if isinstance(path, Path)][1:]
        own += [f".{name}.new" for name in own]
        found = [it for it in self.entries() if not (it.name in own or _KIN.fullmatch(it.name))]
        # People have folders of these names too. All that Cloche puts in them is named by an id.
        for folder in (self.clients, self.images, self.projects, self.templates, self.volumes):
            found += [path for path in folder.glob("*") if not _HAS_AN_ID.search(path.name)]
        return found

    def socket_address(self) -> str:
        """The socket's path, by way of an open folder if it won't fit sun_path's 108 bytes."""
        if len(os.fsencode(self.socket)) < 100:
            return str(self.socket)
        if self._folder is None:
            self.create()
            self._folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        return f"/proc/self/fd/{self._folder}/{self.socket.name}"
