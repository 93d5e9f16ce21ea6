"""noVNC and xterm.js, from Debian. The host serves them, so that no guest chooses what runs."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from pathlib import Path

from cloche.images.debian import extract
from cloche.images.workshop import Workshop
from cloche.system.storage import publish


async def fetch_viewer(shop: Workshop) -> None:
    await _fetch(shop, "novnc", ("novnc/core", "novnc/vendor"), shop.assets.viewer)


async def fetch_terminal(shop: Workshop) -> None:
    parts = ("xterm/lib/xterm.js", "xterm/css/xterm.css", "xterm-addon-fit/lib/xterm-addon-fit.js")
    await _fetch(shop, "node-xterm", [f"nodejs/{each}" for each in parts], shop.assets.terminal)


async def _fetch(shop: Workshop, package: str, parts: Sequence[str], target: Path) -> None:
    if not target.exists():
        debian, work, kept = (
            await shop.debian(),
            shop.folder(package),
            shop.folder(f"{package}.kept"),
        )
        shop.report(f"Fetching {package}", None)
        await extract([await debian.fetch_alone(package, work)], work)
        for part in (*parts, f"doc/{package}/copyright"):
            (path := work / "usr/share" / part).rename(kept / path.name)
        await asyncio.to_thread(publish, kept, target)
