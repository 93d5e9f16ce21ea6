"""A small event loop. asyncio would more than double the memory that each restore copies."""

from __future__ import annotations

import os
import select
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Callback = Callable[[], object]

READ, WRITE = select.EPOLLIN, select.EPOLLOUT


class Loop:
    def __init__(self) -> None:
        self._poll = select.epoll()
        self._watched: dict[int, Callback] = {}
        self._timers: dict[Callback, float] = {}

    def watch(self, fd: int, event: int, callback: Callback) -> None:
        """One event for each descriptor. The callback may be called when nothing is ready."""
        if fd not in self._watched:
            self._poll.register(fd, event)
        self._watched[fd] = callback

    def unwatch(self, fd: int) -> None:
        if self._watched.pop(fd, None):
            self._poll.unregister(fd)

    def close(self, fd: int) -> None:
        self.unwatch(fd)
        os.close(fd)

    def after(self, seconds: float, callback: Callback) -> None:
        """A callback has one timer: this replaces any that it had."""
        self._timers[callback] = time.monotonic() + seconds

    def cancel(self, callback: Callback) -> None:
        self._timers.pop(callback, None)

    def on_child_exit(self, callback: Callback) -> None:
        """Also blocks every other signal: gVisor does not shield process 1 as Linux does."""
        wake, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGCHLD})
        self.watch(wake, READ, lambda: (os.read(wake, 4096), callback()))

    def run(self) -> None:
        while True:
            wait = -1.0
            if self._timers:
                wait = min(max(min(self._timers.values()) - time.monotonic(), 0), 3600)
            for fd, _ in self._poll.poll(wait, 64):
                if callback := self._watched.get(fd):
                    _call(callback)
            now = time.monotonic()
            for callback in [each for each, due in self._timers.items() if due <= now]:
                if self._timers.pop(callback, None):
                    _call(callback)


def _call(callback: Callback) -> None:
    # If process 1 ends, so does the user's work.
    try:
        callback()
    except Exception:
        sys.excepthook(*sys.exc_info())
