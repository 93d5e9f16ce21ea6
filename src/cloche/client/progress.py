"""Shows long work on standard error: bars on a terminal, and a line for each step elsewhere."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

Show = Callable[[str, float | None], None]
SETTING_UP = "cloche: first use of this engine or image, so it is being set up."


@contextlib.contextmanager
def display(opening: str | None = None) -> Iterator[Show]:
    if opening:
        print(opening, file=sys.stderr, flush=True)
    if not sys.stderr.isatty():
        yield _plain()
        return
    from rich import progress
    from rich.console import Console

    columns = ("{task.description}", progress.BarColumn(), progress.TaskProgressColumn())
    with progress.Progress(
        *columns, progress.TimeElapsedColumn(), console=Console(stderr=True)
    ) as bars:
        steps: dict[str, progress.TaskID] = {}

        def finish_all() -> None:
            for task in steps.values():
                bars.update(task, total=1, completed=1)

        def show(step: str, done: float | None) -> None:
            if step not in steps:
                finish_all()
                steps[step] = bars.add_task(step, total=None)
            if done is not None:
                bars.update(steps[step], total=1, completed=done)

        yield show
        finish_all()


def counted(pieces: Iterable[bytes], size: int, step: str, show: Show) -> Iterator[bytes]:
    done = 0
    for piece in pieces:
        show(step, min((done := done + len(piece)) / (size or 1), 1))
        yield piece


def _plain() -> Show:
    seen: set[str] = set()

    def show(step: str, done: float | None) -> None:
        if step not in seen:
            seen.add(step)
            print(f"cloche: {step}", file=sys.stderr, flush=True)

    return show


class BuildDisplay(contextlib.ExitStack):
    """Bars give way to a build's log whenever that goes on."""

    def __init__(self, on_log: Callable[[str], object] | None) -> None:
        super().__init__()
        self._on_log = on_log
        self._show: Show | None = None
        self._is_in_a_line = False

    def show(self, step: str, done: float | None) -> None:
        if not self._on_log:
            self._log("\n" * self._is_in_a_line)
            self._show = self._show or self.enter_context(display())
            self._show(step, done)

    def on_event(self, event: Mapping[str, Any]) -> None:
        self.close()
        self._show = None
        if event["type"] == "log":
            self._log(event["text"])
        elif event["type"] == "step":
            text = f"[line {event['line']}] {event['text']}{' (cached)' * event['cached']}\n"
            self._log("\n" * self._is_in_a_line + text)

    def _log(self, text: str) -> None:
        if text:
            self._is_in_a_line = not text.endswith("\n")
            self._on_log(text) if self._on_log else print(text, end="", file=sys.stderr, flush=True)
