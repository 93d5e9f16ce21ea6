"""The mouse and the keyboard, through XTEST."""

from __future__ import annotations

import math
import time
from typing import Any

from Xlib import X
from Xlib.ext.xtest import fake_input

from .answers import Fields, invalid
from .windows import Windows

_SHIFT, _CAPS_LOCK, _UNICODE = 0xFFE1, 0xFFE5, 0x1000000
_KEYPAD_DIGITS = range(0xFFAE, 0xFFBA)
_CONTROLS = {"\n": 0xFF0D, "\t": 0xFF09}
# The X server takes free keys too, for what a viewer types.
_LEFT_FOR_VIEWERS = 4
_LONGEST_HOLD = 10


def keysym_of(character: str) -> int:
    code = ord(character)
    return _CONTROLS.get(character) or (code if code < 0x100 else _UNICODE + code)


class Input:
    """A symbol that no key has is put on a free key.

    A program looks a key up when it reads the event, so that key keeps its symbol until the program
    has caught up.
    """

    def __init__(self, display: Any, windows: Windows) -> None:
        self._display, self._root, self._windows = display, display.screen().root, windows
        self._keys: dict[int, tuple[int, bool]] = {}
        self._borrowed: list[int] = []
        self._free: list[int] = []
        self._held: dict[int, list[int]] = {}

    def facts(self) -> Fields:
        size, pointer = self._root.get_geometry(), self._root.query_pointer()
        cursor = [pointer.root_x, pointer.root_y]
        return {"width": size.width, "height": size.height, "cursor": cursor}

    def place(self, points: list[list[int]], scale: float) -> list[tuple[int, int]]:
        """From a scaled screenshot to the screen. If any is off it, all are refused."""
        size = self._root.get_geometry()
        width, height = (max(round(each * scale), 1) for each in (size.width, size.height))
        for x, y in points:
            if not (0 <= x < width and 0 <= y < height):
                hint = f"Give x from 0 to {width - 1}, and y from 0 to {height - 1}."
                raise invalid(f"({x}, {y}) is off the screen, which is {width}x{height}", hint)
        across, down = size.width / width, size.height / height
        return [(math.floor((x + 0.5) * across), math.floor((y + 0.5) * down)) for x, y in points]

    def _send(self, kind: int, detail: int = 0, **place: int) -> None:
        fake_input(self._display, kind, detail, **place)

    def flush(self) -> None:
        self._display.sync()
        while self._display.pending_events():
            self._display.next_event()

    def move(self, x: int, y: int, strides: int = 1) -> None:
        """The first of that many even strides towards the point."""
        if strides > 1:
            at = self._root.query_pointer()
            x, y = (a + (b - a) // strides for a, b in ((at.root_x, x), (at.root_y, y)))
        self._send(X.MotionNotify, x=x, y=y)

    def button(self, number: int, is_down: bool) -> None:
        """The window manager holds a press back to look at it, and keys would overtake it.

        Chromium takes two clicks in one millisecond for the same one.
        """
        self._send(X.ButtonPress if is_down else X.ButtonRelease, number)
        give_up, is_held = time.monotonic() + _LONGEST_HOLD, not is_down and number <= X.Button3
        while is_held and time.monotonic() < give_up:
            is_held = self._root.query_pointer().mask & X.Button1Mask << number - 1
            time.sleep(0.002)

    def read_keyboard(self) -> None:
        first, last = self._display.display.info.min_keycode, self._display.display.info.max_keycode
        rows = list(enumerate(self._display.get_keyboard_mapping(first, last - first + 1), first))
        self._keys = {}
        for level in (1, 0):
            self._keys |= {row[level]: (code, bool(level)) for code, row in reversed(rows)}
        # The key between Shift and Z has these too, but web pages expect the usual ones.
        for symbol, unshifted in ("<,", ">."):
            if (key := self._keys.get(ord(unshifted))) and rows[key[0] - first][1][1] == ord(
                symbol
            ):
                self._keys[ord(symbol)] = key[0], True
        if not self._borrowed:
            unused = [code for code, row in rows if not any(row) and code > first]
            self._borrowed = unused[:-_LEFT_FOR_VIEWERS]
            self._free = [*self._borrowed]

    def _borrow(self, coming: list[int]) -> None:
        """For as many as there are keys, at once: each change costs the window manager 0.2 s."""
        if not self._free:
            self._windows.catch_up()
            held = {code for codes in self._held.values() for code in codes}
            self._free = [code for code in self._borrowed if code not in held]
        if not self._free:
            raise invalid("too many unusual keys are held down at once")
        self._keys = {s: key for s, key in self._keys.items() if key[0] not in self._free}
        lacking = dict.fromkeys(each for each in coming if each not in self._keys)
        given = dict(zip(self._free, lacking, strict=False))
        del self._free[: len(given)]
        rows = self._display.get_keyboard_mapping(first := min(given), max(given) - first + 1)
        for code, keysym in given.items():
            rows[code - first] = [keysym] * 2 + [0] * (len(rows[0]) - 2)
            self._keys[keysym] = code, False
        self._display.change_keyboard_mapping(first, rows)

    def _key_for(self, keysym: int) -> tuple[int, bool]:
        if keysym not in self._keys:
            self._borrow([keysym])
        elif (code := self._keys[keysym][0]) in self._free:
            self._free.remove(code)
        return self._keys[keysym]

    def key(self, keysym: int, is_down: bool) -> None:
        if is_down and keysym not in self._held:
            code, is_shifted = self._key_for(ord(".") if keysym == 0xFFAE else keysym)
            if is_shifted and keysym in _KEYPAD_DIGITS:
                # Without Num Lock, those keys move the cursor.
                code, is_shifted = self._key_for(keysym - 0xFF80)
            needs_shift = is_shifted and _SHIFT not in self._held
            self._held[keysym] = [self._keys[_SHIFT][0]] * needs_shift + [code]
            for each in self._held[keysym]:
                self._send(X.KeyPress, each)
        elif not is_down:
            for each in reversed(self._held.pop(keysym, [])):
                self._send(X.KeyRelease, each)

    def _tap(self, keysym: int) -> None:
        self.key(keysym, True)
        self.key(keysym, False)

    def type(self, text: str) -> None:
        """Returns when the focused program has read it."""
        caps_lock = [_CAPS_LOCK] * bool(self._root.query_pointer().mask & X.LockMask)
        keysyms = [*caps_lock, *map(keysym_of, text), *caps_lock]
        # Xlib reads the keyboard at a program's first key, and misses a change in that moment.
        if not self._keys.keys() >= set(keysyms):
            self._borrow(keysyms)
        for at, keysym in enumerate(keysyms):
            if keysym not in self._keys:
                self._borrow(keysyms[at:])
            self._tap(keysym)
        self._windows.catch_up()
