"""What a machine's monitor has reported so far."""

from __future__ import annotations

from cloche.engines.microvm.monitor import Message


class Events:
    def __init__(self) -> None:
        self.migration: str | None = None
        self.shutdown: str | None = None
        self.port_closed = self.out_of_room = False
        self.last_pause = 0.0
        """Seconds for which the guest's CPUs stood still."""
        self._stopped = 0.0

    def take(self, name: str, data: Message) -> None:
        now = data["seconds"] + data["microseconds"] / 1e6
        if name == "MIGRATION":
            self.migration = data["status"]
        elif name == "SHUTDOWN":
            self.shutdown = data["reason"]
        elif name == "VSERPORT_CHANGE":
            self.port_closed = not data["open"]
        elif name == "BLOCK_IO_ERROR":
            self.out_of_room |= data["action"] == "stop"
        elif name == "STOP":
            self._stopped = now
        elif name == "RESUME":
            self.last_pause = now - self._stopped
