"""What the mouse and the keyboard can be asked to do, each as the guest's plain steps."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from cloche.errors import InvalidArgumentError
from cloche.host.desktop.keys import chords_in

Step = tuple[object, ...]
MAX_TYPED, MAX_SECONDS, MAX_STEPS = 100_000, 300, 50_000
_BUTTONS = {"left": 1, "middle": 2, "right": 3, "back": 8, "forward": 9}
_WHEEL = {"up": 4, "down": 5, "left": 6, "right": 7}
# Programs look for a drag between one motion and the next, and would miss a single jump.
_STRIDES, _STRIDE, _GRIP, _LINGERING = 8, 0.012, 0.08, 3


def _typable(text: str) -> str:
    if found := re.search(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]", text):
        raise ValueError(f"{found[0]!a} can't be typed: press its key instead")
    return re.sub(r"\r\n?", "\n", text)


Coordinate = Annotated[int, Field(ge=-(1 << 20), le=1 << 20)]
Point = tuple[Coordinate, Coordinate]
Button = Literal["left", "middle", "right", "back", "forward"]
Direction = Literal["up", "down", "left", "right"]
Keys = Annotated[str, Field(max_length=1000, description='Such as "enter" or "ctrl+shift+t".')]
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]


class _Gesture(BaseModel):
    model_config = ConfigDict(extra="forbid")

    def steps(self) -> list[Step]:
        raise NotImplementedError


def _held(keysyms: Sequence[int], steps: list[Step]) -> list[Step]:
    downs = [("key", each, True) for each in keysyms]
    return [*downs, *steps, *(("key", each, False) for each in reversed(keysyms))]


def _clicks(button: int, count: int) -> list[Step]:
    return [("button", button, is_down) for _ in range(count) for is_down in (True, False)]


class _OfTheMouse(_Gesture):
    keys: Keys | None = Field(None, description="Held meanwhile.")

    def _with_keys(self, steps: list[Step]) -> list[Step]:
        return _held([*itertools.chain(*chords_in(self.keys))] if self.keys else [], steps)


class _AtAPoint(_OfTheMouse):
    x: Coordinate | None = Field(None, description="By default, where the pointer is.")
    y: Coordinate | None = None

    @model_validator(mode="after")
    def _has_both(self) -> _AtAPoint:
        if (self.x is None) != (self.y is None):
            raise ValueError("give both x and y, or neither")
        return self

    def _there(self, steps: list[Step]) -> list[Step]:
        return self._with_keys(steps if self.x is None else [("move", self.x, self.y), *steps])


class Move(_AtAPoint):
    type: Literal["move"] = "move"
    x: Coordinate
    y: Coordinate

    def steps(self) -> list[Step]:
        return self._there([])


class Click(_AtAPoint):
    type: Literal["click"] = "click"
    button: Button = "left"
    count: int = Field(1, ge=1, le=3)

    def steps(self) -> list[Step]:
        return self._there(_clicks(_BUTTONS[self.button], self.count))


class MouseButton(_AtAPoint):
    type: Literal["mouse_down", "mouse_up"]
    button: Button = "left"

    def steps(self) -> list[Step]:
        return self._there([("button", _BUTTONS[self.button], self.type == "mouse_down")])


class Scroll(_AtAPoint):
    type: Literal["scroll"] = "scroll"
    direction: Direction = "down"
    amount: int = Field(3, ge=0, le=1000, description="Clicks of the wheel.")

    def steps(self) -> list[Step]:
        return self._there(_clicks(_WHEEL[self.direction], self.amount))


class Drag(_OfTheMouse):
    type: Literal["drag"] = "drag"
    path: list[Point] = Field(min_length=1, max_length=1000, description="One alone is its end.")
    button: Button = "left"

    def steps(self) -> list[Step]:
        button, strides = _BUTTONS[self.button], max(_STRIDES // max(len(self.path) - 1, 1), 1)
        steps: list[Step] = [("move", *self.path[0])] if len(self.path) > 1 else []
        steps += [("button", button, True), ("wait", _GRIP)]
        for point in self.path[1:] or self.path:
            for left in range(strides, 0, -1):
                steps += [("move", *point, left), ("wait", _STRIDE)]
        # The place of the drop must say that it takes it, and Chromium answers a motion late.
        steps += [("wait", _GRIP), ("move", *self.path[-1])] * _LINGERING
        return self._with_keys([*steps, ("wait", _GRIP), ("button", button, False)])


class Type(_Gesture):
    type: Literal["type"] = "type"
    text: Annotated[str, Field(max_length=MAX_TYPED), AfterValidator(_typable)]

    def steps(self) -> list[Step]:
        return [("type", self.text)]


class Press(_Gesture):
    type: Literal["press"] = "press"
    keys: Keys
    repeat: int = Field(1, ge=1, le=1000)
    hold: Seconds = Field(0, description="Seconds that the keys stay down.")

    def steps(self) -> list[Step]:
        wait: list[Step] = [("wait", self.hold)] if self.hold else []
        return [step for each in chords_in(self.keys) for step in _held(each, wait)] * self.repeat


class Wait(_Gesture):
    type: Literal["wait"] = "wait"
    seconds: Seconds

    def steps(self) -> list[Step]:
        return [("wait", self.seconds)]


Gesture = Move | Click | MouseButton | Scroll | Drag | Type | Press | Wait


def steps_of(gestures: Sequence[Gesture]) -> list[Step]:
    steps: list[Step] = []
    for each in gestures:
        if len(steps := steps + each.steps()) > MAX_STEPS:
            message = f"the request has over {MAX_STEPS} presses and motions"
            raise InvalidArgumentError(message, "Make several of it.")
    return steps
