"""What Cloche adds to a command: on its way there and back, in a new sandbox, and as a program."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from cloche import Sandbox
from cloche.bench.rows import Comparer, Row, extra, timed, until_it_answers
from cloche.launching import own_command

_CALLS, _MOST_MS, _MOST_CLI_MS = 20, 2, 150
# The least that any way of running a command does. It answers a line with each run's seconds.
_SPAWNER = rf"""
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
extern char **environ;
int main(void) {{
    while (getchar() != EOF) {{
        for (int turn = 0; turn < {_CALLS}; turn++) {{
            struct timespec began, ended;
            char *argv[] = {{"/usr/bin/true", 0}};
            int pid, status;
            clock_gettime(CLOCK_MONOTONIC, &began);
            if (posix_spawn(&pid, *argv, 0, 0, argv, environ) || wait(&status) < 0 || status)
                return 1;
            clock_gettime(CLOCK_MONOTONIC, &ended);
            printf("%f ", ended.tv_sec - began.tv_sec + (ended.tv_nsec - began.tv_nsec) / 1e9);
        }}
        fflush(stdout);
    }}
}}
"""


def round_trip(compare: Comparer) -> Iterator[Row]:
    ours, theirs, offset = list[float](), list[float](), 0
    with Sandbox.create() as box:
        box.run("gcc -O -xc -o spawner -", stdin=_SPAWNER, check=True)
        direct = box.start(["./spawner"], stdin=True)
        for _ in range(max(compare.samples // 3, 2)):
            direct.write("\n")
            offset += len(said := next(direct.output(offset)).data)
            theirs += map(float, said.split())
            ours += [timed(lambda: box.run(["true"], check=True)) for _ in range(_CALLS)]
    yield extra("run true, one after another", ours, "spawning it there", theirs, _MOST_MS)


def first_command(compare: Comparer) -> Iterator[Row]:
    """Precondition: there is a pool."""
    ask = partial(Sandbox.run, cmd=["node", "-v"], check=True)
    with Sandbox.create() as box:
        ours, theirs = partial(until_it_answers, Sandbox.create, ask), partial(ask, box)
        measure = "create + node -v, from the pool"
        yield compare(measure, ours, "in one that runs", partial(timed, theirs), 1.15)


def command_line(compare: Comparer) -> Iterator[Row]:
    def whole(*argv: str) -> float:
        return timed(lambda: subprocess.run(argv, stdin=subprocess.DEVNULL, check=True)) / 1000

    with Sandbox.create() as box:
        ours, theirs = compare.in_turns(
            partial(whole, *own_command("exec", box.id, "--", "true")),
            partial(whole, sys.executable, "-c", ""),
        )
    yield extra("cloche exec BOX -- true", ours, "starting Python", theirs, _MOST_CLI_MS)
