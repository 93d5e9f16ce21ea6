"""The requests that concern the browser. Those for a page take the tab that is in front."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from . import console, outline, pictures
from .answers import MAX_TEXT, Fields, Refused, fitting
from .arrivals import described, opened_by
from .cdp import CdpError
from .elements import Element
from .session import Session
from .tabs import Blocked, Tab, result_of

_DOWNLOADS, _UNFINISHED = os.path.expanduser("~/Downloads"), ".crdownload"
_MAX_SIDE, _MAX_DOWNLOADS, _PATIENCE = 16_384, 10_000, 120
_WHY_NOT = (
    "If the address is right, `cloche net explain` says whether the network policy allows it."
)


@contextlib.asynccontextmanager
async def _within(timeout: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout):
            yield
    except TimeoutError:
        hint = "Give a longer timeout, or close the tab if it is stuck."
        raise Refused("page_failed", f"the page was not done in {timeout:g} s", hint) from None
    except CdpError as error:
        raise Refused("page_failed", f"Chromium refused: {error}", "Try again.") from None


class Browser:
    def __init__(self, session: Session) -> None:
        self._chromium = session.browsers.get

    @contextlib.asynccontextmanager
    async def _front(self, timeout: float) -> AsyncIterator[Tab]:
        async with _within(timeout):
            yield await (await self._chromium()).tabs.front()

    async def goto(self, url: str, new_tab: bool, wait: bool, timeout: float) -> Fields:
        chromium = await self._chromium()
        async with self._front(timeout) as tab:
            tab = await chromium.tabs.open() if new_tab else tab
            if tab.has_crashed:
                chromium.cdp.post(tab.session, "Page.navigate", url="about:blank")
                while tab.has_crashed and not tab.is_closed:
                    await asyncio.sleep(0.02)
            try:
                reply = await tab.call("Page.navigate", url=url)
            except Blocked:
                if (tab.dialog or {}).get("type") != "beforeunload":
                    raise
                return tab.describe()
            except CdpError as error:
                raise Refused("invalid_argument", f"{url[:200]!r}: {error}") from None
            why = None if reply.get("isDownload") else reply.get("errorText")
            if why and why != "net::ERR_HTTP_RESPONSE_CODE_FAILURE":
                raise Refused("page_failed", f"{url[:200]} did not open: {why}", _WHY_NOT)
            # Or the keyboard would still be in the address bar.
            chromium.cdp.post(tab.session, "Page.bringToFront")
            return await described(tab, wait)

    async def _use(
        self, selector: str, timeout: float, work: Callable[[Element], Awaitable[None]]
    ) -> Fields:
        element = None
        try:
            async with self._front(timeout) as tab:
                await tab.value_of("0")
                tabs, tab.opens = (await self._chromium()).tabs, None
                before = tabs.all()
                with contextlib.suppress(Blocked):
                    await work(element := Element(tab, selector))
                own = await described(tab)
                return await opened_by(tab, tabs, before) or own
        except Refused as refusal:
            if element and element.lack and isinstance(refusal.__context__, TimeoutError):
                raise element.not_found(timeout) from None
            if element and not element.lack and tab.is_closed:
                return tab.describe()
            raise

    async def click(self, selector: str, button: str, count: int, timeout: float) -> Fields:
        return await self._use(selector, timeout, lambda it: it.click(button, count))

    async def fill(self, selector: str, text: str, submit: bool, timeout: float) -> Fields:
        return await self._use(selector, timeout, lambda it: it.fill(text, submit))

    async def answer_dialog(self, accept: bool, text: str | None, timeout: float) -> Fields:
        chromium = await self._chromium()
        async with self._front(timeout):
            if not (tab := next((each for each in chromium.tabs.all() if each.dialog), None)):
                raise Refused("wrong_state", "no page shows a dialog", "Take a screenshot.")
            answer = {"accept": accept} | ({} if text is None else {"promptText": text})
            await chromium.cdp.call(tab.session, "Page.handleJavaScriptDialog", **answer)
            return await described(tab)

    async def evaluate(self, script: str, timeout: float) -> Fields:
        async with self._front(timeout) as tab:
            how = {"returnByValue": True, "awaitPromise": True, "userGesture": True}
            reply = await tab.call(
                "Runtime.evaluate", expression=script, timeout=timeout * 1e3, **how
            )
        if len(json.dumps(value := result_of(reply).get("value"))) > MAX_TEXT:
            raise Refused("limit_reached", f"the script's value is over {MAX_TEXT >> 20} MiB")
        return {"value": value}

    async def text(self, timeout: float) -> Fields:
        async with self._front(timeout) as tab:
            whole = "(document.body?.innerText ?? document.documentElement?.textContent ?? '')"
            text = await tab.value_of(f"{whole}.slice(0, {MAX_TEXT + 1}).toWellFormed()")
        return {"text": text[:MAX_TEXT], "truncated": len(text) > MAX_TEXT}

    async def accessibility(self, timeout: float) -> Fields:
        async with self._front(timeout) as tab:
            return await outline.of_page(tab)

    async def screenshot(self, full_page: bool, timeout: float, **how: Any) -> Fields:
        options: Fields = {"optimizeForSpeed": True}
        async with self._front(timeout) as tab:
            if await tab.value_of("document.hidden"):
                await (await self._chromium()).tabs.focus(tab)
            if full_page:
                size = (await tab.call("Page.getLayoutMetrics"))["cssContentSize"]
                sides = {side: min(size[side], _MAX_SIDE) for side in ("width", "height")}
                options |= {"captureBeyondViewport": True, "clip": size | sides | {"scale": 1}}
            png = base64.b64decode((await tab.call("Page.captureScreenshot", **options))["data"])
        return await asyncio.to_thread(pictures.encode_again, png, **how)

    async def tabs(self) -> Fields:
        tabs = (await self._chromium()).tabs
        async with _within(_PATIENCE):
            await tabs.front() if tabs.all() else None
        return {"items": [tab.describe() for tab in tabs.all()]}

    async def focus(self, tab: str) -> Fields:
        tabs = (await self._chromium()).tabs
        async with _within(_PATIENCE):
            return (await tabs.focus(tabs.find(tab))).describe()

    async def close(self, tab: str) -> None:
        chromium = await self._chromium()
        found = chromium.tabs.find(tab)
        async with _within(_PATIENCE):
            await chromium.cdp.call(None, "Target.closeTarget", targetId=tab)
            while not (found.is_closed or found.dialog or chromium.program.ended.done()):
                await asyncio.sleep(0.01)

    async def console(self, after: int) -> Fields:
        newest_first = [each for each in reversed(console.entries) if each["id"] > after]
        return {"items": fitting(newest_first)[::-1]}

    async def downloads(self) -> Fields:
        """The oldest first."""
        found: list[Fields] = []
        with contextlib.suppress(OSError):
            for entry in os.scandir(_DOWNLOADS):
                with contextlib.suppress(OSError):
                    if entry.is_file() and not entry.name.startswith(".org.chromium."):
                        name, about = entry.name.removesuffix(_UNFINISHED), entry.stat()
                        own = {"name": name, "path": entry.path, "done": name == entry.name}
                        found.append(own | {"size": about.st_size, "modified": about.st_mtime})
        return {"items": sorted(found, key=lambda each: each["modified"])[-_MAX_DOWNLOADS:]}
