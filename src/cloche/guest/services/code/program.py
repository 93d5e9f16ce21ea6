"""Runs the host's pieces of code in turn, and stops those that take too long."""

from __future__ import annotations

import os
import shutil
from collections import deque
from functools import partial

from cloche.guest.loop import Loop
from cloche.guest.services.child import Failure, all_pids, leave
from cloche.guest.services.code.javascript import JavaScript
from cloche.guest.services.code.jupyter import Jupyter
from cloche.guest.services.code.kernel import Changes, Kernel
from cloche.guest.services.code.run import Run
from cloche.guest.services.code.shell import Shell
from cloche.guest.services.lines import Events, Message, take_requests

_KERNELS = {"python": Jupyter, "javascript": JavaScript, "shell": Shell}
_START_DEADLINE, _ATTEMPTS, _BETWEEN_ATTEMPTS = 300, 3, 1
_MAX_WAITING, _REMEMBERED = 256, 4096
_GOES_ON = "the code has ignored its interrupt, and goes on. Wait for it, or restart the context"


class Context:
    def __init__(self, loop: Loop, kernel: Kernel) -> None:
        self._loop, self._kernel, self._events = loop, kernel, Events(loop)
        self._waiting: deque[Run] = deque()
        self._seen: deque[str] = deque(maxlen=_REMEMBERED)
        self._timers: dict[Run, partial[None]] = {}
        self._env: dict[str, str] | None = None
        self._earlier_pids: set[int] = set()
        self._attempt = self._count = 0
        kernel.on_ready, kernel.on_done, kernel.on_death = self._ready, self._done, self.die
        loop.after(_START_DEADLINE, self._give_up)

    def _give_up(self) -> None:
        self._kernel.child.signal(9, set())

    def _ready(self) -> None:
        self._loop.cancel(self._give_up)
        take_requests(self._loop, self._on_request)

    def _on_request(self, request: Message) -> None:
        if request["op"] == "interrupt":
            for run in [*self._waiting, *filter(None, [self._kernel.run])]:
                if request.get("only") in (None, run.id):
                    self._stop(run, "interrupted")
        elif request["id"] in self._seen:
            self._events.tell(request["id"], "again")
        else:
            self._seen.append(request["id"])
            self._accept(Run(self._events, request))

    def _accept(self, run: Run) -> None:
        self._count += run.request.get("counts", 1)
        reason = run.request["restart_reason"]
        self._events.tell(run.id, "start", restart_reason=reason, number=self._count)
        if len(self._waiting) >= _MAX_WAITING:
            run.fail("ContextBusy", f"{_MAX_WAITING} pieces of code are waiting already", "")
        if run.request["code"] is None or len(self._waiting) >= _MAX_WAITING:
            self._changes(run.request["env"]) if self._env is None else None
            run.end()
            return
        if timeout := run.request["timeout"]:
            self._timers[run] = partial(self._stop, run, "timeout")
            self._loop.after(timeout, self._timers[run])
        self._waiting.append(run)
        self._next()

    def _changes(self, env: dict[str, str]) -> Changes:
        """What the host has changed since the last run. The first has what it started with."""
        last, self._env = env if self._env is None else self._env, env
        return {name: env.get(name) for name in last | env if env.get(name) != last.get(name)}

    def _next(self) -> None:
        if self._waiting and not self._kernel.run:
            self._kernel.child.drain()
            run = self._kernel.run = self._waiting.popleft()
            self._earlier_pids = all_pids()
            try:
                self._kernel.execute(run.request["code"], self._changes(run.request["env"]))
            except (Failure, OSError) as error:
                run.fail("OSError", f"the interpreter could not be given the code: {error}", "")
                self._done(None)

    def _stop(self, run: Run, reason: str) -> None:
        run.stopped_for = run.stopped_for or reason
        if run is self._kernel.run:
            self._attempt = 0
            self._insist()
        else:
            self._waiting.remove(run)
            self._forget_timer(run)
            name = "TimeoutError" if reason == "timeout" else "Interrupted"
            run.fail(name, "the code did not start: the context was busy with earlier code", "")
            run.report(reason, None)

    def _insist(self) -> None:
        """An interpreter is never killed unasked, since it holds the user's variables."""
        if not (run := self._kernel.run):
            return
        if self._attempt < _ATTEMPTS:
            self._kernel.interrupt(self._attempt, self._earlier_pids)
            self._attempt += 1
            self._loop.after(_BETWEEN_ATTEMPTS, self._insist)
        elif not run.has_ended:
            run.pass_on_the_rest()
            run.fail(
                "TimeoutError" if run.stopped_for == "timeout" else "Interrupted", _GOES_ON, ""
            )
            run.report(run.stopped_for or "", None)

    def _forget_timer(self, run: Run) -> None:
        if timer := self._timers.pop(run, None):
            self._loop.cancel(timer)

    def _done(self, exit_code: int | None) -> None:
        if run := self._kernel.run:
            self._kernel.child.drain()
            self._kernel.run = None
            self._loop.cancel(self._insist)
            self._forget_timer(run)
            run.end(exit_code)
            self._next()

    def die(self, code: int, last_words: str = "") -> None:
        if (run := self._kernel.run) and not run.has_ended:
            run.pass_on_the_rest()
        self._events.flush()
        shutil.rmtree(self._kernel.folder, ignore_errors=True)
        leave(code, last_words or self._kernel.child.last_words())


def main(arguments: list[str]) -> None:
    # In memory, so that it shows in no diff and works on a full disk.
    folder, loop = f"/dev/shm/.cloche-{os.urandom(4).hex()}", Loop()
    context = Context(loop, kernel := _KERNELS[arguments[0]](loop, folder))
    try:
        os.mkdir(folder, 0o700)
        kernel.start()
    except (Failure, OSError) as error:
        context.die(127, str(error))
    loop.run()
