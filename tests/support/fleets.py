"""A local fleet, with what tests need of an installation."""

import contextlib
import os
import re
import signal
import subprocess

import httpx
import psycopg

from cloche import Host
from cloche.images.assets import Assets
from cloche.server.fleet.local import LocalFleet, Plan
from cloche.system.processes_unsafe import with_argument

from .installation import ASSETS, CLOCHE
from .waiting import eventually

LEASE = 8
SETTINGS = """pool.size = 0
microvm.allow_emulation = true
images.default_registry = "127.0.0.1:1"
usage.interval = 1
"""


class Fleet(LocalFleet):
    lag = 5

    def __init__(self, folder, settings="", of_the_fleet="", **plan):
        own = {"settings": SETTINGS + settings}
        own["of_the_fleet"] = f"lease_seconds = {LEASE}\n{of_the_fleet}"
        super().__init__(folder, Assets(ASSETS), Plan(**own, **plan))

    @contextlib.contextmanager
    def running(self):
        self.start()
        with contextlib.closing(self):
            yield self
        logs = "".join(path.read_text() for path in self.folder.glob("*/alloc/*/alloc/logs/*.0"))
        logs += "".join(path.read_text() for path in self.folder.glob("*/home/server.log"))
        assert not (faults := re.findall(".*Traceback.*", logs)), [
            each[-3000:] for each in faults[:3]
        ]

    @property
    def variables(self):
        return {"CLOCHE_URL": self.url, "CLOCHE_API_KEY": self.api_key}

    def point_at(self, monkeypatch):
        for name, value in self.variables.items():
            monkeypatch.setenv(name, value)

    def cli(self, *words, code=0, env=None):
        env = os.environ | self.variables | (env or {})
        done = subprocess.run(
            [CLOCHE, *words], env=env, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == code, done
        return done

    def http(self):
        key = {"Authorization": f"Bearer {self.api_key}"}
        return httpx.Client(base_url=self.url, headers=key, timeout=120, trust_env=False)

    def sql(self, text, *values):
        def run():
            with psycopg.connect(self.services.database_url(), autocommit=True) as connection:
                found = connection.execute(text, values)
                return found.fetchall() if found.description else None

        return self.inside(run)

    def inside(self, work):
        return self.services.inside.submit(work).result()

    def host_of(self, box):
        """Its name."""
        box.refresh()
        return box.host_id and Host.get(box.host_id).name

    def home_with(self, box):
        return self.home(self.host_of(box))

    def machines(self):
        return {path.name for name in self.hosts for path in self.home(name).machines.glob("*")}

    def leftovers(self, machines=()):
        def found():
            folders = [(it.machines, it.sandboxes, it.scratch) for it in map(self.home, self.hosts)]
            files = [str(path) for three in folders for each in three for path in each.glob("*")]
            return files + [f"process {pid}" for name in machines for pid in with_argument(name)]

        with contextlib.suppress(AssertionError):
            # A fork's checkpoint is removed a moment after it has been answered.
            eventually(lambda: not found(), 1)
        return found()

    def servers(self):
        """The pids of its hosts' and replicas'."""
        return set(with_argument("serve")) & {
            pid for it in self.hosts.values() for pid in it.pids()
        }

    def kill_server(self, name, role):
        """Nomad starts it again."""
        for pid in self.hosts[name].pids() & set(with_argument("serve")):
            with open(f"/proc/{pid}/cmdline") as words:
                if f"/{role}/secrets/" in words.read():
                    os.kill(pid, signal.SIGKILL)
                    return pid
        raise AssertionError(f"{name} has no {role}")


class AsAnInstallation:
    """For the suites that every installation must pass."""

    def __init__(self, fleet):
        self._fleet, self.home = fleet, fleet.home("host-1")

    def __getattr__(self, name):
        return getattr(self._fleet, name)
