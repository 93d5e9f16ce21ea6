"""noVNC, from Debian. The host serves it, so that no guest chooses what a live view runs."""

from __future__ import annotations

import asyncio

from cloche.images.debian import extract
from cloche.images.workshop import Workshop
from cloche.system.storage import publish


async def fetch_viewer(shop: Workshop) -> None:
    if not shop.assets.viewer.exists():
        debian, work, kept = await shop.debian(), shop.folder("novnc"), shop.folder("viewer")
        shop.report("Fetching noVNC", None)
        await extract([await debian.fetch_alone("novnc", work)], work)
        for part in ("novnc/core", "novnc/vendor", "doc/novnc/copyright"):
            (path := work / "usr/share" / part).rename(kept / path.name)
        await asyncio.to_thread(publish, kept, shop.assets.viewer)
