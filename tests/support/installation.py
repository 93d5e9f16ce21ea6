"""A CLOCHE_HOME with a real server, and a look at what that holds on the host."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx

from cloche import Sandbox
from cloche.client import autostart
from cloche.home import Home
from cloche.images.assets import Assets
from cloche.images.recipes import RECIPES
from cloche.system.cgroups import own_cgroup
from cloche.system.processes_unsafe import birth, with_argument
from cloche.system.storage import link_or_copy

from .waiting import eventually

ROOT = Path(__file__).parents[2]
# The engine and the image are built once for a checkout, and shared by all tests' homes.
ASSETS = ROOT / ".cache/assets"
CLOCHE = str(Path(sys.executable).with_name("cloche"))


class Installation:
    lag = 0
    """Seconds until the files of what was deleted have gone."""
    postgres = None
    """With --store postgresql, it gives each a database."""

    def __init__(self, folder, config="pool.size = 0", assets=ASSETS):
        self.home = Home(folder)
        self.home.create()
        self.configure(config)
        if assets:
            assets.mkdir(parents=True, exist_ok=True)
            self.home.assets.symlink_to(assets)

    def configure(self, config):
        # No test's unknown name is ever asked of a registry outside.
        own = "" if "default_registry" in config else 'images.default_registry = "127.0.0.1:1"\n'
        if self.postgres and "store.url" not in config:
            own += f'store.url = "{self.postgres.database_for(self.home.root)}"\n'
        self.home.config.write_text(own + config)

    @property
    def env(self):
        ours = {k: v for k, v in os.environ.items() if k not in ("CLOCHE_URL", "CLOCHE_API_KEY")}
        return ours | {"CLOCHE_HOME": str(self.home.root)}

    def copy_assets(self):
        """For a server whose user can't read the shared ones."""
        self.home.assets.unlink()
        unused = [Assets(ASSETS).built(RECIPES["docker"]) or "", "work", "debian"]
        shutil.copytree(ASSETS, self.home.assets, ignore=shutil.ignore_patterns(*unused))

    def borrow_templates(self, other):
        """Spares this one the cold boots."""
        if other.home.templates.exists():
            shutil.copytree(other.home.gateway, self.home.gateway)
            shutil.copytree(other.home.templates, self.home.templates, copy_function=os.link)

    def borrow_images(self, other):
        """Precondition: this one is new, and the other's server is stopped."""
        shutil.copytree(other.home.images, self.home.images, copy_function=link_or_copy)
        for part in other.home.root.glob(f"{other.home.database.name}*"):
            shutil.copy(part, self.home.root)

    def cli(self, *words, code=0, env=None, **options):
        options.setdefault("text", True)
        options.setdefault("timeout", 240)
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(
            [CLOCHE, *words], env=self.env | (env or {}), capture_output=True, **options
        )
        assert done.returncode == code, done
        return done

    def http(self):
        autostart.ensure_server(self.home)
        transport = httpx.HTTPTransport(uds=self.home.socket_address())
        return httpx.Client(transport=transport, base_url="http://cloche", timeout=120)

    def server(self):
        with self.http() as http:
            return http.get("/v1/server").json()

    def kill_server(self):
        os.kill(pid := self.server()["pid"], signal.SIGKILL)
        eventually(
            lambda: birth(pid) is None and len(list(Path(f"/proc/{pid}/task").glob("*"))) < 2
        )

    def reboot(self):
        """Ends the server and its machines with no warning. Returns the machines' names."""
        machines = self.machines()
        self.kill_server()
        for pid in [pid for name in machines for pid in with_argument(name)]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        eventually(lambda: not any(list(with_argument(name)) for name in machines))
        return machines

    def home_with(self, box):
        return self.home

    def machines(self):
        return set(os.listdir(self.home.machines)) if self.home.machines.exists() else set()

    def leftovers(self, machines=()):
        """Files of any sandbox, and the processes, mounts and cgroups of these machines."""
        home = self.home
        folders = (home.machines, home.sandboxes, home.scratch)
        found = [str(path) for folder in folders for path in folder.glob("*")]
        mounts = Path("/proc/self/mountinfo").read_text().splitlines()
        found += [line for line in mounts if f"{home.root}/" in line]
        for name in machines:
            found += [f"process {pid}" for pid in with_argument(name)]
            found += [str(p) for p in own_cgroup().child(name).folders.values() if p.exists()]
        return found

    def close(self):
        if self.machines() or any(self.home.sandboxes.glob("*")):
            with self.http() as http:
                for team in http.get("/v1/teams").json()["items"]:
                    http.headers["Cloche-Team"] = team["id"]
                    for box in http.get("/v1/sandboxes", params={"limit": 1000}).json()["items"]:
                        http.delete(f"/v1/sandboxes/{box['id']}?force=true")
        autostart.stop_server(self.home)
        log = self.home.log.read_text() if self.home.log.exists() else ""
        assert "Traceback" not in log, log

    @contextlib.contextmanager
    def in_use(self, monkeypatch):
        """Inside the block, the SDK talks to it."""
        monkeypatch.setenv("CLOCHE_HOME", str(self.home.root))
        try:
            yield self
        finally:
            self.close()


def delete_all():
    for box in Sandbox.list():
        box.delete(force=True)
