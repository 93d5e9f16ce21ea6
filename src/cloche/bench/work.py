"""How fast work goes inside a sandbox, once it has begun."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cloche import Sandbox
from cloche.bench.bare_runsc import IDLE, Bare
from cloche.bench.rows import Comparer, Row, timed
from cloche.images import runtime

# Each prints the seconds that its loop took.
_PYTHON = """
import time
began, seen = time.perf_counter(), {}
for n in range(3_000_000):
    seen[n % 1000] = str(n * n % 7919)
print(time.perf_counter() - began)
"""
_NODE = """
const began = performance.now(), seen = new Map();
for (let n = 0; n < 2e7; n++) seen.set(n % 1000, (n * 31) % 7919);
console.log((performance.now() - began) / 1000);
"""
_LOOPS = {"Python": ["/usr/bin/python3", "-Sc", _PYTHON], "Node": ["/usr/bin/node", "-e", _NODE]}
_INTERPRETERS = """set -e; programs="/usr/bin/python3 /usr/bin/node"; mkdir root
libraries=$(ldd $programs | grep -o '/[^ ]* (' | tr -d '(' | sort -u)
own=$(ls -d /usr/lib/python3.* /usr/share/nodejs/{acorn,cjs-module-lexer,minimatch,undici}*)
tar -ch --hard-dereference --ignore-failed-read $programs $libraries $own | tar -xC root
"""
_FETCH = """set -e; mkdir given; cd given; pip download -q setuptools==80.9.0
pip download -q --no-binary simplejson simplejson==3.20.1; tar -cf ../given.tar .
"""
_JOB = """set -e; cd $(mktemp -d); tar -x; tar -xf simplejson-*.gz --no-same-owner
python3 -m venv env; env/bin/pip install -q --no-index setuptools-*.whl
REQUIRE_SPEEDUPS=1 env/bin/pip install -q --no-index --no-build-isolation ./simplejson-*/
env/bin/python -m unittest discover -s simplejson.tests; rm -rf $PWD
"""
_PATH = "/usr/sbin:/usr/bin"


def _of_the_image(program: str) -> str:
    return " ".join(runtime.command(Path("/image"), f"usr/{program}"))


def cpu_bound(scratch: Path, compare: Comparer) -> Iterator[Row]:
    """The host runs the same files, copied from a new sandbox of the default image."""
    as_user = ["--map-root-user"] if os.geteuid() else []
    on_the_host = ["unshare", *as_user, f"--root={scratch / 'interpreters'}"]
    with Sandbox.create(network="none") as box:
        box.run(_INTERPRETERS, check=True)
        box.files.download("root", scratch / "interpreters")

        def inside(argv: list[str]) -> float:
            return float(box.run(argv, check=True).stdout)

        def outside(argv: list[str]) -> float:
            return float(subprocess.check_output([*on_the_host, *argv], env={"PATH": _PATH}))

        for name, argv in _LOOPS.items():
            ours, theirs = partial(inside, argv), partial(outside, argv)
            yield compare.fewer(3)(f"a loop in {name}", ours, "the host", theirs, 1.053)


def project(bare: Bare, scratch: Path, compare: Comparer) -> Iterator[Row]:
    """simplejson, which has a C extension. Its files are fetched once, and sent to both sides.

    The bare engine's root is an overlay too, as any root is that runsc lets a guest write to.
    """
    with Sandbox.create() as box:
        box.run(_FETCH, check=True)
        box.files.download("given.tar", given := scratch / "given.tar")
    mount, layers = f"{_of_the_image('bin/mount')} --no-mtab", "upperdir=/disk/u,workdir=/disk/w"
    steps = [f"{_of_the_image('bin/mkdir')} /disk/u /disk/w"]
    steps += [f"{mount} -t overlay -o lowerdir=/image,{layers} overlay /merged"]
    mounting = " && ".join(steps + [f"{mount} --bind {it} /merged{it}" for it in ("/proc", "/dev")])
    job = f"{_of_the_image('sbin/chroot')} /merged /usr/bin/env PATH={_PATH} HOME=/tmp sh -c"
    with Sandbox.create() as box, bare.running(IDLE) as twin:
        bare.execute(twin, [*_of_the_image("bin/dash").split(), "-c", mounting])
        ours = partial(box.run, ["sh", "-c", _JOB], stdin=given.read_bytes(), check=True)
        theirs = partial(bare.execute, twin, [*job.split(), _JOB], given)
        measure = "a project's install, build and tests"
        yield compare.fewer(10)(measure, partial(timed, ours), "runsc exec", theirs, 1.05)
