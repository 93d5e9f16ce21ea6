"""Shows set-up on standard error: bars on a terminal, and a line for each step elsewhere."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

Show = Callable[[str, float | None], None]
_OPENING = "cloche: first use of this engine or image, so it is being set up."


@contextlib.contextmanager
def setup_display() -> Iterator[Show]:
    print(_OPENING, file=sys.stderr, flush=True)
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


def _plain() -> Show:
    seen: set[str] = set()

    def show(step: str, done: float | None) -> None:
        if step not in seen:
            seen.add(step)
            print(f"cloche: {step}", file=sys.stderr, flush=True)

    return show
