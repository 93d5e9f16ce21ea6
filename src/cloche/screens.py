"""The plain values that a sandbox's desktop and browser give back."""

from __future__ import annotations

import base64
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Crash:
    """`part` is "screen" or "browser". It was started again."""

    part: str
    time: float
    cause: str
    last_output: str


@dataclass(frozen=True, kw_only=True)
class DesktopInfo:
    """`recording` is the file that the screen is being recorded to."""

    width: int
    height: int
    cursor: tuple[int, int]
    recording: str | None
    crashes: list[Crash]


@dataclass(frozen=True, kw_only=True)
class Observation:
    """The screen after an action. `cursor` is in the scale that was asked for."""

    screenshot: bytes = field(repr=False)
    media_type: str
    width: int
    height: int
    cursor: tuple[int, int]

    @property
    def base64(self) -> str:
        return base64.b64encode(self.screenshot).decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(frozen=True, kw_only=True)
class Window:
    id: int
    title: str
    app: str
    x: int
    y: int
    width: int
    height: int
    focused: bool
    minimized: bool


@dataclass(frozen=True, kw_only=True)
class Launch:
    """`window` is None if the program opened none in time."""

    process_id: str
    window: Window | None


@dataclass(frozen=True, kw_only=True)
class Recording:
    """A file in the sandbox."""

    path: str
    size: int


@dataclass(frozen=True, kw_only=True)
class Tab:
    """`status` is HTTP's, after an action. `dialog` is the text of one that awaits an answer."""

    id: str
    url: str
    title: str
    status: int | None
    dialog: str | None


@dataclass(frozen=True, kw_only=True)
class AccessibilityNode:
    """click() and fill() take it, until the tab goes to another page."""

    depth: int
    role: str
    name: str
    value: str | None
    url: str | None
    states: list[str]
    ref: int | None

    def __str__(self) -> str:
        words = [self.role, self.name and repr(self.name), self.value and f"value={self.value!r}"]
        words += [self.url and f"url={self.url!r}", *self.states]
        return " ".join(filter(None, [*words, None if self.ref is None else f"[ref={self.ref}]"]))


@dataclass(frozen=True, kw_only=True)
class AccessibilityTree:
    """Each node is followed by its children. As a str, it is an outline for a model."""

    nodes: list[AccessibilityNode]
    truncated: bool

    def find(self, role: str, name: str = "") -> list[AccessibilityNode]:
        """Those of this role whose names hold that text, in any letter case."""
        ours = (each for each in self.nodes if each.role == role.lower())
        return [each for each in ours if name.casefold() in each.name.casefold()]

    def __str__(self) -> str:
        lines = [f"{'  ' * min(each.depth, 40)}{each}" for each in self.nodes]
        return "\n".join(lines + ["[The rest is over the limit.]"] * self.truncated)


@dataclass(frozen=True, kw_only=True)
class ConsoleEntry:
    """`level` is "debug", "log", "info", "warning" or "error"."""

    id: int
    time: float
    tab: str
    level: str
    text: str
    url: str | None


@dataclass(frozen=True, kw_only=True)
class Download:
    """`path` is in the sandbox, and changes when it is `done`."""

    name: str
    path: str
    size: int
    modified: float
    done: bool
