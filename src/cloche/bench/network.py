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
from cloche.bench.rows import Comparer, Row, percentiles, until_it_answers
from cloche.network.authority import Authority

_PROGRAM = Path(network_ends.__file__)
_MIN_MB_PER_S, _MIN_SHARE = 100, 0.5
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
        (held,) = _run(box, "hold", _HELD, ends.plain)
        met = held == _HELD
        yield Row(
            measure="open connections", unit="-", p50=held, p99=held, target=f"{_HELD}", met=met
        )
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
    for measure, direction, baseline in (
        ("TCP into the sandbox", "<", partial(channel.into_the_guest, mib)),
        ("TCP out of the sandbox", ">", channel.out_of_the_guest),
    ):
        pairs = [
            (_run(box, "transfer", port, direction, mib)[0], baseline()) for _ in range(samples)
        ]
        (p50, p99), (bare_p50, bare_p99) = (
            [round((mib << 20) / 1e6 / each) for each in percentiles(list(times))]
            for times in zip(*pairs, strict=True)
        )
        yield Row(
            measure=measure,
            unit="MB/s",
            p50=p50,
            p99=p99,
            baseline="the bare channel",
            bare_p50=bare_p50,
            bare_p99=bare_p99,
            ratio=round(p50 / bare_p50, 3),
            target=f">= {_MIN_SHARE}x" + f", {least}" * bool(least),
            met=p50 >= max(least, bare_p50 * _MIN_SHARE),
        )


def _extra(measure: str, baseline: str, in_turns: list[float], most_ms: float | None) -> Row:
    (p50, p99), (bare_p50, bare_p99) = (
        [round(1000 * each, 2) for each in percentiles(in_turns[side::2])] for side in (0, 1)
    )
    return Row(
        measure=measure,
        unit="ms",
        p50=p50,
        p99=p99,
        baseline=baseline,
        bare_p50=bare_p50,
        bare_p99=bare_p99,
        target=f"<= +{most_ms}" if most_ms else None,
        met=p50 - bare_p50 <= most_ms if most_ms else None,
    )
