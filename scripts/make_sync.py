"""Derive the SDK's plain form from its async form. With --check, fail if it is out of date."""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import unasync

CLIENT = Path(__file__).resolve().parent.parent / "src/cloche/client"
HEADER = "# Made by scripts/make_sync.py from _async/. Edit that, not this.\n"
RENAMES = {
    **{f"Async{name}": name for name in ("Sandbox", "Snapshot", "Process", "Files", "Watch")},
    **{f"Async{name}": name for name in ("Connection", "Network", "Secret", "Secrets")},
    **{f"Async{name}": name for name in ("Image", "Template", "Volume", "Events", "Webhook")},
    **{f"Async{name}": name for name in ("Ports", "Previews", "Terminal", "Tunnel", "SshKey")},
    **{f"Async{name}": name for name in ("Forward", "Socket", "Context", "Contexts")},
    **{f"Async{name}": name for name in ("Agent", "Turn", "Desktop", "Browser")},
    **{f"Async{name}": name for name in ("Team", "Key", "Usage", "Audit", "Host")},
    "AsyncBaseTransport": "BaseTransport",
    "_async": "_sync",
    "aclose": "close",
    "aclosing": "closing",
    "aiter_raw": "iter_raw",
    "aread": "read",
    "handle_async_request": "handle_request",
}
# What accepts either kind of iterable in the async form would name one kind twice.
DOUBLED = re.compile(r"(Iterable(?:\[bytes\])?)(?:, | \| )\1(?!\w)")


def derive(source: Path, scratch: str) -> str:
    rule = unasync.Rule(str(source.parent), scratch, additional_replacements=RENAMES)
    unasync.unasync_files([str(source)], [rule])
    text = HEADER + DOUBLED.sub(r"\1", Path(scratch, source.name).read_text())
    name = f"--stdin-filename={CLIENT / '_sync' / source.name}"
    for step in (["check", "--select=I", "--fix", "--quiet"], ["format"]):
        command = [sys.executable, "-m", "ruff", *step, name]
        text = subprocess.run(
            command, input=text, capture_output=True, text=True, check=True
        ).stdout
    return text


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for source in sorted((CLIENT / "_async").glob("*.py")):
            target, text = CLIENT / "_sync" / source.name, derive(source, scratch)
            if "--check" not in sys.argv:
                target.write_text(text)
            elif not target.exists() or target.read_text() != text:
                sys.exit(f"{target} is out of date: run scripts/make_sync.py")


if __name__ == "__main__":
    main()
