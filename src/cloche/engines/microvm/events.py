"""What a machine's monitor has reported so far."""

from __future__ import annotations

from cloche.engines.microvm.monitor import Message


class Events:
    def __init__(self) -> None:
        self.migration: str | None = None
        self.passes = 0
        self.shutdown: str | None = None
        self.port_closed = self.is_stopped = False
        self.last_pause = 0.0
        """Seconds for which the guest's CPUs stood still."""
        self._stopped_at = 0.0

    def take(self, name: str, data: Message) -> None:
        now = data["seconds"] + data["microseconds"] / 1e6
        if name == "MIGRATION":
            self.migration = data["status"]
        elif name == "MIGRATION_PASS":
            self.passes += 1
        elif name == "SHUTDOWN":
            self.shutdown = data["reason"]
        elif name == "VSERPORT_CHANGE":
            self.port_closed = not data["open"]
        elif name == "STOP":
            self.is_stopped, self._stopped_at = True, now
        elif name == "RESUME":
            self.is_stopped, self.last_pause = False, now - self._stopped_at
