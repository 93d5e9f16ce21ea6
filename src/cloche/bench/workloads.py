"""Whole jobs, each at a size and at a tenth of it. The cost of one unit should not grow."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from cloche import GuestError, Sandbox
from cloche.bench.rows import CPUS, Row, at_once, beside, timed
from cloche.bench.servers import wait_until_quiet

Job = Callable[[int], object]
_MOST_GROWTH, _GROUP, _WIDTH = 1.15, 10, 2 * CPUS
_SIMULATOR = """
import random, sys
world = random.Random(1).choices(range(100), k=200_000)
print("ready", flush=True)
for line in sys.stdin:
    world[0] += int(line)
    print(world[0], flush=True)
"""
_CHECK = """
import unittest, solution
class Check(unittest.TestCase):
    def test_it(self):
        self.assertEqual(solution.twice(21), 42)
"""
_MAKEFILE = "all: main.o $(patsubst %.c,%.o,$(wildcard part*.c))\n\tcc $^ -o program\n"
_MAIN = 'int total;\nint printf(const char *, ...);\nint main(void) { printf("%d", total); }\n'
_PART = "extern int total;\n__attribute__((constructor)) static void add(void) { total++; }\n"


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise GuestError(f"a wrong result: {found!r:.200}, and not {wanted!r:.200}")


@contextlib.contextmanager
def _bursts() -> Iterator[Job]:
    """All at once, from a snapshot whose interpreter is up. None ends until all have answered."""
    with Sandbox.create() as source:
        source.run_code("base = 7", check=True)
        ready = source.snapshot()

    def one(number: int) -> Sandbox:
        box = Sandbox.create(snapshot=ready)
        expect(box.run_code(f"base * {number}", check=True).text, str(7 * number))
        return box

    yield lambda size: at_once(Sandbox.delete, at_once(one, range(size), size or 1), _WIDTH)
    ready.delete()


@contextlib.contextmanager
def _rollouts() -> Iterator[Job]:
    """Groups of forks of one running simulator. Each takes three steps, and is deleted."""
    with Sandbox.create() as parent:
        simulator = parent.start(["python3", "-c", _SIMULATOR], stdin=True)
        offset = len(next(simulator.output()).data)
        simulator.write("0\n")
        start = int(next(simulator.output(offset)).data)

        def episode(box: Sandbox) -> None:
            with box:
                (own := box.process(simulator.id)).write("1\n2\n3\n")
                own.close_stdin()
                expect(own.wait().stdout.split()[-1], str(start + 6))

        def group(_: int) -> None:
            at_once(episode, parent.fork(_GROUP), _WIDTH)

        yield lambda size: at_once(group, range(size // _GROUP), 2)


@contextlib.contextmanager
def _evaluation() -> Iterator[Job]:
    """Each task has a new sandbox, an answer and its tests. Every third answer is wrong."""

    def task(number: int) -> None:
        with Sandbox.create() as box:
            box.files.write("solution.py", f"def twice(n): return 2 * n + {not number % 3}")
            box.files.write("test_it.py", _CHECK)
            expect(box.run(["python3", "-m", "unittest"]).exit_code, int(not number % 3))

    yield lambda size: at_once(task, range(size), _WIDTH)


@contextlib.contextmanager
def _ci_job() -> Iterator[Job]:
    """One sandbox is sent C files, commits them, builds and runs them, and hands the result out."""

    def job(size: int) -> None:
        parts = {f"part{number}.c": _PART for number in range(size)}
        with Sandbox.create() as box:
            for name, text in {"Makefile": _MAKEFILE, "main.c": _MAIN, **parts}.items():
                box.files.write(f"project/{name}", text)
            script = "git init -q && git add . && make -sj$(nproc) && ./program"
            expect(box.run(script, cwd="project", check=True).stdout, str(size))
            expect(box.files.read("project/program")[:4], b"\x7fELF")

    yield job


_WORKLOADS = {
    "interpreters at once": (_bursts, 100),
    "episodes of RL": (_rollouts, 1000),
    "tasks of an evaluation": (_evaluation, 100),
    "files in a CI job": (_ci_job, 200),
}


def measures() -> Iterator[Row]:
    for name, (prepared, size) in _WORKLOADS.items():
        with prepared() as job:
            # The first warms the caches. What a job of no size takes is no unit's cost.
            sizes = (_GROUP, 0, few := size // 10, size, few)
            _, fixed, before, whole, after = (_milliseconds(job, each) for each in sizes)
        ours, tenth = [(whole - fixed) / size], [((before + after) / 2 - fixed) / few]
        yield beside(f"{size} {name}", ours, f"{few} of them", tenth, _MOST_GROWTH, unit="ms each")


def _milliseconds(job: Job, size: int) -> float:
    wait_until_quiet()
    return 1000 * timed(partial(job, size))
