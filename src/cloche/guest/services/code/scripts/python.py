"""Starts ipykernel under the image's own Python, of any version that ipykernel runs on."""

from __future__ import annotations

import io
import json
import os
import re
import sys
from typing import Any

MAX_ROWS, MAX_CELLS = 1000, 100_000


def frame_as_json(frame: Any) -> Any:
    shown = frame.head(min(MAX_ROWS, MAX_CELLS // max(len(frame.columns), 1)))
    try:
        text = shown.to_json(orient="split", date_format="iso", default_handler=str)
    except (ValueError, OverflowError):
        return None
    return {**json.loads(text), "rows": len(frame)}


def show_help(shell: Any, data: Any, **_: Any) -> None:
    text = data.get("text/plain", "") if isinstance(data, dict) else data
    print(re.sub(r"\x1b\[[0-9;]*m", "", text))


def reopen_streams() -> None:
    """The kernel flushes them after each piece of code, and never answers if that fails."""
    for fd, name in ((1, "stdout"), (2, "stderr")):
        if getattr(getattr(sys, name), "closed", False):
            raw = io.FileIO(fd, "w", closefd=False)
            setattr(sys, name, io.TextIOWrapper(raw, "utf-8", write_through=True))


def main(connection_file: str) -> None:
    if sys.path[0] == os.path.dirname(__file__):
        del sys.path[0]
    # Nothing here talks to its debugger, which is slow to import.
    sys.modules["debugpy"] = None  # type: ignore[assignment]
    try:
        from ipykernel.kernelapp import IPKernelApp
    except ImportError as error:
        sys.exit(f"Python needs ipykernel: run `pip install ipykernel` in the sandbox ({error})")
    finally:
        del sys.modules["debugpy"]

    # Output goes straight to the pipes, in order with that of subprocesses, and survives a crash.
    app = IPKernelApp.instance(outstream_class=None)
    options = [
        "--HistoryManager.enabled=False",
    ]
    options.append(f"--ipython-dir={os.path.dirname(connection_file)}")
    app.initialize(["-f", connection_file, "--log-level=ERROR", *options])
    as_json = app.shell.display_formatter.formatters["application/json"]
    for module in ("pandas", "pandas.core.frame"):
        as_json.for_type_by_name(module, "DataFrame", frame_as_json)
    app.shell.set_hook("show_in_pager", show_help, priority=0)
    app.shell.events.register("post_execute", reopen_streams)
    sys.argv[1:] = []
    app.start()


if __name__ == "__main__":
    main(sys.argv[1])
