"""Shell: the image's bash, which reports its state after each command.

A command may end the shell, by `exit`, `exec`, `set -e` or a signal. The next gets a new shell in
the last state that was reported.
"""

from __future__ import annotations

import os
import shlex
import signal

from cloche.guest.services.child import Outlet
from cloche.guest.services.code.kernel import SCRIPTS, Changes, Kernel
from cloche.guest.services.lines import Lines, write_all

_REPORTS = 62
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)


class Shell(Kernel):
    def start(self) -> None:
        self._state = b""
        self._outlets: list[Outlet] = []
        self._start_bash()
        self.on_ready()

    def _start_bash(self) -> None:
        theirs = {}
        theirs[0], self._input = os.pipe()
        reports, theirs[_REPORTS] = os.pipe()
        self._reports = Lines(self.loop, reports, self._on_report, ending=b"\0")
        self.child.start(["bash", "--norc"], theirs, {} if self._state else os.environ)
        state = self._written("state", self._state)
        write_all(self._input, f". {SCRIPTS}/shell.bash; . {state} 2>/dev/null || :\n".encode())

    def _written(self, name: str, content: bytes) -> str:
        os.makedirs(self.folder, 0o700, exist_ok=True)
        with open(path := f"{self.folder}/{name}", "wb") as file:
            file.write(content)
        return path

    def execute(self, code: str, changes: Changes) -> None:
        """Each command has its own pipes, so an earlier one's daemon adds nothing to its output."""
        if not self.child.pid:
            self._start_bash()
        line = ""
        if changes:
            words = (
                f"unset -v {shlex.quote(name)}"
                if value is None
                else f"export {shlex.quote(f'{name}={value}')}"
                for name, value in changes.items()
            )
            line += f". {self._written('env', _raw(chr(10).join(words)))} || :; "
            # The changes are sent once, and this command may end the shell without a report.
            line += "__cloche_report || :; "
        command = self._written("command", _raw(code))
        self._outlets = [Outlet(self.loop, name, super().heard) for name in ("stdout", "stderr")]
        out, err = (f"/proc/{os.getpid()}/fd/{each.theirs}" for each in self._outlets)
        line += f"\\builtin . {command} </dev/null >|{out} 2>|{err}; "
        line += "__cloche_report $? || \\builtin exit\n"
        write_all(self._input, line.encode())

    def heard(self, stream: str, data: bytes) -> None:
        """The shell's own errors are of these lines, and not of the user's."""
        if stream == "stdout":
            super().heard(stream, data)

    def interrupt(self, attempt: int, spared: set[int]) -> None:
        self.child.signal(_SIGNALS[attempt], spared)

    def _on_report(self, report: bytes | None) -> None:
        state, _, code = (report or b"").rpartition(b"\n")
        if report is None:
            self.child.signal(signal.SIGKILL, set())
        self._state = state or self._state
        if code.isdigit():
            self._finish(int(code))

    def exited(self, code: int) -> None:
        run, reports = self.run, self._reports
        os.close(self._input)
        reports.drain()
        if self.run is run:
            self._finish(code)

    def _finish(self, code: int) -> None:
        while self._outlets:
            (outlet := self._outlets.pop(0)).drain()
            outlet.on_output = lambda stream, data: None
            os.close(outlet.theirs)
        self.on_done(code)


def _raw(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
