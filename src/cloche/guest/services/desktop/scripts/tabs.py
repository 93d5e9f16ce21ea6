"""Chromium's tabs, as its events describe them."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any

from . import console
from .answers import Fields, Refused
from .cdp import Cdp, CdpError

_GLANCE, _MAX_TEXT = 1, 4000


class Blocked(Refused):
    """By a dialog, until that is answered."""


class Tab:
    def __init__(self, cdp: Cdp, session: str, info: Fields) -> None:
        self._cdp, self.session, self.info, self.id = cdp, session, info, info["targetId"]
        self.dialog: Fields | None = None
        self.is_loading = self.has_crashed = self.is_closed = False
        self.refs: set[int] = set()
        """Those that were given out for this page. The next page may use the same numbers."""
        self.opens: str | None = None
        """The address of the last window that it asked for."""
        self._changed = asyncio.Event()

    def describe(self) -> Fields:
        texts = {name: self.info[name][:_MAX_TEXT] for name in ("url", "title")}
        return texts | {"id": self.id, "dialog": self.dialog and self.dialog["message"][:_MAX_TEXT]}

    def take(self, name: str, event: Fields) -> None:
        is_main = event.get("frameId", event.get("frame", {}).get("id")) == self.id
        if name == "Page.javascriptDialogOpening":
            self.dialog = event
        elif name == "Page.javascriptDialogClosed":
            self.dialog = None
        elif name in ("Inspector.targetCrashed", "Inspector.targetReloadedAfterCrash"):
            self.has_crashed, self.is_loading = name == "Inspector.targetCrashed", False
        elif name == "Target.detachedFromTarget":
            self.is_closed, self.is_loading = True, False
        elif name == "Page.windowOpen":
            self.opens = event["url"]
        elif name == "Page.frameNavigated" and is_main:
            self.refs.clear()
        elif name == "Page.frameRequestedNavigation" and is_main:
            self.is_loading |= event["disposition"] == "currentTab"
        elif name in ("Page.frameStartedLoading", "Page.frameStoppedLoading") and is_main:
            self.is_loading = name == "Page.frameStartedLoading"
        else:
            return
        self._changed.set()
        self._changed.clear()

    def _obstacle(self) -> Refused | None:
        if self.dialog:
            message = f"the page shows a dialog: {self.dialog['message'][:500]!r}"
            return Blocked("page_failed", message, "Answer the dialog first.")
        if self.has_crashed:
            return Refused("page_failed", "the tab has crashed", "Go to its address again.")
        return (
            Refused("page_failed", "the tab was closed", "Try again.") if self.is_closed else None
        )

    async def call(self, method: str, /, **parameters: object) -> Fields:
        """A page that is blocked or has crashed would never answer."""
        if obstacle := self._obstacle():
            raise obstacle
        work = asyncio.create_task(self._cdp.call(self.session, method, **parameters))
        try:
            while not (work.done() or (obstacle := self._obstacle())):
                change = asyncio.create_task(self._changed.wait())
                work.add_done_callback(change.cancel)
                await asyncio.wait([work, change], return_when="FIRST_COMPLETED")
        finally:
            work.cancel()
        if obstacle:
            raise obstacle
        return work.result()

    async def value_of(self, expression: str) -> Any:
        how = {"returnByValue": True, "awaitPromise": True}
        return result_of(await self.call("Runtime.evaluate", expression=expression, **how)).get(
            "value"
        )

    async def until_loaded(self) -> None:
        while self.is_loading and not self.dialog:
            await self._changed.wait()


def result_of(reply: Fields) -> Fields:
    if details := reply.get("exceptionDetails"):
        raise Refused("page_failed", f"the script failed: {console.exception(details)}", "Mend it.")
    return dict(reply["result"])


class Tabs:
    def __init__(self, cdp: Cdp) -> None:
        self._cdp, self._by_session = cdp, dict[str, Tab]()
        cdp.on_event = self._on_event

    async def follow(self) -> None:
        pages = [{"type": "page"}]
        await self._cdp.call(None, "Target.setDiscoverTargets", discover=True, filter=pages)
        how = {"autoAttach": True, "waitForDebuggerOnStart": False, "flatten": True}
        await self._cdp.call(None, "Target.setAutoAttach", filter=pages, **how)

    def _on_event(self, session: str | None, name: str, event: Fields) -> None:
        if name == "Target.attachedToTarget" and not event["targetInfo"].get("subtype"):
            session = str(event["sessionId"])
            self._by_session[session] = Tab(self._cdp, session, event["targetInfo"])
            for domain in ("Page", "Runtime", "Log", "Inspector"):
                self._cdp.post(session, f"{domain}.enable")
        elif name == "Target.detachedFromTarget":
            if tab := self._by_session.pop(event["sessionId"], None):
                tab.take(name, event)
        elif name == "Target.targetInfoChanged":
            for tab in self.all():
                if tab.id == event["targetInfo"]["targetId"]:
                    tab.info = event["targetInfo"]
        elif tab := self._by_session.get(session or ""):
            tab.take(name, event)
            console.take(tab.id, name, event)

    def all(self) -> list[Tab]:
        """The last to be opened or chosen comes first."""
        return list(self._by_session.values())[::-1]

    def find(self, key: str) -> Tab:
        for tab in (each for each in self.all() if each.id == key):
            return tab
        raise Refused("not_found", f"there is no tab {key[:80]!r}", "List the tabs.")

    async def front(self) -> Tab:
        """Anyone may have changed it, and Chromium tells only the pages."""
        if len(tabs := self.all()) < 2:
            return tabs[0] if tabs else await self.open()
        looks = [asyncio.create_task(_prominence(tab)) for tab in tabs]
        for look in asyncio.as_completed(looks):
            if await look == 3 and looks[0].done():
                break
        scores = [0 if look.cancel() else look.result() for look in looks]
        return self._put_first(tabs[scores.index(max(scores))])

    def _put_first(self, tab: Tab) -> Tab:
        if self._by_session.pop(tab.session, None):
            self._by_session[tab.session] = tab
        return tab

    async def focus(self, tab: Tab) -> Tab:
        await self._cdp.call(None, "Target.activateTarget", targetId=tab.id)
        return self._put_first(tab)

    async def open(self) -> Tab:
        made = await self._cdp.call(None, "Target.createTarget", url="about:blank")
        while not any(each.id == made["targetId"] for each in self.all()):
            await asyncio.sleep(0.01)
        return self.find(made["targetId"])


async def _prominence(tab: Tab) -> int:
    """3 has the focus, 2 is visible, 1 can't say, and 0 is hidden."""
    with contextlib.suppress(Refused, CdpError, asyncio.TimeoutError):
        asking = tab.value_of("document.hidden ? 0 : document.hasFocus() ? 3 : 2")
        return int(await asyncio.wait_for(asking, _GLANCE))
    return 1
