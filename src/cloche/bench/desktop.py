"""What the template `browser` saves, and what a screenshot, a live view and idleness cost."""

from __future__ import annotations

import contextlib
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from websockets.sync.client import connect

from cloche import Sandbox, Template
from cloche.bench.frames import Viewer
from cloche.bench.rows import Comparer, Row, alone, percentiles, timed, until_it_answers
from cloche.bench.servers import wait_until_quiet
from cloche.home import Home
from cloche.host.records import RECORD, SandboxRecord
from cloche.system.processes_unsafe import cpu_seconds, with_argument
from cloche.system.storage import read_record

_PAGE = "data:text/html," + "<h2>A heading</h2><p>Some words, and <a href=x>a link</a>.</p>" * 9
_MOVING = (
    "data:text/html,<div id=box style='position:fixed;width:200px;height:200px;background:teal'>"
    "</div><script>(function draw(time){box.style.left=time/4-800*Math.floor(time/3200)+'px';"
    "requestAnimationFrame(draw)})(0)</script>"
)
_QUIET = "--disable-gpu --no-first-run --disable-background-networking --disable-component-update"
_COLD = f"""cd $(mktemp -d); /usr/lib/chromium/chromium --headless {_QUIET} --user-data-dir=. \
    --window-size=1280,800 --screenshot=page.png '{_PAGE}' && test -s page.png"""
_THIRD, _MOST_MS, _MOST_PERCENT, _FPS = 0.333, 100, 2, 60
_SETTLING, _WATCHED, _ROUNDS = 10, 10, 3


def _first_page(box: Sandbox) -> None:
    box.browser.goto(_PAGE, timeout=600)
    box.browser.screenshot(timeout=600)


def starts(compare: Comparer, pool_size: int) -> Iterator[Row]:
    with (make := partial(Sandbox.create, template="browser"))() as first:
        Template.get(first.template or "").set_pool_size(pool_size)

    def cold() -> float:
        with make() as box:
            wait_until_quiet()
            return timed(lambda: box.run(_COLD, check=True))

    measure, ours = (
        f"create + a page's screenshot, a pool of {pool_size}",
        lambda: until_it_answers(make, _first_page),
    )
    yield compare(measure, ours, "a cold Chromium in such a sandbox", cold, _THIRD)


def screenshots(samples: int) -> Iterator[Row]:
    with Sandbox.create(template="desktop") as box:
        _first_page(box)
        for kind in ("png", "jpeg"):
            take = partial(box.desktop.screenshot, format=kind)
            times = [1000 * timed(take) for _ in range(3 * samples)]
            yield alone(f"a 1280x800 screenshot, {kind}", "ms", times, _MOST_MS)


def idleness(home: Home) -> Iterator[Row]:
    def used(box: Sandbox) -> float:
        machine = read_record(SandboxRecord, home.sandboxes / box.id / RECORD).machine_id
        return max(map(cpu_seconds, with_argument(machine)))

    with Sandbox.create(template="desktop") as box, Sandbox.create() as plain:
        _first_page(box)
        time.sleep(_SETTLING)
        shares: dict[Sandbox, list[float]] = {box: [], plain: []}
        for _ in range(_ROUNDS):
            before = {each: used(each) for each in shares}
            time.sleep(_WATCHED)
            for each, own in shares.items():
                own.append(100 * (used(each) - before[each]) / _WATCHED)
    row = alone("an idle desktop", "% of a core", shares[box], _MOST_PERCENT)
    yield _beside(row, "an idle plain sandbox", shares[plain])


def _beside(row: Row, baseline: str, theirs: list[float]) -> Row:
    p50, p99 = (round(each, 1) for each in percentiles(theirs))
    return replace(row, baseline=baseline, bare_p50=p50, bare_p99=p99)


def _rates(viewer: Viewer) -> list[float]:
    viewer.frames_a_second(_SETTLING)
    return [viewer.frames_a_second(_WATCHED) for _ in range(_ROUNDS)]


def live_view(scratch: Path) -> Iterator[Row]:
    """The baseline needs Xtigervnc and chromium on the host."""
    with Sandbox.create(template="browser") as box:
        box.browser.goto(_MOVING, timeout=600)
        url = box.desktop.url().replace("http", "ws", 1).replace("/screen?", "/screen/rfb?")
        with connect(url, proxy=None, max_size=None, open_timeout=120) as link:
            ours = _rates(Viewer(lambda: link.recv(120, decode=False), link.send))
    row = alone("the live view of a moving square", "frames/s", ours)
    row = replace(row, target=f">= {_FPS}", met=round(row.p50) >= _FPS)
    if shutil.which("Xtigervnc") and shutil.which("chromium"):
        with _on_the_host(scratch) as peer:
            theirs = _rates(Viewer(partial(peer.recv, 1 << 20), peer.sendall))
        row = _beside(row, "TigerVNC and Chromium on the host", theirs)
    yield row


@contextlib.contextmanager
def _on_the_host(scratch: Path) -> Iterator[socket.socket]:
    with contextlib.ExitStack() as stack:

        def start(argv: list[str], **env: str) -> subprocess.Popen[bytes]:
            argv, out, err = ["timeout", "600", *argv], subprocess.PIPE, subprocess.DEVNULL
            process = subprocess.Popen(argv, env=os.environ | env, stdout=out, stderr=err)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        options = "-geometry 1280x800 -nolisten tcp -rfbport -1 -SecurityTypes None -displayfd 1"
        screen = start(["Xtigervnc", *options.split(), "-rfbunixpath", str(scratch / "rfb")])
        assert screen.stdout
        flags = [*_QUIET.split(), f"--user-data-dir={scratch}/profile", "--window-size=1280,800"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        flags += ["--no-sandbox"] * (not os.geteuid())
        start(["chromium", *flags, _MOVING], DISPLAY=f":{int(screen.stdout.readline())}")
        peer = stack.enter_context(socket.socket(socket.AF_UNIX))
        peer.settimeout(120)
        peer.connect(str(scratch / "rfb"))
        yield peer
