"""Windows, as the window manager describes them (EWMH)."""

from __future__ import annotations

import contextlib
import select
import time
from typing import Any

from Xlib import X
from Xlib.error import XError
from Xlib.protocol.event import ClientMessage

from .answers import Fields, Refused

_FROM_A_PAGER, _MAX_WINDOWS, _MAX_TEXT = 2, 1000, 1000
_WITHOUT_PING, _LONGEST_PING = 0.2, 10


class Windows:
    def __init__(self, display: Any) -> None:
        self._display, self._root, self._atom = display, display.screen().root, display.get_atom
        self._pings = 0

    def _property(self, window: Any, name: str) -> Any:
        found = window.get_full_property(self._atom(name), X.AnyPropertyType)
        return found.value if found else []

    def _text(self, window: Any, name: str) -> str:
        value = self._property(window, name)
        return value.decode(errors="replace")[:_MAX_TEXT] if isinstance(value, bytes) else ""

    def _window(self, number: int) -> Any:
        return self._display.create_resource_object("window", number)

    def is_managed(self) -> bool:
        return bool(self._property(self._root, "_NET_WORKAREA"))

    def has_panel(self) -> bool:
        return bool(
            self._property(self._root, "_NET_WORKAREA")[3] < self._root.get_geometry().height
        )

    def focused(self) -> int:
        return int(next(iter(self._property(self._root, "_NET_ACTIVE_WINDOW")), 0))

    def clipboard_owner(self) -> int:
        return getattr(self._display.get_selection_owner(self._atom("CLIPBOARD")), "id", 0)

    def all(self) -> list[Fields]:
        """The front one first."""
        found, focused = [], self.focused()
        furniture = {self._atom(f"_NET_WM_WINDOW_TYPE_{kind}") for kind in ("DOCK", "DESKTOP")}
        for number in self._property(self._root, "_NET_CLIENT_LIST_STACKING")[::-1][:_MAX_WINDOWS]:
            # It may close at any time, and its number go to one that is not yet managed.
            with contextlib.suppress(XError):
                window = self._window(number)
                is_furniture = furniture & set(self._property(window, "_NET_WM_WINDOW_TYPE"))
                if self._property(window, "WM_STATE") and not is_furniture:
                    found.append(self._describe(window) | {"focused": number == focused})
        return found

    def _describe(self, window: Any) -> Fields:
        size, corner = window.get_geometry(), self._root.translate_coords(window, 0, 0)
        states = self._property(window, "_NET_WM_STATE")
        return {
            "id": window.id,
            "title": self._text(window, "_NET_WM_NAME") or self._text(window, "WM_NAME"),
            "app": self._text(window, "WM_CLASS").rstrip("\0").rpartition("\0")[2],
            "x": corner.x,
            "y": corner.y,
            "width": size.width,
            "height": size.height,
            "minimized": self._atom("_NET_WM_STATE_HIDDEN") in states,
        }

    def _message(self, number: int, kind: str, *data: int) -> Any:
        padded = (32, [*data, 0, 0, 0, 0, 0][:5])
        return ClientMessage(window=number, client_type=self._atom(kind), data=padded)

    def _tell_manager(self, number: int, kind: str, *data: int) -> None:
        if number not in self._property(self._root, "_NET_CLIENT_LIST"):
            raise Refused("not_found", f"there is no window {number}", "List the windows.")
        mask = X.SubstructureRedirectMask | X.SubstructureNotifyMask
        self._root.send_event(self._message(number, kind, *data), mask)
        self._display.sync()

    def focus(self, number: int) -> None:
        self._tell_manager(number, "_NET_ACTIVE_WINDOW", _FROM_A_PAGER)

    def close(self, number: int) -> None:
        self._tell_manager(number, "_NET_CLOSE_WINDOW", X.CurrentTime, _FROM_A_PAGER)

    def catch_up(self) -> None:
        """Until the focused program has read the events sent so far, if it can say so."""
        self._display.sync()
        with contextlib.suppress(XError):
            window, ping = self._window(self.focused()), self._atom("_NET_WM_PING")
            if window.id and ping in self._property(window, "WM_PROTOCOLS"):
                self._pings += 1
                self._root.change_attributes(event_mask=X.SubstructureNotifyMask)
                message = self._message(window.id, "WM_PROTOCOLS", ping, self._pings, window.id)
                window.send_event(message, onerror=lambda *_: True)
                self._await_pong(window.id, [ping, self._pings])
                self._root.change_attributes(event_mask=0)
                return
        time.sleep(_WITHOUT_PING)

    def _await_pong(self, number: int, wanted: list[int]) -> None:
        give_up = time.monotonic() + _LONGEST_PING
        while time.monotonic() < give_up and self.focused() == number:
            while self._display.pending_events():
                event = self._display.next_event()
                if event.type == X.ClientMessage and list(event.data[1][:2]) == wanted:
                    return
            select.select([self._display], [], [], 0.05)
