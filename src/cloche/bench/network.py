"""What the gateway costs, against servers on this host's loopback."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from cloche import Sandbox, Secret
from cloche.bench import network_ends
from cloche.bench.bare_channel import BareChannel
from cloche.bench.network_ends import HOST
from cloche.bench.rows import Comparer, Row, extra, held, rate, until_it_answers
from cloche.network.authority import Authority

_PROGRAM = Path(network_ends.__file__)
_MIN_MB_PER_S = 100
_TURNS_IN_A_SAMPLE, _HELD = 10, 1000


class Ends(contextlib.ExitStack):
    """`settings` are lines for the config.toml of a server that is to reach them."""

    def __init__(self, scratch: Path) -> None:
        super().__init__()
        authority = Authority(scratch / "authority.json")
        (trusted := scratch / "ca.pem").write_text(authority.certificate)
        (leaf := scratch / "leaf.pem").write_text(authority.issue(HOST))
        argv = [sys.executable, "-I", str(_PROGRAM), "serve", str(leaf)]
        server = self.enter_context(subprocess.Popen(argv, stdin=-1, stdout=-1, text=True))
        assert server.stdout
        self.plain, self.brokered, self.passed = ports = server.stdout.readline().split()
        self.settings = [f'network.allow_private = "127.0.0.1:{",".join(ports)}"']
        self.settings += [f"network.ca_file = {json.dumps(str(trusted))}"]


def measures(ends: Ends, bare: Callable[[], BareChannel], compare: Comparer) -> Iterator[Row]:
    Secret.set("KEY", "a key for the benchmark", host=f"{HOST}:{ends.brokered}")
    with Sandbox.create(network={"allow": [HOST]}, secrets=["KEY"]) as box:
        box.files.upload(_PROGRAM, "ends.py")
        with bare() as channel:
            yield from _rates(box, ends.plain, channel, max(compare.samples // 5, 1))
        own = next(box.start(["python3", "ends.py", "serve"], stdin=True).output()).data.decode()
        turns = compare.samples * _TURNS_IN_A_SAMPLE
        times = _run(box, "connections", turns, ends.plain, own.strip())
        yield _extra("a new connection", "on the guest's loopback", times, 3)
        with Sandbox.create(cpus=1) as flooder:
            flooder.files.upload(_PROGRAM, "ends.py")
            next(flooder.start(["python3", "ends.py", "flood"]).output())
            times = _run(box, "connections", turns, ends.plain, own.strip())
        yield _extra("the same beside a flood", "on the guest's loopback", times, None)
        yield held("open connections", int(_run(box, "hold", _HELD, ends.plain)[0]), _HELD)
        times = _run(box, "requests", turns, ends.brokered, ends.passed)
        yield _extra("a brokered request", "passed through", times, 2)
    yield compare(
        "create + true, with a secret",
        lambda: until_it_answers(lambda: Sandbox.create(secrets=["KEY"])),
        'network="none"',
        lambda: until_it_answers(lambda: Sandbox.create(network="none")),
        1.1,
    )


def _run(box: Sandbox, *words: object) -> list[float]:
    return [
        *map(float, box.run(["python3", "ends.py", *map(str, words)], check=True).stdout.split())
    ]


def _rates(box: Sandbox, port: str, channel: BareChannel, samples: int) -> Iterator[Row]:
    mib = 64 if box.isolation == "emulated" else 256
    least = _MIN_MB_PER_S if box.isolation == "gvisor" else 0

    def transfer(direction: str) -> Callable[[], float]:
        return lambda: _run(box, "transfer", port, direction, mib)[0]

    into, out = partial(channel.into_the_guest, mib), channel.out_of_the_guest
    yield rate("TCP into the sandbox", mib, samples, transfer("<"), into, least)
    yield rate("TCP out of the sandbox", mib, samples, transfer(">"), out, least)


def _extra(measure: str, baseline: str, in_turns: list[float], most_ms: float | None) -> Row:
    return extra(measure, in_turns[::2], baseline, in_turns[1::2], most_ms)
