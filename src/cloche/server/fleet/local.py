"""A whole fleet on this machine, run by the same jobs as any other. For trying and for tests."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import shlex
import shutil
import signal
import tempfile
import threading
import urllib.request
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cloche.control.fleet.keys import NodeKeys
from cloche.errors import SetupError
from cloche.home import Home
from cloche.images.assets import Assets
from cloche.launching import own_command
from cloche.network.doors import bind
from cloche.server.fleet import JOBS
from cloche.server.fleet.balancer import Balancer
from cloche.server.fleet.compartments import Compartment
from cloche.server.fleet.keys import make_keys
from cloche.server.fleet.programs import fleet_programs
from cloche.server.fleet.services import S3_PORT, Services

_NETWORK = "10.77.0"


@dataclass(frozen=True)
class Plan:
    """`settings` goes at the top of its config.toml, and `of_the_fleet` into [fleet]."""

    hosts: int = 3
    port: int = 0
    settings: str = ""
    of_the_fleet: str = ""
    regions: Mapping[str, str] = field(default_factory=dict)
    """By the name of the host."""


class LocalFleet:
    """Its hosts share one folder of engines and images, which must have been set up."""

    def __init__(self, folder: Path, assets: Assets, plan: Plan) -> None:
        self.folder, self._assets, self._plan = folder, assets, plan
        self._stack, self.hosts = contextlib.ExitStack(), dict[str, Compartment]()
        self._replicas = min(plan.hosts, 2)

    def start(self, say: Callable[[str], object] = lambda text: None) -> None:
        if os.geteuid() or not shutil.which("ip"):
            raise SetupError("a local fleet needs root, and iproute2", "Run it with sudo.")
        programs = fleet_programs(self._assets, say)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(0o700, parents=True)
        self.keys: NodeKeys = make_keys(self.folder / "keys")
        self.api_key = self.keys.api_key.read_text().strip()
        try:
            # Each task has a socket far below Nomad's alloc_dir, so the way there must be short.
            short = tempfile.TemporaryDirectory(prefix="cloche-", dir="/run")
            self._shortcut = Path(self._stack.enter_context(short), "fleet")
            self._shortcut.symlink_to(self.folder.resolve())
            self._lay_the_network()
            say("starting PostgreSQL, SeaweedFS and Nomad")
            self._start_services(programs)
            say(f"starting {self._plan.hosts} hosts and {self._replicas} replicas")
            for name in self.hosts:
                self.power_on(name)
            self.run_jobs()
            self.until_whole()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._stack.close()

    def _compartment(self, name: str, number: int) -> Compartment:
        cgroup = f"cloche-fleet-{hashlib.sha256(bytes(self.folder)).hexdigest()[:8]}-{name}"
        made = Compartment(name, f"{_NETWORK}.{number}", self.folder / name, cgroup)
        return self._stack.enter_context(contextlib.closing(made))

    def _lay_the_network(self) -> None:
        self.hub = hub = self._compartment("services", 1)
        hub.ip(
            "link add switch type bridge",
            f"addr add {hub.address}/24 dev switch",
            "link set switch up",
        )
        for number in range(1, self._plan.hosts + 1):
            host = self.hosts[f"host-{number}"] = self._compartment(f"host-{number}", 10 + number)
            hub.ip(f"link add {host.name} type veth peer name eth0 netns {host.pid}")
            host.ip(f"addr add {host.address}/24 dev eth0", "link set eth0 up")
            self.plug(host.name, True)
        wanted = {"api": self._plan.port, "previews": 0, "ssh": 0}
        try:
            doors = {
                name: self._stack.enter_context(bind("127.0.0.1", it))
                for name, it in wanted.items()
            }
        except OSError as error:
            raise SetupError(
                f"port {self._plan.port}: {error.strerror}", "Give another --port."
            ) from None
        self.ports = {name: bound.getsockname()[1] for name, bound in doors.items()}
        self.url = f"http://127.0.0.1:{self.ports['api']}"
        ways = {
            name: [(it.address, port) for it in self.hosts.values()]
            for name, port in self.ports.items()
        }
        self._stack.enter_context(
            contextlib.closing(Balancer(hub.pid, [(doors[it], ways[it]) for it in doors]))
        )

    def plug(self, name: str, is_in: bool) -> None:
        """A host's cable. With it out, nothing tells the host so."""
        self.hub.ip(f"link set {name} {'master switch' if is_in else 'nomaster'} up")

    def bucket(self, region: str | None = None) -> dict[str, str]:
        endpoint, name = f"http://{self.hub.address}:{S3_PORT}", f"cloche-{region or 'usual'}"
        return {
            "bucket": name,
            "endpoint": endpoint,
            "access_key": "cloche",
            "secret_key": self._secret,
        }

    def _start_services(self, programs: dict[str, str]) -> None:
        self._secret = os.urandom(12).hex()
        self.services = services = Services(self.hub, programs, self._secret)
        self._stack.callback(services.inside.shutdown)
        services.start_seaweed()
        server = {"enabled": True, "bootstrap_expect": 1, "raft_multiplier": 1}
        services.start_nomad(self.hub, {"server": server})
        services.start_postgres()
        buckets = [self.bucket(each) for each in (None, *set(self._plan.regions.values()))]
        services.make_buckets(each["bucket"] for each in buckets)
        files = dict(
            zip(
                ("secrets_key", "api_key", "authority", "certificate"),
                self.keys.paths(),
                strict=True,
            )
        )
        (settings := self.folder / "config.toml").write_text(self.settings())
        items = [f"{name}=@{path}" for name, path in (files | {"config": settings}).items()]
        services.wait_for(
            "Nomad", lambda: services.nomad("var", "put", "-force", "-out=json", "cloche", *items)
        )

    def settings(self) -> str:
        def table(head: str, values: Mapping[str, object]) -> str:
            return "\n".join([head, *(f"{key} = {json.dumps(it)}" for key, it in values.items())])

        doors = {"previews.port": self.ports["previews"], "ssh.port": self.ports["ssh"]}
        own = {
            "previews.address": "0.0.0.0",
            "previews.allow_plain_http": True,
            "ssh.address": "0.0.0.0",
        }
        own |= {"ssh.host": "127.0.0.1", "store.url": self.services.database_url()}
        parts = [
            table("", {**doors, **own}),
            self._plan.settings,
            "[fleet]",
            self._plan.of_the_fleet,
        ]
        parts.append(table("[fleet.storage]", self.bucket()))
        for region in sorted(set(self._plan.regions.values())):
            parts.append(table("[[fleet.regions]]", self.bucket(region) | {"name": region}))
        return "\n".join([*parts, ""])

    def home(self, name: str) -> Home:
        return Home(self.hosts[name].folder / "home")

    def power_on(self, name: str) -> None:
        (home := self.home(name)).create()
        if not home.assets.exists():
            home.assets.symlink_to(self._assets.root.resolve())
        meta = {
            "cloche_host": "yes",
            "cloche_home": str(home.root),
            "cloche_region": self._plan.regions.get(name, ""),
        }
        client: dict[str, object] = {"enabled": True, "servers": [self.hub.address], "meta": meta}
        client |= {
            "network_interface": "eth0",
            "max_kill_timeout": "10m",
            "cpu_total_compute": 4000,
        }
        # It would ask for a cloud's metadata.
        unasked = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
        client["options"] = {"fingerprint.denylist": unasked, "driver.allowlist": "raw_exec"}
        client |= {"no_host_uuid": True, "alloc_dir": str(self._shortcut / name / "alloc")}
        plugin = [{"raw_exec": [{"config": [{"enabled": True}]}]}]
        consul = {"auto_advertise": False, "client_auto_join": False}
        self.services.start_nomad(
            self.hosts[name], {"client": client, "plugin": plugin, "consul": consul}
        )

    def run_jobs(self, release: str = "") -> None:
        """With another `release`, Nomad restarts every server, one at a time."""
        line = shlex.join(own_command())
        (program := self.folder / "cloche").write_text(f'#!/bin/sh\nexec {line} "$@"\n')
        program.chmod(0o755)
        ports = ", ".join(f"{name} = {self.ports[name]}" for name in ("api", "previews", "ssh"))
        more = {"host": [], "replica": [f"-var=count={self._replicas}", f"-var=ports={{{ports}}}"]}
        for job, own in more.items():
            words = [
                "job",
                "run",
                "-detach",
                f"-var=cloche={program}",
                f"-var=release={release}",
                *own,
            ]
            self.services.nomad(*words, str(JOBS / f"{job}.nomad.hcl"))

    def replicas(self) -> list[str]:
        """The URLs of those that serve. Precondition: this thread is in the fleet's network."""
        urls = [f"http://{each.address}:{self.ports['api']}" for each in self.hosts.values()]
        return [each for each in urls if _get(f"{each}/healthz")]

    def until_whole(self) -> None:
        """Until every host and replica serves."""

        def is_whole() -> bool:
            serving = [
                each for each in self.hosts.values() if _get(f"http://{each.address}:7429/healthz")
            ]
            if len(replicas := self.replicas()) + len(serving) < self._replicas + len(self.hosts):
                return False
            listed = _get(f"{replicas[0]}/v1/hosts", self.api_key)["items"]
            return all(each["state"] in ("ready", "draining", "drained") for each in listed)

        self.services.wait_for("the fleet", is_whole, 300)


def _get(url: str, key: str = "-") -> Any:
    """None unless it answers well."""
    with contextlib.suppress(OSError):
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {key}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=2
        ) as answer:
            return json.load(answer)
    return None


def run_until_stopped(home: Home, plan: Plan, say: Callable[[str], object]) -> None:
    """Prints what a shell needs in order to use it."""
    fleet = LocalFleet(home.local_fleet, Assets(home.assets), plan)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with home.local_fleet_lock.open("w") as lock, contextlib.suppress(KeyboardInterrupt):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"{home.root} has a local fleet already", "End that one first."
            ) from None
        fleet.start(say)
        with contextlib.closing(fleet):
            names = {"CLOCHE_URL": fleet.url, "CLOCHE_API_KEY": fleet.api_key}
            print(
                *(f"export {name}={value}" for name, value in names.items()), sep="\n", flush=True
            )
            say(f"the fleet serves from {fleet.folder}. Ctrl-C ends it, and all that it has")
            with contextlib.suppress(KeyboardInterrupt):
                threading.Event().wait()
        shutil.rmtree(fleet.folder, ignore_errors=True)
