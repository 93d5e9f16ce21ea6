"""Debian's Chromium, headless, on the host. It can reach loopback alone."""

import contextlib
import os

from playwright.sync_api import sync_playwright

from .programs import need

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync", "--no-proxy-server"]
QUIET += ["--host-resolver-rules=MAP *localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextlib.contextmanager
def launched():
    path = need(chromium="chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=QUIET, chromium_sandbox=bool(os.geteuid())
        )
