"""What a local fleet stands on: PostgreSQL, SeaweedFS and Nomad's server, in one compartment."""

from __future__ import annotations

import json
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import psycopg

from cloche.errors import SetupError
from cloche.server.fleet.compartments import Compartment
from cloche.system.namespaces_unsafe import enter_network_of

T = TypeVar("T")
S3_PORT, NOMAD_PORT = 8333, 4646
# PostgreSQL refuses to run as root. In this user namespace, root goes by another number.
AS_ANOTHER = ("unshare", "--user", "--map-user=65534", "--map-group=65534")
# SeaweedFS has sockets at fixed names in /tmp, where its program may be too.
_WITH_ITS_OWN_TMP = [
    "sh",
    "-c",
    'exec 3< "$0" && mount --bind . /tmp && cd /tmp && exec /dev/fd/3 "$@"',
]


class Services:
    """Nothing outside the fleet's own network can reach them, so the secret guards little."""

    def __init__(self, hub: Compartment, programs: dict[str, str], secret: str) -> None:
        self._hub, self._programs, self._secret = hub, programs, secret
        self.inside = ThreadPoolExecutor(1, initializer=enter_network_of, initargs=(hub.pid,))
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def wait_for(self, what: str, test: Callable[[], T], seconds: float = 120) -> T:
        """The test runs in the fleet's network."""
        give_up, said = time.monotonic() + seconds, "no answer"
        while time.monotonic() < give_up:
            try:
                if found := self.inside.submit(test).result():
                    return found
            except Exception as error:
                said = str(error)
            time.sleep(0.2)
        raise SetupError(
            f"{what} did not start: {said}", f"The logs are in {self._hub.folder.parent}."
        )

    def database_url(self, name: str = "postgres") -> str:
        return f"postgresql://cloche:{self._secret}@{self._hub.address}/{name}"

    def start_postgres(self) -> None:
        hub, data = self._hub, self._hub.folder / "postgres"
        if not data.exists():
            options = [
                "--username=cloche",
                "--auth=scram-sha-256",
                "--encoding=UTF8",
                "--locale=C",
                "--no-sync",
            ]
            (password := hub.folder / "password").write_text(self._secret)
            hub.run(*AS_ANOTHER, self._programs["initdb"], *options, f"--pwfile={password}", data)
            (data / "pg_hba.conf").write_text("host all all all scram-sha-256\n")
        (data / "postmaster.pid").unlink(missing_ok=True)
        settings = ["--listen_addresses=*", "--unix_socket_directories=", "--max_connections=500"]
        settings.append("--dynamic_shared_memory_type=mmap")
        argv = [
            "unshare",
            "--ipc",
            *AS_ANOTHER,
            self._programs["postgres"],
            "-D",
            str(data),
            *settings,
        ]
        self._running["postgres"] = hub.start("postgres", *argv)
        self.wait_for("PostgreSQL", lambda: psycopg.connect(self.database_url())).close()

    def start_seaweed(self) -> None:
        folder = self._hub.folder
        keys = [{"accessKey": "cloche", "secretKey": self._secret}]
        identity = {
            "name": "cloche",
            "credentials": keys,
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        (folder / "seaweed").mkdir(exist_ok=True)
        options = "-s3 -s3.config=s3.json -dir=seaweed -volume.max=0 -master.volumeSizeLimitMB=1024"
        options += " -volume.preStopSeconds=0 -master.telemetry=false -s3.port.iceberg=0"
        options += (
            " -master.raftHashicorp -master.electionTimeout=500ms -master.heartbeatInterval=100ms"
        )
        argv = [self._programs["weed"], "server", f"-ip={self._hub.address}", *options.split()]
        self._running["seaweed"] = self._hub.start("seaweed", *_WITH_ITS_OWN_TMP, *argv)

    def make_buckets(self, names: Iterable[str]) -> None:
        place = (self._hub.address, S3_PORT)
        self.wait_for("SeaweedFS", lambda: socket.create_connection(place, 1)).close()
        lines = "".join(f"s3.bucket.create -name {each}\n" for each in names)
        self._hub.run(
            self._programs["weed"], "shell", f"-master={self._hub.address}:9333", text=lines
        )

    def stop(self, name: str, number: signal.Signals = signal.SIGINT) -> None:
        if child := self._running.pop(name, None):
            child.send_signal(number)
            child.wait(60)

    def start_nomad(self, where: Compartment, own: dict[str, object]) -> None:
        address = dict.fromkeys(("http", "rpc", "serf"), where.address)
        settings = {
            "name": where.name,
            "data_dir": str(where.folder / "nomad"),
            "advertise": address,
        }
        (where.folder / "nomad.json").write_text(
            json.dumps({**settings, **own, "disable_update_check": True})
        )
        where.start("nomad", self._programs["nomad"], "agent", "-config=nomad.json")

    def nomad(self, *words: str, text: str = "") -> str:
        address = {
            "NOMAD_ADDR": f"http://{self._hub.address}:{NOMAD_PORT}",
            "NO_PROXY": "*",
            "no_proxy": "*",
        }
        return self._hub.run(self._programs["nomad"], *words, text=text, env=address)
