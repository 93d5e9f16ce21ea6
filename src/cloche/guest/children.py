"""Starts processes as a user, and reaps everything that ends."""

from __future__ import annotations

import errno
import os
import signal
import threading

from cloche.guest.accounts import Account
from cloche.guest.family import Family
from cloche.guest.linux_unsafe import pressure, set_real_ids
from cloche.guest.loop import Loop
from cloche.guest.refusal import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

UMASK = 0o022


class Children:
    def __init__(self, loop: Loop, new_family: Callable[[str], Family]) -> None:
        self.families: dict[str, Family] = {}
        self.new_family = new_family
        self._loop = loop
        self._when_none: Callable[[], object] | None = None
        self._watchers: dict[int, tuple[Callable[[int], None], Callable[[], None]]] = {}
        loop.on_child_exit(self._reap)

    def spawn(
        self,
        argv: Sequence[str],
        *,
        account: Account,
        cwd: str,
        env: dict[str, str],
        stdio: Sequence[int | str],
        family: Family,
        on_exit: Callable[[int], None],
        on_stop: Callable[[], None] = lambda: None,
        umask: int = UMASK,
    ) -> int:
        """`stdio` holds descriptors, or paths: opening a terminal makes it the controlling one.

        posix_spawn is three times as fast as fork under gVisor, but can set no user or folder.
        So this thread takes them on, and the child makes the real ids its effective ones.
        """
        actions = [
            (os.POSIX_SPAWN_OPEN, target, source, os.O_RDWR, 0)
            if isinstance(source, str)
            else (os.POSIX_SPAWN_DUP2, source, target)
            for target, source in enumerate(stdio)
        ]
        self.families[family.name] = family
        try:
            os.chdir(cwd)
            if umask != UMASK:
                os.umask(umask)
            program = _locate(argv[0], env.get("PATH", ""))
            with family:
                set_real_ids(account.uid, account.gid, list(account.groups()))
                pid = _spawn(program, argv, env, actions)
        except Exception:
            self._sweep()
            raise
        finally:
            set_real_ids(0, 0, [])
            if umask != UMASK:
                os.umask(UMASK)
            os.chdir("/")
        self._watchers[pid] = (on_exit, on_stop)
        return pid

    def family_of(self, pid: int) -> Family | None:
        return next((each for each in self.families.values() if pid in each.pids()), None)

    def _reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
            except ChildProcessError:
                break
            if not pid:
                break
            if pid in self._watchers and os.WIFSTOPPED(status):
                # SIGSTOP is no user's Ctrl-Z, and may be that of a standstill.
                if os.WSTOPSIG(status) != signal.SIGSTOP:
                    self._watchers[pid][1]()
            elif pid in self._watchers:
                self._watchers.pop(pid)[0](os.waitstatus_to_exitcode(status))
        # A parent that was killed in the middle of a fork leaves a child that the kill never saw.
        for family in self.families.values():
            if family.killed_for:
                family.kill(family.killed_for)
        self._loop.after(0.05, self._sweep)

    def _sweep(self) -> None:
        for family in list(self.families.values()):
            if family.remove_if_empty():
                del self.families[family.name]
        # Root can take a process out of its family, but not out of the kernel's count.
        if self._when_none and not self.families and pressure()[2] <= threading.active_count():
            callback, self._when_none = self._when_none, None
            callback()

    def when_none(self, callback: Callable[[], object]) -> None:
        """Once the agent is the only process. It replaces any that still waits."""
        self._when_none = callback
        self._sweep()


def _locate(name: str, path: str) -> str:
    if "/" in name:
        return name
    for folder in path.split(":"):
        if os.access(candidate := f"{folder or '.'}/{name}", os.X_OK) and os.path.isfile(candidate):
            return candidate
    raise Refusal("program_not_found", f"{name!r} is not on the sandbox's PATH")


def _spawn(
    program: str, argv: Sequence[str], env: dict[str, str], actions: Sequence[tuple[object, ...]]
) -> int:
    try:
        return os.posix_spawn(
            program,
            list(argv),
            env,
            file_actions=actions,
            setsid=True,
            resetids=True,
            setsigmask=(),
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.ENOMEM, errno.EMFILE):
            raise
        if not os.path.exists(program):
            raise Refusal("program_not_found", f"the sandbox has no program {program!r}") from None
        why = "its interpreter is missing" if error.errno == errno.ENOENT else error.strerror
        raise Refusal("program_not_runnable", f"{program!r} can't be run: {why}") from None
