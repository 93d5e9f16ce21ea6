"""The `cloche` program."""

import gc
import sys
import warnings
from collections.abc import Callable
from functools import partial

from cloche import ClocheError, ProgramNotFoundError, ProgramNotRunnableError
from cloche.cli.display import note, plain, print_json

# As in a shell and in `docker run`, so that a command's own codes stay its own.
_OWN_FAILURE = 125
_CODES = {ProgramNotRunnableError: 126, ProgramNotFoundError: 127}
_SNAPSHOTS_VERBS = ("create", "ls", "rm", "export", "import", "list", "delete", "--help")


def main() -> None:
    words = sys.argv[1:]
    if len(words) > 1 and words[0] == "snapshot" and words[1] not in _SNAPSHOTS_VERBS:
        words.insert(1, "create")
    if words[:1] == ["audit"] and words[1:] != ["--help"] and (words[1:] or ["-"])[0][:1] == "-":
        words.insert(1, "ls")
    warnings.showwarning = lambda message, *_, **__: note(f"warning: {plain(message)}")
    try:
        _quickly_loaded(words)()
    except ClocheError as error:
        if "--json" in (words[: words.index("--")] if "--" in words else words):
            print_json({"error": {"code": error.code, "detail": error.message, "hint": error.hint}})
        note(f"{error.message}\n  hint: {error.hint}")
        sys.exit(_CODES.get(type(error), _OWN_FAILURE))


def _quickly_loaded(words: list[str]) -> Callable[[], object]:
    # httpx would load a command line of its own, with Click, Rich and Pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # Imports make no garbage, and the collector would look at all of them again at the exit.
    gc.disable()
    try:
        match words:
            # Scripts and agents run this all the time. Typer would take longer than all the rest.
            case ["exec", sandbox, "--", program, *arguments] if not sandbox.startswith("-"):
                from cloche.cli.attach import exec_plainly

                return partial(exec_plainly, sandbox, [program, *arguments])
        from cloche.cli.menu import app_for

        return partial(app_for(words[0] if words else ""), words, prog_name="cloche")
    finally:
        gc.freeze()
        gc.enable()
