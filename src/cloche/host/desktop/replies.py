"""What the desktop may say. The guest is hostile, so every reply is checked against these."""

from __future__ import annotations

from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from cloche.host.replies import Count, GuestText

T = TypeVar("T")
Pixels = Annotated[int, Field(ge=-(1 << 20), le=1 << 20)]
Time = Annotated[float, Field(ge=0, le=1e11, description="Seconds since 1970.")]


class Items(BaseModel, Generic[T]):
    items: list[T] = Field(max_length=10_000)


class Crash(BaseModel):
    part: Literal["screen", "browser"]
    time: Time
    cause: GuestText
    last_output: GuestText


class DesktopInfo(BaseModel):
    width: Pixels
    height: Pixels
    cursor: tuple[Pixels, Pixels]
    recording: GuestText | None = Field(description="The file that the screen is recorded to.")
    crashes: list[Crash] = Field(max_length=20, description="The latest, each restarted.")


class Seen(BaseModel):
    width: Pixels
    height: Pixels
    cursor: tuple[Pixels, Pixels] = Field(description="In a screenshot of the same scale.")


class Window(BaseModel):
    id: Count
    title: GuestText
    app: GuestText
    x: Pixels
    y: Pixels
    width: Pixels
    height: Pixels
    focused: bool
    minimized: bool


class Recording(BaseModel):
    path: GuestText
    size: Count


class Clipboard(BaseModel):
    text: str


class DevTools(BaseModel):
    port: int = Field(ge=1, le=65535)
    path: str = Field(pattern=r"^/[a-zA-Z0-9/-]{1,200}$")


class Tab(BaseModel):
    id: GuestText
    url: str
    title: GuestText
    dialog: GuestText | None = Field(description="The text of one that waits for an answer.")
    status: int | None = Field(None, ge=0, le=999, description="HTTP's, after a page's action.")


class PageText(BaseModel):
    text: str
    truncated: bool


class Value(BaseModel):
    value: Any


class Node(BaseModel):
    depth: int = Field(ge=0, le=20_000)
    role: GuestText
    name: GuestText
    value: GuestText | None
    url: GuestText | None
    states: list[GuestText] = Field(max_length=32)
    ref: Count | None = Field(description="For the selector ref=NUMBER, until the page changes.")


class AccessibilityTree(BaseModel):
    nodes: list[Node] = Field(max_length=20_000, description="Each is followed by its children.")
    truncated: bool


class ConsoleEntry(BaseModel):
    id: Count
    time: Time
    tab: GuestText
    level: Literal["debug", "log", "info", "warning", "error"]
    text: GuestText
    url: GuestText | None


class Download(BaseModel):
    name: GuestText
    path: GuestText
    size: Count
    modified: Time
    done: bool
