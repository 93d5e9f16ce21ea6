"""A sandbox's life from its creation to its deletion, with each result checked."""

from __future__ import annotations

import random
import threading
from dataclasses import dataclass

from cloche import Sandbox
from cloche.bench.workloads import expect


@dataclass
class Resident:
    """`word` is what its file should hold."""

    box: Sandbox
    word: str = ""

    def mark(self, chance: random.Random) -> None:
        self.word = chance.randbytes(8).hex()
        self.box.files.write("word", self.word)

    def check(self) -> None:
        expect(self.box.files.read_text("word"), self.word)


def small(cpus: int | None = None) -> Sandbox:
    return Sandbox.create(network="none", cpus=cpus, memory_mib=256, disk_mib=256)


def _echo(it: Resident, chance: random.Random) -> None:
    code, text = chance.randrange(100), chance.randbytes(chance.randrange(1 << 16))
    done = it.box.run(f"cat; cat word >&2; exit {code}", stdin=text)
    expect((done.stdout_bytes, done.stderr, done.exit_code), (text, it.word, code))


def _files(it: Resident, chance: random.Random) -> None:
    it.box.files.write("a/b", data := chance.randbytes(chance.randrange(1 << 20)))
    it.box.files.move("a/b", "a/c")
    expect((it.box.files.read("a/c"), [e.name for e in it.box.files.list("a")]), (data, ["c"]))
    it.box.files.remove("a/c")


def _kill(it: Resident, chance: random.Random) -> None:
    (process := it.box.start(["sleep", "1000"])).kill()
    expect(process.wait().end_reason, "killed")


def _terminal(it: Resident, chance: random.Random) -> None:
    expect(it.box.start(["cat", "word"], pty=True).wait().stdout, it.word)


def _network(it: Resident, chance: random.Random) -> None:
    said = it.box.run("echo GET / HTTP/1.0$'\\r\\n\\r' >/dev/tcp/127.64.0.9/80; echo $?").stdout
    expect(said, "0\n")


def _pause(it: Resident, chance: random.Random) -> None:
    process = it.box.start(["cat"], stdin=True)
    it.box.pause()
    process.write(it.word)
    process.close_stdin()
    expect(process.wait().stdout, it.word)


def _stop(it: Resident, chance: random.Random) -> None:
    it.box.stop()
    it.check()


def _rewind(it: Resident, chance: random.Random) -> None:
    saved = it.box.snapshot(memory=chance.random() < 0.5)
    it.box.files.write("word", "to be undone")
    it.box.rewind(saved)
    saved.delete()
    it.check()


_WORK = {_echo: 40, _files: 25, _kill: 10, _terminal: 10, _network: 10}
_WORK |= {_pause: 3, _stop: 1, _rewind: 1}


class Population:
    """Each life takes the place of an older one, so their number stays the same."""

    def __init__(self, size: int, seed: int) -> None:
        self._size, self._seed = size, seed
        self._idle: list[Resident] = []
        self._lock = threading.Lock()
        self._alive = 0

    def live(self, number: int) -> None:
        chance = random.Random(f"{self._seed} {number}")
        with self._lock:
            is_full = self._alive >= self._size and self._idle
            old = self._idle.pop(chance.randrange(len(self._idle))) if is_full else None
            self._alive += not old
        try:
            new = self._successor(old, chance)
        finally:
            if old:
                old.box.delete()
        try:
            new.mark(chance)
            chance.choices([*_WORK], [*_WORK.values()])[0](new, chance)
        finally:
            with self._lock:
                self._idle.append(new)

    def _successor(self, old: Resident | None, chance: random.Random) -> Resident:
        if old:
            old.check()
        if not old or (draw := chance.random()) > 0.12:
            new = Resident(small())
            expect([each.name for each in new.box.files.list() if each.name[0] != "."], [])
            return new
        if draw > 0.02:
            new = Resident(old.box.fork()[0], old.word)
        else:
            new = Resident(Sandbox.create(snapshot=(saved := old.box.snapshot())), old.word)
            saved.delete()
        new.check()
        return new

    def end(self) -> None:
        while self._idle:
            with (resident := self._idle.pop()).box:
                resident.check()
