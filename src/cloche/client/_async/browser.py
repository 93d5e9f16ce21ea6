"""A sandbox's Chromium."""

from __future__ import annotations

import re
import time
from typing import Any

from cloche.client._async.connection import AsyncConnection
from cloche.client.messages import Json, segment
from cloche.client.runners import AsyncRunner
from cloche.errors import InvalidArgumentError, WaitTimeoutError
from cloche.results import from_json
from cloche.screens import AccessibilityNode, AccessibilityTree, ConsoleEntry, Download, Tab

Selector = str | AccessibilityNode
_NUMBER = re.compile(r" \(\d+\)(?=\.|$)")


class AsyncBrowser:
    """What concerns a page acts on the tab that is in front. A `timeout` is 30 s by default.

    A selector is CSS, "text=WORDS", or a node of the accessibility tree or its "ref=NUMBER".
    """

    def __init__(self, connection: AsyncConnection, sandbox_path: str) -> None:
        self._connection, self._path = connection, f"{sandbox_path}/browser"
        self._awaited: list[Download] = []

    async def _get(self, route: str, **query: object) -> Json:
        return await self._connection.call("GET", self._path + route, query=query)

    async def _post(self, route: str, **body: object) -> Json:
        """It is never sent twice, since a second click is another click."""
        return await self._connection.call("POST", self._path + route, body=body, repeatable=False)

    async def _link(self, expires_in: float | None) -> Json:
        body = {"expires_in": expires_in}
        return await self._connection.call("POST", f"{self._path}/links", body=body)

    async def cdp_url(self, *, expires_in: float | None = None) -> str:
        """For Playwright or Puppeteer, good for a day by default. previews.revoke() ends it."""
        return str((await self._link(expires_in))["url"])

    async def goto(
        self, url: str, *, new_tab: bool = False, wait: bool = True, timeout: float | None = None
    ) -> Tab:
        """Returns when the page has loaded, or with wait=False when it has begun to."""
        how = {"new_tab": new_tab, "wait": wait, "timeout": timeout}
        return from_json(Tab, await self._post("/goto", url=url, **how))

    async def click(
        self,
        selector: Selector,
        *,
        button: str = "left",
        count: int = 1,
        timeout: float | None = None,
    ) -> Tab:
        """Waits until the element can be clicked, and then for any page that it leads to."""
        how = {"button": button, "count": count, "timeout": timeout}
        return from_json(Tab, await self._post("/click", selector=_text_of(selector), **how))

    async def fill(
        self, selector: Selector, text: str, *, submit: bool = False, timeout: float | None = None
    ) -> Tab:
        """Replace a field's text, or choose a list's option. `submit` then presses Enter."""
        how = {"text": text, "submit": submit, "timeout": timeout}
        return from_json(Tab, await self._post("/fill", selector=_text_of(selector), **how))

    async def evaluate(self, script: str, *, timeout: float | None = None) -> Any:
        """The value of some JavaScript, as JSON has it. A promise is awaited."""
        return (await self._post("/evaluate", script=script, timeout=timeout))["value"]

    async def answer_dialog(self, accept: bool = True, text: str | None = None) -> Tab:
        """An alert, a confirm or a prompt, which holds its page until then."""
        return from_json(Tab, await self._post("/dialog", accept=accept, text=text))

    async def screenshot(
        self,
        *,
        full_page: bool = False,
        format: str = "png",
        quality: int | None = None,
        scale: float | None = None,
        timeout: float | None = None,
    ) -> bytes:
        """Of the page alone: a "png" or a "jpeg"."""
        how = {"full_page": full_page, "format": format, "quality": quality, "scale": scale}
        return await self._connection.read(f"{self._path}/screenshot", timeout=timeout, **how)

    async def text(self, *, timeout: float | None = None) -> str:
        """What a reader sees, as far as 4 million characters."""
        return str((await self._get("/text", timeout=timeout))["text"])

    async def accessibility_tree(self, *, timeout: float | None = None) -> AccessibilityTree:
        tree = await self._get("/accessibility", timeout=timeout)
        nodes = [from_json(AccessibilityNode, each) for each in tree["nodes"]]
        return AccessibilityTree(nodes=nodes, truncated=tree["truncated"])

    async def console(self, *, after: int = 0) -> list[ConsoleEntry]:
        """Of all tabs, after the entry with that id. Uncaught errors and failed requests too."""
        found = await self._connection.items(f"{self._path}/console", after=after)
        return [from_json(ConsoleEntry, each) for each in found]

    async def downloads(self) -> list[Download]:
        """The files in ~/Downloads, the oldest first."""
        found = await self._connection.items(f"{self._path}/downloads")
        return [from_json(Download, each) for each in found]

    async def wait_for_download(self, name: str | None = None, timeout: float = 60) -> Download:
        """The latest that this object has not given before, once all such are done.

        The name "a.csv" also stands for "a (1).csv", which is what a second one is called.
        """
        give_up = time.monotonic() + timeout
        while True:
            found = [each for each in await self.downloads() if each not in self._awaited]
            found = [it for it in found if name in (None, it.name, _NUMBER.sub("", it.name))]
            if found and all(each.done for each in found):
                self._awaited += found
                return found[-1]
            if time.monotonic() > give_up:
                hint = "downloads() lists those that have begun."
                raise WaitTimeoutError(f"the download was not done in {timeout:g} s", hint)
            await AsyncRunner.sleep(0.1)

    async def tabs(self) -> list[Tab]:
        """The front one first."""
        return [from_json(Tab, each) for each in await self._connection.items(f"{self._path}/tabs")]

    def _of(self, tab: str | Tab) -> str:
        return f"{self._path}/tabs/{segment(tab.id if isinstance(tab, Tab) else tab)}"

    async def focus(self, tab: str | Tab) -> Tab:
        return from_json(Tab, await self._connection.call("POST", f"{self._of(tab)}/focus"))

    async def close_tab(self, tab: str | Tab) -> None:
        await self._connection.call("DELETE", self._of(tab))


def _text_of(selector: Selector) -> str:
    if isinstance(selector, AccessibilityNode) and selector.ref is None:
        raise InvalidArgumentError(f"{selector} is not an element", 'Give "text=WORDS".')
    return f"ref={selector.ref}" if isinstance(selector, AccessibilityNode) else selector
