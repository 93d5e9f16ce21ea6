"""What a private preview costs, to a visitor on this host's loopback."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from cloche import Sandbox
from cloche.bench import preview_ends
from cloche.bench.bare_channel import BareChannel
from cloche.bench.preview_ends import Visitor
from cloche.bench.rows import Comparer, Row, extra, held, rate, timed
from cloche.bench.servers import wait_until_quiet

_PORT, _TURNS_IN_A_SAMPLE, _HELD = 8000, 10, 1000


def measures(bare: Callable[[], BareChannel], compare: Comparer) -> Iterator[Row]:
    with Sandbox.create() as box:
        box.files.upload(Path(preview_ends.__file__), "ends.py")
        box.start(["python3", "ends.py", "serve", str(_PORT)])
        box.wait_for_port(_PORT)
        link = box.previews.link(_PORT)
        place = urlsplit(link.url).port or 80, link.token
        yield from _requests(box, place, compare.samples)
        mib, samples = 64 if box.isolation == "emulated" else 256, max(compare.samples // 5, 1)
        with bare() as channel, (visitor := Visitor(*place)).socket:
            up, down = partial(visitor.ask, up=mib << 20), partial(visitor.ask, down=mib << 20)
            into = partial(channel.into_the_guest, mib)
            yield rate("an upload to a preview", mib, samples, up, into)
            yield rate("a download from a preview", mib, samples, down, channel.out_of_the_guest)

        def asleep(work: Callable[[], object]) -> float:
            box.pause()
            wait_until_quiet()
            return timed(work)

        asking = partial(asleep, partial(preview_ends.ask_anew, *place))
        yield compare(
            "a request that wakes it", asking, "resume()", lambda: asleep(box.resume), 1.2
        )
        yield held("open WebSockets", _websockets(place), _HELD)


def _requests(box: Sandbox, place: tuple[int, str], samples: int) -> Iterator[Row]:
    inside = ["python3", "ends.py", "requests", str(_TURNS_IN_A_SAMPLE), str(_PORT)]
    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(samples):
        ours += preview_ends.requests(_TURNS_IN_A_SAMPLE, *place)
        theirs += map(float, box.run(inside, check=True).stdout.split())
    baseline = "on the guest's loopback"
    yield extra("a request to a preview", ours[::2], baseline, theirs[::2], 2)
    yield extra("the same on a new connection", ours[1::2], baseline, theirs[1::2], None)


def _websockets(place: tuple[int, str]) -> int:
    """How many still answer when all are open."""
    preview_ends.allow_many_sockets()
    with contextlib.ExitStack() as stack:
        visitors = []
        with contextlib.suppress(OSError):
            for _ in range(_HELD):
                stack.enter_context((visitor := Visitor(*place)).socket)
                visitor.upgrade()
                visitors.append(visitor)
        return sum(each.is_echoed() for each in visitors)
