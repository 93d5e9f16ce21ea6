"""Stops a host's machines while its lease has run out, and lets them go on when it is renewed.

It is a process of its own, so that it does so even if the server hangs or has gone.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import sys
import time
from pathlib import Path

from cloche.home import Home
from cloche.system.processes_unsafe import birth, boot_id, children_of

_GLANCE, _IDLE = 0.2, 5


def now() -> float:
    """It goes on while the machine is suspended, and is never set."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def lease_ends(home: Home) -> float:
    with contextlib.suppress(OSError, ValueError):
        boot, moment = home.lease.read_text().split()
        return float(moment) if boot == boot_id() else 0
    return 0


def set_lease(home: Home, ends: float) -> None:
    """In place and at one length, so that a full disk does not end it."""
    fd = os.open(home.lease, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        os.write(fd, f"{boot_id()} {ends:020.3f}\n".encode())
    finally:
        os.close(fd)


def has_stopped_them(home: Home) -> bool:
    return home.fenced.exists()


def is_on_watch(home: Home) -> bool:
    with home.warden_lock.open("a") as lock:
        return not _take(lock.fileno())


def _take(fd: int) -> bool:
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _signal_all(home: Home, number: signal.Signals) -> int:
    """A process before its children, so that it can start no more. Returns how many machines."""
    tops = []
    for path in home.machines.glob("*/machine.json"):
        with contextlib.suppress(OSError, ValueError, KeyError):
            record = json.loads(path.read_bytes())
            tops += [record["pid"]] * bool(
                record["pid"] and birth(record["pid"]) == record["birth"]
            )
    pending = list(tops)
    while pending:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid := pending.pop(), number)
            pending += children_of(pid)
    return len(tops)


def _watch(home: Home) -> None:
    """Until there is neither a lease nor a machine."""
    marker, last_needed = home.fenced, now()
    while now() - last_needed < _IDLE:
        if lease_ends(home) > now():
            last_needed = now()
            if marker.exists():
                _signal_all(home, signal.SIGCONT)
                marker.unlink()
        else:
            with contextlib.suppress(OSError):
                marker.touch()
            last_needed = now() if _signal_all(home, signal.SIGSTOP) else last_needed
        time.sleep(_GLANCE)


def main() -> None:
    home = Home(Path(sys.argv[1]))
    with home.warden_lock.open("a") as lock:
        # The server holds it for an instant, to see whether a warden does.
        for _ in range(20):
            if _take(lock.fileno()):
                return None if os.fork() else _watch(home)
            time.sleep(0.01)
    return None


if __name__ == "__main__":
    main()
