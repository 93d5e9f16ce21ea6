"""Waits for the page that an action has led to, and describes its tab."""

from __future__ import annotations

import asyncio
import contextlib

from .answers import Fields, Refused
from .cdp import CdpError
from .tabs import Blocked, Tab, Tabs

_POLL, _A_TURN, _OPENING = 0.02, 1, 5
# An element named "title" would hide the document's own.
_FACTS = """[location.href, Reflect.get(Document.prototype, "title", document),
    performance.getEntriesByType("navigation")[0]?.responseStatus]"""
_HAS_ARRIVED = "location.href != 'about:blank' && document.readyState == 'complete'"


async def described(tab: Tab, wait: bool = True) -> Fields:
    """Once any navigation that was set off has ended."""
    while not tab.is_closed:
        try:
            # Its timers may be off, as where it may run no scripts.
            with contextlib.suppress(TimeoutError):
                turn = tab.value_of("new Promise((go) => document.hidden ? go() : setTimeout(go))")
                await asyncio.wait_for(turn, _A_TURN)
            await tab.until_loaded() if wait else None
            url, title, status = await tab.value_of(_FACTS)
        except CdpError:
            await asyncio.sleep(_POLL)
        except Blocked:
            break
        else:
            tab.info |= {"title": title} | ({} if url.startswith("chrome-error:") else {"url": url})
            return tab.describe() | {"status": status or None}
    return tab.describe()


async def opened_by(opener: Tab, tabs: Tabs, before: list[Tab]) -> Fields | None:
    """None if it opened no tab, or one that has closed again, as for a download."""
    give_up = (now := asyncio.get_running_loop().time)() + _OPENING
    while opener.opens is not None and now() < give_up:
        for tab in (each for each in tabs.all() if each not in before):
            with contextlib.suppress(Refused):
                while opener.opens not in ("", "about:blank") and not await _has_arrived(tab):
                    await asyncio.sleep(_POLL)
            return None if tab.is_closed else await described(tab)
        await asyncio.sleep(_POLL)
    return None


async def _has_arrived(tab: Tab) -> bool:
    """Its loading may have begun before its events were followed."""
    with contextlib.suppress(CdpError):
        return bool(await tab.value_of(_HAS_ARRIVED))
    return False
