"""With enough `--rounds`, the server is killed at every step. Each fourth fault is a full disk."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import cloche
from cloche import Sandbox, Snapshot
from cloche.client._sync.connection import Connection
from cloche.system.processes_unsafe import with_argument

from ..support.counter import count, start_counter
from ..support.disks import ext4, home_on, tmpfs
from ..support.installation import delete_all
from ..support.serving import KEY, after
from ..support.waiting import eventually

OPERATIONS = ("create", "snapshot", "fork", "pause", "wake", "rewind", "delete")
AGAIN_IF_KILLED = ["sh", "-c", 'while "$@"; [ $? = 137 ]; do :; done', "sh"]


class Trial:
    """A sandbox with a count in its memory and a log in its files, and what they should be."""

    def __init__(self, home, orders):
        self.home, self.orders, self.labels = home, orders, map(str, itertools.count())
        self.box, self.log, self.counted, self.machines = (
            Sandbox.create(memory_mib=256),
            "",
            0,
            set(),
        )
        start_counter(self.box)
        self.write()
        self.saved, self.then = self.box.snapshot(), (self.log, self.counted)

    def write(self):
        self.log += (line := f"{len(self.log)}\n")
        self.box.run("cat >> log", stdin=line, check=True)

    def prepare(self, operation):
        """Returns a call that gives the new sandboxes or snapshots."""
        self.write()
        if operation == "wake":
            self.box.pause()
        if operation == "delete":
            return self.box.fork()[0].delete
        return {
            "create": lambda: [Sandbox.create(snapshot=self.saved)],
            "snapshot": lambda: [self.box.snapshot()],
            "fork": self.box.fork,
            "pause": self.box.pause,
            "wake": self.box.resume,
            "rewind": lambda: self.box.rewind(self.saved),
        }[operation]

    def run(self, operation, fault="none", step="-"):
        """Returns the steps that were taken, and whether the fault came."""
        call, made, order = self.prepare(operation), [], self.orders / "order"
        order.symlink_to(f"{(label := next(self.labels))} {fault} {step}")
        try:
            made = call() or []
            if operation == "rewind":
                self.log, self.counted = self.then
        except cloche.DiskFullError:
            assert fault == "fill"
            if operation == "delete":
                (self.home / "filler").unlink()
                call()
        has_come = not order.is_symlink()
        for path in (order, self.home / "filler"):
            path.unlink(missing_ok=True)
        self.check(made, self.then if operation == "create" else (self.log, self.counted))
        return (self.orders / label).read_text().splitlines(), has_come

    def check(self, made, wanted):
        self.counted += 1
        assert (self.box.files.read_text("log"), count(self.box)) == (self.log, self.counted)
        ids = {each.id for each in (self.box, self.saved, *made)}
        eventually(lambda: {each.id for each in (*Sandbox.list(), *Snapshot.list())} == ids)
        for each in made:
            with Sandbox.create(snapshot=each) if isinstance(each, Snapshot) else each as copy:
                assert (copy.files.read_text("log"), count(copy) - 1) == wanted
            each.delete()
        self.machines |= set(os.listdir(self.home / "machines"))
        eventually(lambda: self.stored() == ([self.box.id], [self.saved.id], [], 1))
        assert len(list(self.home.glob("sandboxes/*/saved.*"))) <= 1

    def stored(self):
        *kept, machines = (
            os.listdir(path) if (path := self.home / name).exists() else []
            for name in ("sandboxes", "snapshots", "scratch", "machines")
        )
        return *kept, len(machines)


@pytest.fixture
def trial(engine, private, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    disk = tmpfs(600) if engine == "gvisor" else ext4(tmp_path / "disk", 3000)
    (orders := tmp_path / "orders").mkdir()
    server = [sys.executable, Path(__file__).with_name("faulty_server.py"), orders]
    command = [*after(*home_on(disk, private.home.root)), *AGAIN_IF_KILLED, *server]
    env = private.env | {"CLOCHE_API_KEY": KEY}
    monkeypatch.setenv("CLOCHE_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("CLOCHE_API_KEY", KEY)
    with subprocess.Popen([*command, "serve", f"--port={port}"], env=env) as loop:
        try:
            eventually(is_serving)
            yield Trial(home := Path(f"/proc/{loop.pid}/cwd"), orders)
            assert "Traceback" not in (home / "server.log").read_text()
        finally:
            pid = eventually(is_serving)["pid"]
            try:
                delete_all()
            finally:
                os.kill(pid, signal.SIGTERM)
    assert not list(with_argument(str(private.home.root)))


def is_serving():
    with contextlib.suppress(cloche.ServerUnavailableError):
        return Connection().call("GET", "/v1/server")


def faults(steps, seeded):
    """Of many like steps on files, the first stands for all."""
    found = [
        (operation, step)
        for operation, taken in steps.items()
        for step in taken
        if step.endswith(" #1") or " /" not in step or "sandbox.json" in step
    ]
    print(len(found), "steps")
    kills, fills = (itertools.cycle(seeded.sample(found, len(found))) for _ in range(2))
    while True:
        yield from ((next(kills), "kill") for _ in range(3))
        yield next(fills), "fill"


@pytest.mark.always
@pytest.mark.unsampled
@pytest.mark.slow
@pytest.mark.timeout(7200)
def test_a_kill_or_a_full_disk_at_any_step_loses_and_leaks_nothing(trial, rounds, seeded):
    steps, come = {operation: trial.run(operation)[0] for operation in OPERATIONS}, 0
    for (operation, step), fault in itertools.islice(faults(steps, seeded), 2 * rounds):
        print(come, fault, "in", operation, "at", step)
        if (come := come + trial.run(operation, fault, step)[1]) == rounds:
            break
    assert come == rounds
    delete_all()
    assert [name for name in trial.machines if list(with_argument(name))] == []
