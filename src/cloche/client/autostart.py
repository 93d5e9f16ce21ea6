"""Starts this user's server in the background, when none answers."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx

from cloche.errors import ConfigError, ServerUnavailableError, error_from_code
from cloche.home import Home

_DEADLINE, _DEADLINE_WITH_PAUSES = 120, 3600
_starting = threading.Lock()
# The shell leaves at once, so the server is nobody's child, and outlives its first client.
_DETACHED = ["sh", "-c", '"$@" &', "sh"]
# Not `-m`, which would put the working folder first on the path. Loading makes little garbage, and
# looking for it would take a quarter of the time.
_PROGRAM = (
    "import gc, sys; gc.disable(); sys.path[0] = sys.argv[1]; "
    "from cloche.server.process import main; main()"
)


def is_listening(home: Home) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(home.socket_address()) == 0


def is_locked(home: Home) -> bool:
    """Whether a server lives, even one that is only starting or stopping."""
    import fcntl

    try:
        with home.lock.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def ensure_server(home: Home) -> None:
    with _starting:
        deadline = time.monotonic() + _DEADLINE
        while not is_listening(home):
            if time.monotonic() > deadline:
                raise ServerUnavailableError("the server does not answer", f"See {home.log}.")
            if is_locked(home):
                time.sleep(0.02)
            else:
                _launch(home)


def _launch(home: Home) -> None:
    """Returns when the server is ready, or has found that another won the race."""
    try:
        home.create()
    except OSError as error:
        raise ConfigError(
            f"{home.root} can't be made: {error.strerror}", "Check CLOCHE_HOME."
        ) from None
    said = subprocess.run(
        [*_DETACHED, sys.executable, "-c", _PROGRAM, str(Path(__file__).parents[2])],
        cwd="/",
        env={**os.environ, "CLOCHE_HOME": str(home.root)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ).stdout.decode(errors="replace")
    if said.count("\0") == 2:
        code, message, hint = said.split("\0")
        raise error_from_code(code.splitlines()[-1], message, hint)
    if said.strip() and not is_listening(home) and not is_locked(home):
        raise ServerUnavailableError(
            f"the server did not start: {said[-2000:]}", "Run `cloche doctor`."
        )


def stop_server(home: Home, *, pause: bool = False) -> None:
    """Returns when the server that runs now has ended. It never starts one."""
    deadline = time.monotonic() + (_DEADLINE_WITH_PAUSES if pause else _DEADLINE)
    transport = (
        httpx.HTTPTransport(uds=home.socket_address(), verify=False) if is_locked(home) else None
    )
    stopping = None
    while transport and is_locked(home) and stopping in (None, home.lock.read_text()):
        if time.monotonic() > deadline:
            raise ServerUnavailableError("the server does not stop", f"See {home.log}.")
        with contextlib.suppress(httpx.TransportError):
            if stopping is None:
                holder = home.lock.read_text()
                url = "http://cloche/v1/server/stop" + "?pause=true" * pause
                transport.handle_request(httpx.Request("POST", url)).close()
                stopping = holder
        time.sleep(0.02)
