"""Names of keys, as people and models write them, to X11's symbols. It does no I/O."""

from __future__ import annotations

import difflib
import re

from cloche.errors import InvalidArgumentError

MAX_KEYS = 8
_UNICODE = 0x1000000
# The first of each is the one that is suggested.
_NAMES = {
    "ctrl control control_l ctrl_l ctrlleft controlleft": 0xFFE3,
    "control_r ctrl_r ctrlright controlright": 0xFFE4,
    "shift shift_l shiftleft": 0xFFE1,
    "shift_r shiftright": 0xFFE2,
    "alt alt_l altleft option opt": 0xFFE9,
    "alt_r altright": 0xFFEA,
    "altgr iso_level3_shift": 0xFE03,
    "super super_l meta meta_l cmd command win windows": 0xFFEB,
    "super_r meta_r": 0xFFEC,
    "enter return": 0xFF0D,
    "tab": 0xFF09,
    "iso_left_tab": 0xFE20,
    "escape esc": 0xFF1B,
    "backspace": 0xFF08,
    "delete del": 0xFFFF,
    "insert ins": 0xFF63,
    "home": 0xFF50,
    "left arrowleft leftarrow": 0xFF51,
    "up arrowup uparrow": 0xFF52,
    "right arrowright rightarrow": 0xFF53,
    "down arrowdown downarrow": 0xFF54,
    "page_up pgup prior": 0xFF55,
    "page_down pgdn next": 0xFF56,
    "end": 0xFF57,
    "print printscreen": 0xFF61,
    "menu contextmenu": 0xFF67,
    "pause": 0xFF13,
    "caps_lock": 0xFFE5,
    "num_lock": 0xFF7F,
    "scroll_lock": 0xFF14,
    "kp_enter": 0xFF8D,
    "kp_multiply": 0xFFAA,
    "kp_add": 0xFFAB,
    "kp_subtract": 0xFFAD,
    "kp_decimal": 0xFFAE,
    "kp_divide": 0xFFAF,
    "browser_back xf86back": 0x1008FF26,
    "browser_forward xf86forward": 0x1008FF27,
    **{f"kp_{digit}": 0xFFB0 + digit for digit in range(10)},
    **{f"f{number}": 0xFFBD + number for number in range(1, 25)},
}
_SIGNS = (
    "space exclam quotedbl numbersign dollar percent ampersand apostrophe parenleft parenright "
    "asterisk plus comma minus period slash colon semicolon less equal greater question at "
    "bracketleft backslash bracketright asciicircum underscore grave braceleft bar braceright "
    "asciitilde"
)
_NAMES |= zip(_SIGNS.split(), b" !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", strict=True)
_TWO_WORDS = re.compile(r"\b(page|arrow|caps|num|scroll) (?=up|down|left|right|lock)", re.I)
_BETWEEN_KEYS = re.compile(r"(?<=[^+])\+(?=.)")
_HINT = "Give one character, or a name such as enter, tab, escape, page_down, up or f5."


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


_BY_NAME = {_plain(name): keysym for names, keysym in _NAMES.items() for name in names.split()}


def keysym_of(name: str) -> int:
    if len(name) == 1 and name.isprintable():
        return ord(name) if ord(name) < 0x100 else _UNICODE + ord(name)
    if keysym := _BY_NAME.get({"\n": "enter", "\t": "tab"}.get(name) or _plain(name)):
        return keysym
    usual = [names.split()[0] for names in _NAMES]
    near = difflib.get_close_matches(name[:40].lower(), usual, 1)
    hint = f"{f'Is it {near[0]}? ' if near else ''}{_HINT} Join keys with +, and type text as text."
    raise InvalidArgumentError(f"there is no key named {name[:40]!r}", hint)


def chord_of(names: list[str]) -> list[int]:
    """Among other keys, a letter means its key: ctrl+A is not ctrl+shift+a."""
    if not 0 < len(names) <= MAX_KEYS:
        raise InvalidArgumentError(f"a chord has 1 to {MAX_KEYS} keys", _HINT)
    if len(names) > 1:
        names = [each.lower() if each.isascii() else each for each in names]
    return list(dict.fromkeys(map(keysym_of, names)))


def chords_in(text: str) -> list[list[int]]:
    """One, such as "ctrl+shift+t" or "ctrl++", or several with spaces between them."""
    if len(text) <= 1:
        return [chord_of([text] if text else [])]
    text = _TWO_WORDS.sub(r"\1_", re.sub(r"(?<=[^\s+]) \+ (?=\S)", "+", text))
    return [chord_of(_BETWEEN_KEYS.split(word)) for word in text.split()] or [chord_of([])]
