"""PostgreSQL on a Unix socket of its own."""

import contextlib
import hashlib
import signal
import subprocess
import tempfile

import psycopg

from cloche.images.assets import Assets
from cloche.server.fleet.programs import fleet_programs
from cloche.server.fleet.services import AS_ANOTHER

from .installation import ASSETS
from .waiting import eventually


class Postgres:
    def __init__(self, folder):
        self._folder, self._programs = folder, fleet_programs(Assets(ASSETS), print)
        words = [self._programs["initdb"], "-Ucloche", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run([*AS_ANOTHER, *words, folder], check=True, capture_output=True)

    def url(self, name):
        return f"postgresql://cloche@/{name}?host={self._folder}"

    def start(self):
        words = [
            "-D",
            self._folder,
            "-k",
            self._folder,
            "--listen_addresses=",
            "--max_connections=300",
        ]
        argv = [*AS_ANOTHER, self._programs["postgres"], *words]
        self._server = subprocess.Popen(argv, stderr=subprocess.DEVNULL)

        def answers():
            with (
                contextlib.suppress(psycopg.OperationalError),
                psycopg.connect(self.url("postgres")),
            ):
                return True

        eventually(answers)

    def stop(self, number=signal.SIGINT):
        self._server.send_signal(number)
        self._server.wait(60)

    def database_for(self, owner, options=""):
        name = "d" + hashlib.sha256(str(owner).encode()).hexdigest()[:16]
        with (
            psycopg.connect(self.url("postgres"), autocommit=True) as connection,
            contextlib.suppress(psycopg.errors.DuplicateDatabase),
        ):
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)


@contextlib.contextmanager
def running():
    with tempfile.TemporaryDirectory() as folder:
        (postgres := Postgres(folder)).start()
        try:
            yield postgres
        finally:
            postgres.stop()
