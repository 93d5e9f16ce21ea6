"""What all tabs have logged. It outlasts a crash of Chromium."""

from __future__ import annotations

import collections
import itertools
import json
import time

from .answers import Fields

_MAX_ENTRIES, _MAX_TEXT = 2000, 8000
_LEVELS = {"verbose": "debug", "assert": "error"} | {
    name: name for name in ("debug", "info", "warning", "error")
}
# So that ids go on rising after a stop.
_numbers = itertools.count(int(time.time() * 1000))
entries: collections.deque[Fields] = collections.deque(maxlen=_MAX_ENTRIES)


def _shown(value: Fields) -> str:
    """Much as DevTools shows a value on one line."""
    if value["type"] == "string":
        return str(value["value"])
    if (preview := value.get("preview")) and value.get("subtype") in (None, "array"):
        is_array = value.get("subtype") == "array"
        parts = [
            ("" if is_array else f"{each['name']}: ") + each.get("value", "...")
            for each in preview["properties"]
        ]
        inner = ", ".join(parts + ["..."] * preview["overflow"])
        return f"[{inner}]" if is_array else f"{{{inner}}}"
    return value.get("description") or (
        json.dumps(value["value"]) if "value" in value else "undefined"
    )


def exception(details: Fields) -> str:
    return (_shown(details["exception"]) if "exception" in details else details["text"])[:_MAX_TEXT]


def take(tab: str, name: str, event: Fields) -> None:
    if name == "Runtime.consoleAPICalled":
        frames = event.get("stackTrace", {}).get("callFrames") or [{}]
        level, text, source = event["type"], " ".join(map(_shown, event["args"])), frames[0]
    elif name == "Runtime.exceptionThrown":
        source = event["exceptionDetails"]
        level, text = "error", f"Uncaught {exception(source)}"
    elif name == "Log.entryAdded":
        source = event["entry"]
        level, text = source["level"], source["text"]
    else:
        return
    own = {
        "id": next(_numbers),
        "time": time.time(),
        "tab": tab,
        "level": _LEVELS.get(level, "log"),
    }
    entries.append(own | {"text": text[:_MAX_TEXT], "url": source.get("url", "")[:2000] or None})
