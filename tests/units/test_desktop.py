"""Key names, computer-use actions, and what a viewer may say."""

import contextlib
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloche import InvalidArgumentError, LimitError, NoDesktopError, Sandbox
from cloche.api.previews.live.watching import Forbidden, Watching
from cloche.host.desktop.actions import plan_of
from cloche.host.desktop.exchange import parsed
from cloche.host.desktop.gestures import steps_of
from cloche.host.desktop.keys import chords_in

CTRL, SHIFT, ENTER, PAGE_DOWN = 0xFFE3, 0xFFE1, 0xFF0D, 0xFF56
GREETING = b"RFB 003.008\n\x01\x01"


@pytest.mark.parametrize(
    ("text", "chords"),
    [
        *((each, [[ENTER]]) for each in ("Return", "ENTER", " enter ", "\n")),
        *((each, [[PAGE_DOWN]]) for each in ("Page_Down", "PageDown", "page down", "pgdn")),
        *((each, [[CTRL, ord("a")]]) for each in ("ctrl+a", "Control+A", "ctrl + a")),
        *((each, [[CTRL, ord("+")]]) for each in ("ctrl++", "ctrl+plus")),
        *((each, [[ord(each)]]) for each in "A+ -é"),
        ("ctrl+shift+Page Down x", [[CTRL, SHIFT, PAGE_DOWN], [ord("x")]]),
        ("ж", [[0x1000436]]),
    ],
)
def test_keys_are_read_as_people_and_models_write_them(text, chords):
    assert chords_in(text) == chords


@pytest.mark.parametrize("text", ["", "  ", "ctrl+", "hello", "ctrl-c", "\0", "a+b+c+d+e+f+g+h+i"])
def test_what_is_no_key_is_refused_with_examples(text):
    with pytest.raises(InvalidArgumentError, match="page_down"):
        chords_in(text)


SCALARS = st.none() | st.booleans() | st.integers(-9, 2000) | st.floats() | st.text(max_size=3)
WORDS = st.sampled_from(["ctrl+c", "left", "wheel", "down", "SHIFT", "a"])
POINTS = st.lists(st.integers(-9, 2000), min_size=2, max_size=4)
VALUES = SCALARS | WORDS | POINTS | st.lists(WORDS | POINTS | SCALARS, max_size=3)
FIELDS = "coordinate start_coordinate text duration repeat region scroll_direction scroll_amount "
FIELDS += "x y keys path button scroll_x scroll_y"
NAMES = "left_click left_click_drag scroll type key hold_key wait zoom click drag keypress move"


@given(
    st.sampled_from(["action", "type"]),
    st.sampled_from(NAMES.split()) | VALUES,
    st.fixed_dictionaries({}, optional=dict.fromkeys(FIELDS.split(), VALUES)),
)
def test_any_action_is_refused_clearly_or_leaves_nothing_held(shape, name, fields):
    with contextlib.suppress(InvalidArgumentError):
        held = []
        for kind, what, *rest in steps_of(plan_of({shape: name, **fields}).gestures):
            if kind in ("key", "button"):
                held.append((kind, what)) if rest[0] else held.remove((kind, what))
        assert held == []


def test_the_two_makers_words_for_one_action_give_the_same_steps():
    for anthropic, openai in (
        (
            {"action": "middle_click", "coordinate": [1, 2], "text": "ctrl+shift"},
            {"type": "click", "button": "wheel", "x": 1, "y": 2, "keys": ["CTRL", "SHIFT"]},
        ),
        (
            {"action": "left_click_drag", "start_coordinate": [1, 2], "coordinate": [3, 4]},
            {"type": "drag", "path": [{"x": 1, "y": 2}, {"x": 3, "y": 4}], "keys": None},
        ),
        (
            {
                "action": "scroll",
                "coordinate": [1, 2],
                "scroll_direction": "up",
                "scroll_amount": 2,
            },
            {"type": "scroll", "x": 1, "y": 2, "scroll_x": 0, "scroll_y": -200},
        ),
        (
            {"action": "key", "text": "ctrl+Left"},
            {"type": "keypress", "keys": ["CTRL", "ARROWLEFT"]},
        ),
    ):
        assert steps_of(plan_of(anthropic).gestures) == steps_of(plan_of(openai).gestures) != []


def sized(start, size):
    return st.binary(min_size=size, max_size=size).map(lambda rest: start + rest)


ASKING = st.one_of(
    sized(b"\x00", 19),
    sized(b"\x03", 9),
    sized(b"\x96", 9),
    st.integers(0, 40).flatmap(lambda n: sized(struct.pack(">BxH", 2, n), 4 * n)),
    st.integers(0, 64).flatmap(lambda n: sized(struct.pack(">B7xB", 248, n), n)),
)
ACTING = st.sampled_from([4, 5, 250, 251, 255]).flatmap(lambda kind: sized(bytes([kind]), 11))


@given(st.lists(ASKING, max_size=6), ACTING, st.integers(1, 50))
def test_a_watcher_may_ask_for_pictures_and_nothing_else(asking, acting, size):
    watching, allowed = Watching(), GREETING + b"".join(asking)
    pieces = (allowed[at : at + size] for at in range(0, len(allowed), size))
    assert b"".join(map(watching.allowed_of, pieces)) == allowed
    with pytest.raises(Forbidden):
        watching.allowed_of(acting)


def test_a_watcher_cannot_throw_others_off_or_change_the_handshake():
    assert Watching().allowed_of(GREETING[:-1] + b"\x00") == GREETING
    with pytest.raises(Forbidden):
        Watching().allowed_of(b"RFB 003.003\n")


@pytest.mark.parametrize("size", [0, 12, -12])
def test_what_a_watcher_says_of_its_clipboard_never_reaches_the_guest(size):
    watching, asking = Watching(), b"\x03" + bytes(9)
    said = GREETING + struct.pack(">B3xi", 6, size) + b"\x05" * abs(size) + asking
    assert b"".join(watching.allowed_of(bytes([each])) for each in said) == GREETING + asking
    with pytest.raises(Forbidden):
        watching.allowed_of(struct.pack(">B3xi", 6, 1 << 20))


@given(st.text('\\"[{,é', max_size=5))
def test_a_reply_may_have_long_texts_but_not_very_many_values(odd):
    reply = {odd: odd + "[" * 400_001}
    assert parsed(json.dumps(reply).encode()) == reply
    with pytest.raises(LimitError, match="400,000 values"):
        parsed(b"{%s: [%s0]}" % (json.dumps(odd).encode(), b"[]," * 200_000))
    assert parsed(b'{"a": [1e999, NaN, 0.5]}') == {"a": [None, None, 0.5]}


def test_an_image_with_no_desktop_says_what_to_use(shared):
    box = Sandbox.create()
    for call in (box.desktop.screenshot, box.desktop.url, box.browser.cdp_url, box.browser.text):
        with pytest.raises(NoDesktopError, match='template="desktop" or "browser"'):
            call()
    assert box.processes() == []
