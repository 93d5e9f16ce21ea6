"""Work that goes on during a fault, and a watch for a sandbox that runs on two hosts."""

import contextlib
import json
import secrets
import threading
import time
from pathlib import Path

from cloche import ClocheError, Sandbox

from ..support.waiting import eventually


def _runs(home, key):
    """Whether its machine is there and not stopped, as the kernel has it."""
    with contextlib.suppress(OSError, ValueError):
        record = json.loads((home.sandboxes / key / "sandbox.json").read_text())
        if not (record["resting"] or record["end_reason"]):
            pid = json.loads((home.machines / record["machine_id"] / "machine.json").read_text())[
                "pid"
            ]
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "TZ"
    return False


def running_on(fleet, key):
    homes = {name: fleet.home(name) for name in fleet.hosts}
    first = [name for name, home in homes.items() if _runs(home, key)]
    # One that moved while it was being looked for is not in both looks.
    return [name for name in first if _runs(homes[name], key)]


class Load:
    def __init__(self, fleet):
        self._fleet, self._over = fleet, threading.Event()
        self.acknowledged, self.errors, self.twice, self.faults = {}, [], set(), []

    def _work(self):
        while not self._over.wait(1):
            try:
                with Sandbox.create(lifetime=120) as box:
                    box.files.write("mark", mark := secrets.token_hex(8))
                    self.acknowledged[box.snapshot().id] = mark
                    assert box.files.read_text("mark") == mark
            except ClocheError as error:
                self.errors.append(error)
            except Exception as error:
                self.faults.append(error)

    def _watch(self):
        while not self._over.wait(0.05):
            homes = map(self._fleet.home, self._fleet.hosts)
            keys = [path.name for home in homes for path in home.sandboxes.glob("*")]
            self.twice |= {
                key for key in keys if keys.count(key) > 1 and running_on(self._fleet, key)[1:]
            }

    def goes_on(self):
        count = len(self.acknowledged)
        eventually(lambda: len(self.acknowledged) > count, 90)

    def __enter__(self):
        self._threads = [
            threading.Thread(target=each) for each in (self._work, self._work, self._watch)
        ]
        for each in self._threads:
            each.start()
        self.goes_on()
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.goes_on()
        finally:
            self._over.set()
            for each in self._threads:
                each.join()
        if not failure:
            assert (self.twice, self.faults) == (set(), [])
            assert [each for each in self.errors if each.code == "internal"] == []
            assert [
                each for each in self.errors if self._fleet.hub.address + ":" in str(each)
            ] == []
            for key, mark in self.acknowledged.items():
                with Sandbox.create(snapshot=key) as box:
                    assert box.files.read_text("mark") == mark
            print(
                f"{len(self.acknowledged)} snapshots, and the errors",
                *set(map(str, self.errors)),
                sep="\n",
            )


def keeps_answering(box, seconds):
    give_up = time.monotonic() + seconds
    while time.monotonic() < give_up:
        box.run(["true"], check=True)
        time.sleep(0.3)
