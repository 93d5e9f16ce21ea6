"""Finds an element, waits until it can be used, and clicks or fills it."""

from __future__ import annotations

import asyncio
import contextlib
from pathlib import Path

from .answers import Fields, Refused, invalid
from .cdp import CdpError
from .tabs import Tab, result_of

_SCRIPT = Path(__file__).with_name("elements.js").read_text()
_FORMS = "Give a CSS selector, text=WORDS, or ref=NUMBER from the accessibility tree."
_POLL, _GROUP = 0.1, "cloche"


class Element:
    """`lack` is why it can't be used yet."""

    def __init__(self, tab: Tab, selector: str) -> None:
        self._tab, self._selector = tab, selector.strip()
        self.lack: str | None = None

    async def _find(self) -> str | None:
        tab, selector = self._tab, self._selector
        if selector.startswith("ref="):
            with contextlib.suppress(CdpError, ValueError):
                if (number := int(selector[4:])) in tab.refs:
                    found = await tab.call(
                        "DOM.resolveNode", backendNodeId=number, objectGroup=_GROUP
                    )
                    return str(found["object"]["objectId"])
            hint = "Read the accessibility tree again."
            raise Refused("element_not_found", f"the page has no {selector[:80]}", hint)
        document = await tab.call("Runtime.evaluate", expression="document", objectGroup=_GROUP)
        reply = await self._run(document["result"]["objectId"], "find(value)", selector)
        if "exceptionDetails" in reply:
            raise invalid(f"{selector[:200]!r} is not a selector", _FORMS)
        return reply["result"].get("objectId")  # type: ignore[no-any-return]

    async def _run(self, this: str, call: str, value: str) -> Fields:
        function = f"function (value) {{ return (\n{_SCRIPT}).{call} }}"
        how = {"functionDeclaration": function, "arguments": [{"value": value}]}
        return await self._tab.call("Runtime.callFunctionOn", objectId=this, **how)

    async def _ready(self, call: str, value: str = "") -> tuple[str, bool]:
        """Its object, and whether it waits to be typed into."""
        while True:
            # The page may be replaced at any time.
            with contextlib.suppress(CdpError):
                await self._tab.call("Runtime.releaseObjectGroup", objectGroup=_GROUP)
                if not (this := await self._find()):
                    self.lack = "nothing matches it"
                elif (why := result_of(await self._run(this, call, value))["value"]) in (
                    "",
                    "type",
                ):
                    self.lack = None
                    return this, bool(why)
                else:
                    self.lack = why[:1000]
            await asyncio.sleep(_POLL)

    async def click(self, button: str, count: int) -> None:
        this, _ = await self._ready("aim(this)")
        quads = (await self._tab.call("DOM.getContentQuads", objectId=this))["quads"]
        quad = next((it for it in quads if it[0] != it[4] and it[1] != it[5]), quads[0])
        place = {"x": sum(quad[::2]) / 4, "y": sum(quad[1::2]) / 4}
        await self._tab.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        for number in range(1, count + 1):
            for kind in ("mousePressed", "mouseReleased"):
                event = {"type": kind, "button": button, "clickCount": number}
                await self._tab.call("Input.dispatchMouseEvent", **event, **place)

    async def fill(self, text: str, submit: bool) -> None:
        if (await self._ready("prepare(this, value)", text))[1]:
            await (
                self._tab.call("Input.insertText", text=text) if text else self._press("Delete", 46)
            )
        if submit:
            await self._press("Enter", 13, text="\r")

    async def _press(self, name: str, code: int, **more: str) -> None:
        key = {"key": name, "code": name, "windowsVirtualKeyCode": code}
        await self._tab.call("Input.dispatchKeyEvent", type="keyDown", **key, **more)
        await self._tab.call("Input.dispatchKeyEvent", type="keyUp", **key)

    def not_found(self, seconds: float) -> Refused:
        message = f"{self._selector[:200]!r} could not be used in {seconds:g} s: {self.lack}"
        return Refused("element_not_found", message, _FORMS)
