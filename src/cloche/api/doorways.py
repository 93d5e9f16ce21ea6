"""Opens the port of a front door other than the API's, the same one after every restart."""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import random
import socket
from pathlib import Path

from cloche.config.doors import DoorSettings
from cloche.errors import ConfigError
from cloche.network.doors import bind
from cloche.system.storage import Record, dump_record, read_record, write_file

# Under the ports that the kernel hands to outgoing connections.
_FREE_TO_TAKE, _TRIES = range(20_000, 32_768), 50
log = logging.getLogger(__name__)


class PortRecord(Record):
    port: int


class Doorway:
    def __init__(self, section: str, settings: DoorSettings, folder: Path) -> None:
        self._section, self._settings = section, settings
        self._path = folder / f"{section}-port.json"

    @property
    def is_expected(self) -> bool:
        """Or else it stays shut until someone has a use for it."""
        return bool(self._settings.port) or self._path.exists()

    def bind(self) -> list[socket.socket]:
        fixed = self._settings.port
        last = [read_record(PortRecord, self._path).port] if not fixed and self.is_expected else []
        for port in [fixed] if fixed else [*last, *random.sample(_FREE_TO_TAKE, _TRIES)]:
            try:
                sockets = self._bind_all(port)
                break
            except OSError as error:
                why = os.strerror(error.errno or 0)
        else:
            raise ConfigError(
                f"{self._section} can't listen on port {port}: {why}",
                f"Check {self._section}.address and {self._section}.port in config.toml.",
            )
        if not fixed and [port] != last:
            if last:
                log.warning("port %d is taken, so %s moved to %d", last[0], self._section, port)
            write_file(self._path, dump_record(PortRecord(port=port)), durable=True)
        return sockets

    def _bind_all(self, port: int) -> list[socket.socket]:
        """Clients try both loopbacks for localhost, so neither is left to another user."""
        given = [str(each) for each in self._settings.address]
        with contextlib.ExitStack() as undo:
            sockets = [undo.enter_context(bind(each, port)) for each in given or ["127.0.0.1"]]
            try:
                sockets += [] if given else [bind("::1", port)]
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    raise
            undo.pop_all()
        return sockets
