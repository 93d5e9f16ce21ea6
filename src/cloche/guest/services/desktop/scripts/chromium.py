"""Chromium's process and its profile."""

from __future__ import annotations

import contextlib
import glob
import http.client
import json
import os
import socket
from urllib.parse import urlsplit

from .answers import Fields, Refused
from .cdp import Cdp, CdpError
from .entropy_unsafe import without_fork_detection
from .programs import Program, succeeds
from .screen import Screen
from .tabs import Tabs

_PROGRAM, _USUAL_PORT = "/usr/lib/chromium/chromium", 9222
_PROFILE = os.path.expanduser("~/.config/chromium")
# It outlives its last window, so `chromium URL` always joins this one.
_FLAGS = (
    "--remote-debugging-pipe --keep-alive-for-test --no-first-run --no-default-browser-check "
    "--start-maximized --hide-crash-restore-bubble --password-store=basic --disable-breakpad "
    "--disable-background-networking --disable-component-update --disable-sync --no-pings "
    "--disable-gpu --enable-unsafe-swiftshader --disable-smooth-scrolling "
    "--enable-aggressive-domstorage-flushing --disable-field-trial-config "
    # To these, a pause would look like a hang.
    "--disable-gpu-watchdog --disable-hang-monitor "
    # No setting stops these calls home, which would keep the sandbox awake. It refuses port 1.
    "--gaia-url=https://127.0.0.1:1 --component-updater=url-source=https://127.0.0.1:1 "
    "--gcm-checkin-url=https://127.0.0.1:1 "
    # Each of these is a process that every fork would copy.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,OptimizationHints,MediaRouter,"
    "SpareRendererForSitePerProcess"
)


class Chromium:
    devtools: Fields

    def __init__(self, screen: Screen, program: Program, cdp: Cdp) -> None:
        self.screen, self.program, self.cdp, self.tabs = screen, program, cdp, Tabs(cdp)

    @classmethod
    async def start(cls, screen: Screen, with_old_tabs: bool) -> Chromium:
        has_run = _tidy_profile()
        flags = [*_FLAGS.split(), f"--remote-debugging-port={(port := _free_port())}"]
        flags += ["--restore-last-session" if has_run and with_old_tabs else "about:blank"]
        # Its own sandbox needs user namespaces, which not every engine's build gives.
        flags += [] if await succeeds("unshare", "--user", "true") else ["--no-sandbox"]
        ours, theirs = socket.socketpair()
        placing = f'exec "$@" 3<&{(fd := theirs.detach())} 4>&3'
        argv = ["bash", "-c", placing, "-", _PROGRAM, *flags]
        program = await Program.start(argv, [fd], without_fork_detection())
        chromium = cls(screen, program, await Cdp.over(ours))
        try:
            await chromium._await_window(port)
        except Exception as error:
            await chromium.close()
            why = f"{program.last_words() or error}"
            raise Refused("desktop_failed", f"Chromium did not start: {why}") from None
        return chromium

    async def _await_window(self, port: int) -> None:
        def has_window() -> bool:
            apps = [each["app"].lower() for each in self.screen.windows.all()]
            return any(each.startswith("chromium") for each in apps) or self.program.ended.done()

        await self.tabs.follow()
        await self.screen.until(has_window, "it opened no window")
        if not (path := await self.screen.within(10, lambda: _devtools_path(port))):
            raise ConnectionError("it does not listen for DevTools")
        self.devtools = {"port": port, "path": path}
        # With the keyboard in the address bar, a click there would not select what it holds.
        self.cdp.post((await self.tabs.front()).session, "Page.bringToFront")

    async def warm_up(self) -> None:
        """A first page must get a new process, or its Math.random() would be every sandbox's.

        So the blank tab's process is given a site, and there is no spare one.
        """
        tab = await self.tabs.front()
        for url in ("data:text/html,<h1>Ready</h1><input><button>Go</button>", "about:blank"):
            await tab.call("Page.navigate", url=url)
            await tab.until_loaded()
            await tab.call("Page.captureScreenshot")
        await tab.call("Page.resetNavigationHistory")
        await tab.call("Page.bringToFront")

    async def write_cookies(self) -> None:
        """It would take up to 30 s over that. After any deletion it writes them at once."""
        for tab in self.tabs.all()[:1]:
            with contextlib.suppress(CdpError):
                nothing = {"origin": "https://nowhere.invalid", "storageTypes": "cookies"}
                await self.cdp.call(tab.session, "Storage.clearDataForOrigin", **nothing)

    async def close(self) -> None:
        await self.program.kill()


def _devtools_path(port: int) -> str:
    """It has a random part. Empty while nothing answers."""
    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    ) as connection:
        try:
            connection.request("GET", "/json/version")
            return str(urlsplit(json.load(connection.getresponse())["webSocketDebuggerUrl"]).path)
        except ConnectionError:
            return ""


def _free_port() -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", _USUAL_PORT))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _tidy_profile() -> bool:
    """A stop looks like a crash to it, and a fork like another computer. Returns if it has run."""
    for stale in glob.glob(f"{_PROFILE}/Singleton*"):
        with contextlib.suppress(OSError):
            os.unlink(stale)
    path = f"{_PROFILE}/Default/Preferences"
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        with open(path) as file:
            preferences = json.load(file)
        preferences["profile"]["exit_type"] = "Normal"
        with open(f"{path}.new", "w") as file:
            json.dump(preferences, file)
        os.replace(f"{path}.new", path)
    return os.path.isdir(f"{_PROFILE}/Default")
