"""Actions in the shapes of Anthropic's and OpenAI's computer-use tools. It does no I/O."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from cloche.errors import InvalidArgumentError
from cloche.host.desktop.gestures import (
    Click,
    Drag,
    Gesture,
    MouseButton,
    Move,
    Press,
    Scroll,
    Type,
    Wait,
)

MAX_ACTIONS = 100
# OpenAI's scroll is in pixels, and its wait has no length.
_PIXELS_IN_A_CLICK, _WAIT = 120, 2
_SHAPES = 'Give {"action": ...} or a tool_use block, or {"type": ...} or a computer_call.'


@dataclass
class Plan:
    """`zoom` is x, y, width and height."""

    gestures: list[Gesture] = field(default_factory=list)
    zoom: list[int] | None = None


class _Given(dict[str, Any]):
    def __missing__(self, name: str) -> None:
        raise ValueError(f"it needs {name!r}")

    def numbers(self, name: str, count: int) -> list[int]:
        if not (isinstance(values := self[name], list) and len(values) == count):
            raise ValueError(f"{name!r} must be a list of {count} numbers")
        return [_whole(each) for each in values]

    def chord(self) -> str | None:
        """OpenAI's, whose letters are keys in either case."""
        if not isinstance(keys := self.get("keys", []), list):
            raise ValueError("'keys' must be a list of names")
        names = (str(each).lower() for each in keys)
        return "+".join("_".join(name.split()) or "space" for name in names) or None


def _whole(number: object) -> int:
    if isinstance(number, bool) or not isinstance(number, int | float) or not abs(number) < 1e6:
        raise ValueError(f"{str(number)[:40]!r} is not a number of pixels")
    return round(number)


def _at(it: _Given) -> dict[str, Any]:
    place = dict(zip("xy", it.numbers("coordinate", 2), strict=True)) if "coordinate" in it else {}
    return place | {"keys": it.get("text") or it.get("key")}


def _dragged(it: _Given) -> Drag:
    names = ["start_coordinate"] * ("start_coordinate" in it) + ["coordinate"]
    return Drag(path=[it.numbers(name, 2) for name in names], keys=it.get("text"))


def _point(it: _Given) -> dict[str, Any]:
    return {"x": _whole(it["x"]), "y": _whole(it["y"]), "keys": it.chord()}


def _path(it: _Given) -> list[tuple[int, int]]:
    pairs = ((at["x"], at["y"]) if isinstance(at, dict) else at for at in it["path"])
    return [(_whole(x), _whole(y)) for x, y in pairs]


def _scrolls(it: _Given) -> list[Gesture]:
    gestures: list[Gesture] = [Move(**_point(it))]
    for name, directions in (("scroll_y", ("up", "down")), ("scroll_x", ("left", "right"))):
        if pixels := _whole(it.get(name, 0)):
            clicks = math.ceil(abs(pixels) / _PIXELS_IN_A_CLICK)
            gestures.append(
                Scroll(direction=directions[pixels > 0], amount=clicks, keys=it.chord())
            )
    return gestures


def _button(it: _Given) -> Any:
    return "middle" if it.get("button") == "wheel" else it.get("button", "left")


Table = dict[str, Callable[[_Given], list[Gesture]]]
_ANTHROPIC: Table = {
    **dict.fromkeys(("screenshot", "cursor_position", "zoom"), lambda it: []),
    "mouse_move": lambda it: [Move(**_at(it))],
    "left_click": lambda it: [Click(**_at(it))],
    "right_click": lambda it: [Click(button="right", **_at(it))],
    "middle_click": lambda it: [Click(button="middle", **_at(it))],
    "double_click": lambda it: [Click(count=2, **_at(it))],
    "triple_click": lambda it: [Click(count=3, **_at(it))],
    "left_mouse_down": lambda it: [MouseButton(type="mouse_down", **_at(it))],
    "left_mouse_up": lambda it: [MouseButton(type="mouse_up", **_at(it))],
    "left_click_drag": lambda it: [_dragged(it)],
    "scroll": lambda it: [
        Scroll(direction=it["scroll_direction"], amount=it["scroll_amount"], **_at(it))
    ],
    "type": lambda it: [Type(text=it["text"])],
    "key": lambda it: [Press(keys=it["text"], repeat=it.get("repeat", 1))],
    "hold_key": lambda it: [Press(keys=it["text"], hold=it["duration"])],
    "wait": lambda it: [Wait(seconds=it["duration"])],
}
_OPENAI: Table = {
    "screenshot": lambda it: [],
    "move": lambda it: [Move(**_point(it))],
    "click": lambda it: [Click(button=_button(it), **_point(it))],
    "double_click": lambda it: [Click(count=2, **_point(it))],
    "drag": lambda it: [Drag(path=_path(it), keys=it.chord())],
    "scroll": _scrolls,
    "type": lambda it: [Type(text=it["text"])],
    "keypress": lambda it: [Press(keys=it.chord() or "")],
    "wait": lambda it: [Wait(seconds=_WAIT)],
}


def _unwrapped(given: object) -> list[object]:
    """The actions in a tool's call, or in a list."""
    if isinstance(given, dict) and given.get("type") == "computer_call":
        given = given.get("actions") or given.get("action")
    elif isinstance(given, dict) and isinstance(given.get("input"), dict):
        # In Anthropic's toolset each action is a tool, and its input does not name it.
        given = {"action": given.get("name"), **given["input"]}
    return given if isinstance(given, list) else [given]


def plan_of(given: object) -> Plan:
    plan, calls = Plan(), given if isinstance(given, list) else [given]
    if len(actions := [each for call in calls for each in _unwrapped(call)]) > MAX_ACTIONS:
        raise InvalidArgumentError(f"there are over {MAX_ACTIONS} actions", "Make several calls.")
    for action in actions:
        fields = action.items() if isinstance(action, dict) else ()
        _add(plan, _Given({name: value for name, value in fields if value is not None}))
    return plan


def _add(plan: Plan, it: _Given) -> None:
    table, name = (_ANTHROPIC, it["action"]) if "action" in it else (_OPENAI, it.get("type"))
    if not isinstance(name, str):
        raise InvalidArgumentError("that is no action of a computer-use tool", _SHAPES)
    if name not in table:
        raise InvalidArgumentError(f"there is no action {name[:40]!r}", f"Give {', '.join(table)}.")
    try:
        plan.gestures += table[name](it)
        plan.zoom = _region(it) if name == "zoom" else None
    except ValidationError as error:
        first = error.errors()[0]
        where, why = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise InvalidArgumentError(f"the action {name}: {where}: {why}") from None
    except (ValueError, TypeError, KeyError) as error:
        raise InvalidArgumentError(f"the action {name}: {error}") from None


def _region(it: _Given) -> list[int]:
    left, top, right, bottom = it.numbers("region", 4)
    if right <= left or bottom <= top:
        raise ValueError("'region' must be left, top, right and bottom")
    return [left, top, right - left, bottom - top]
