"""Joins a command in a sandbox to this process's own streams, terminal and signals."""

from __future__ import annotations

import base64
import contextlib
import os
import select
import shutil
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from cloche import Chunk, ClocheError, Process, Sandbox, Terminal
from cloche.cli.display import note, print_json, write

_LEAVE, _INTERRUPT = b"\x1d", b"\x03"
_WHY = {
    "timeout": "the command ran past its time-out, and was killed",
    "out_of_memory": "the command ran out of memory, and was killed",
    "process_limit": "the command made too many processes, and was killed",
}


def run_attached(
    box: Sandbox, cmd: str | list[str], *, tty: bool, no_stdin: bool, as_json: bool, **options: Any
) -> int:
    """Returns the command's exit code."""
    feeds = not no_stdin and (tty or _stdin_is_piped())
    if tty and "TERM" in os.environ:
        options["env"] = {"TERM": os.environ["TERM"], **options.get("env", {})}
    cols, rows = shutil.get_terminal_size()
    process = box.start(cmd, stdin=feeds, pty=tty, rows=rows, cols=cols, **options)
    with contextlib.ExitStack() as stack:
        if tty and feeds and os.isatty(0):
            stack.enter_context(_raw_terminal())
        stack.enter_context(_signals_passed_on(process, tty))
        stack.callback((ended := threading.Event()).set)
        if feeds:
            _in_thread(lambda: _feed(process, ended))
        if as_json:
            return _print_result(process)
        try:
            for chunk in process.output():
                show(chunk)
        except BrokenPipeError:
            process.kill()
            raise
    if why := _WHY.get(process.end_reason or ""):
        note(why)
    assert process.exit_code is not None
    return process.exit_code


def exec_plainly(sandbox: str, argv: list[str]) -> NoReturn:
    """`cloche exec` with no flags. An interrupt or a closed pipe ends it as under Typer."""
    try:
        sys.exit(run_attached(Sandbox.get(sandbox), argv, tty=False, no_stdin=False, as_json=False))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(1)


def view(terminal: Terminal, read_only: bool) -> int:
    """Returns the command's exit code, or 0 if it is left running."""

    def fit(*_: object) -> None:
        _in_thread(lambda: terminal.resize(*reversed(shutil.get_terminal_size())))

    def type_on() -> None:
        with contextlib.suppress(OSError):
            while data := os.read(0, 1 << 16):
                typed, leaves, _ = data.partition(_LEAVE)
                if typed and not read_only:
                    terminal.write(typed)
                if leaves or (read_only and _INTERRUPT in data):
                    terminal.close()
                    return

    with _raw_terminal() if os.isatty(0) else contextlib.nullcontext():
        if os.isatty(1) and not read_only:
            fit()
            if sys.platform != "win32":
                signal.signal(signal.SIGWINCH, fit)
        _in_thread(type_on)
        for data in terminal:
            write("stdout", data)
    if terminal.exit_code is None:
        print(file=sys.stderr)
        note(f"{terminal.process_id} is still running")
    return terminal.exit_code or 0


def show(chunk: Chunk) -> None:
    if chunk.skipped:
        note(f"{chunk.skipped} bytes of output are no longer kept")
    write(chunk.stream, chunk.data)


def _print_result(process: Process) -> int:
    result = process.wait()
    names = ("process_id", "exit_code", "signal", "end_reason", "stdout", "stderr", "truncated")
    fields = {name: getattr(result, name) for name in names}
    for name, raw in (("stdout", result.stdout_bytes), ("stderr", result.stderr_bytes)):
        if fields[name].encode() != raw:
            fields[f"{name}_base64"] = base64.b64encode(raw).decode()
    print_json(fields)
    return result.exit_code


def _stdin_is_piped() -> bool:
    return sys.stdin is not None and not stat.S_ISCHR(os.fstat(0).st_mode)


def _in_thread(work: Callable[[], None]) -> None:
    """Its failure is no news: the command has ended, or the main thread meets the same error."""

    def quietly() -> None:
        with contextlib.suppress(ClocheError):
            work()

    threading.Thread(target=quietly, daemon=True).start()


def _feed(process: Process, ended: threading.Event) -> None:
    """What is typed after the command's end is left for whoever asks next."""
    with contextlib.suppress(OSError):
        while True:
            if sys.platform != "win32":
                select.select([0], [], [])
            if ended.is_set() or not (data := os.read(0, 1 << 20)):
                break
            process.write(data)
    process.close_stdin()


@contextlib.contextmanager
def _signals_passed_on(process: Process, tty: bool) -> Iterator[None]:
    """The first interrupt is the command's to handle. A second kills it."""
    seen: list[int] = []

    def pass_on(number: int, _: object) -> None:
        _in_thread(process.kill if seen else lambda: process.signal(number))
        seen.append(number)

    before = {number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)}
    if tty and sys.platform != "win32":
        signal.signal(
            signal.SIGWINCH,
            lambda *_: _in_thread(lambda: process.resize(*reversed(shutil.get_terminal_size()))),
        )
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _raw_terminal() -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    import termios
    import tty

    settings = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, settings)
