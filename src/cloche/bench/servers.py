"""Servers that exist for one benchmark, so that the user's own sandboxes are left alone."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from cloche import Sandbox
from cloche.client import autostart
from cloche.client._sync.connection import Connection
from cloche.config import load_config
from cloche.errors import ServerUnavailableError
from cloche.home import Home


@contextlib.contextmanager
def private_server(
    source: Home, folder: Path, engine: str, more_settings: list[str]
) -> Iterator[None]:
    """Inside the block, the SDK talks to it. A folder that is used again keeps its images."""
    home = Home(folder)
    home.create()
    if not home.assets.is_symlink():
        home.assets.symlink_to(source.assets)
    settings = load_config(source.config)
    chosen = {"gvisor.runsc": settings.gvisor.runsc, "microvm.qemu": settings.microvm.qemu}
    lines = [f"{key} = {json.dumps(str(path))}" for key, path in chosen.items() if path]
    lines += [f"microvm.allow_emulation = {json.dumps(settings.microvm.allow_emulation)}"]
    home.config.write_text("\n".join([*lines, *more_settings]))
    with mock.patch.dict(
        os.environ, CLOCHE_HOME=str(folder), CLOCHE_URL="", CLOCHE_TEAM="", CLOCHE_ENGINE=engine
    ):
        try:
            Sandbox.create().delete()
            yield
        finally:
            for box in Sandbox.list(state=("running", "failed")):
                box.delete()
            autostart.stop_server(home)


def server_info() -> dict[str, Any]:
    return Connection().call("GET", "/v1/server")


def wait_until_quiet() -> None:
    """Neither side of a comparison should share the CPU with a refill or a clean-up."""
    deadline = time.monotonic() + 60
    while server_info()["filling"]:
        if time.monotonic() > deadline:
            raise ServerUnavailableError("the pool does not fill", "Run `cloche doctor`.")
        time.sleep(0.05)
    time.sleep(0.1)
