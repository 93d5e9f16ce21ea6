"""What route functions take from a request."""

from __future__ import annotations

from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import parse_qs

from fastapi import Header, Path, Query, Request
from pydantic import AfterValidator, BaseModel, Field
from starlette.requests import HTTPConnection

from cloche.api.entrances import Entrances
from cloche.api.responses import NDJSON, encode
from cloche.api.visits import Visit
from cloche.config.fleet import Word
from cloche.control.access import Caller
from cloche.control.oversight import Oversight
from cloche.control.plane import ControlPlane
from cloche.control.store import Row
from cloche.errors import InvalidArgumentError
from cloche.host.activity import BRIEF
from cloche.host.sandbox import Sandbox

T = TypeVar("T")
MAX_PATH = 4095

Reference = Annotated[str, Path(description="An id or a name.")]
Port = Annotated[int, Path(ge=1, le=65535, description="Inside the sandbox.")]
Cursor = Annotated[str | None, Query(max_length=1024, description="The last page's `next_cursor`.")]
Limit = Annotated[int, Query(ge=1, le=1000)]
IdempotencyKey = Annotated[
    str | None,
    Header(max_length=255, description="A retry with the same key acts only once."),
    AfterValidator(lambda key: key or None),
]
InRegion = Annotated[
    Word | None, Query(description="In a fleet. An upload and its import must have the same.")
]
Prefer = Annotated[
    str, Header(description="`no-setup`: answer `setup_pending` rather than wait for set-up.")
]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next_cursor: str | None = Field(description="Null on the last page.")


def plane(request: HTTPConnection) -> ControlPlane:
    found: ControlPlane = request.app.state.plane
    return found


def caller(request: HTTPConnection) -> Caller:
    found: Caller = request.scope["caller"]
    return found


def oversight(request: HTTPConnection) -> Oversight:
    return plane(request).oversight


def visit(request: HTTPConnection) -> Visit:
    found: Visit = request.scope["visit"]
    return found


def note(request: HTTPConnection, settings: BaseModel) -> None:
    """Puts what was asked for in the audit log."""
    visit(request).detail = encode(settings.model_dump(exclude_unset=True)).decode()


def lasting(request: HTTPConnection, seconds: float) -> float:
    """A link or a certificate expires no later than the credential that asks for it."""
    return oversight(request).keys.lasting(caller(request), seconds)


def entrances(request: HTTPConnection) -> Entrances:
    found: Entrances = request.app.state.entrances
    return found


async def row_of(request: HTTPConnection, reference: str) -> Row:
    """A sandbox's, in whatever state that is."""
    return await plane(request).sandboxes.find_made(caller(request), reference)


async def sandbox_of(request: HTTPConnection, reference: str, patience: float = BRIEF) -> Sandbox:
    """It is woken, and counts as in use until the response's last byte."""
    using = plane(request).use(caller(request), reference, patience)
    found: Sandbox = (await request.scope["cleanup"].enter_async_context(using))[1]
    return found


async def sandbox_as_it_is(request: HTTPConnection, reference: str) -> Sandbox:
    """For what needs no guest. It is neither woken nor kept awake."""
    looking = plane(request).look(caller(request), reference)
    found: Sandbox = (await request.scope["cleanup"].enter_async_context(looking))[1]
    return found


def checked_path(path: str) -> str:
    try:
        raw = path.encode(errors="surrogateescape")
    except UnicodeError:
        raw = b""
    if not raw or b"\0" in raw or len(raw) > MAX_PATH:
        raise InvalidArgumentError(f"a path has 1 to {MAX_PATH} bytes, none of them NUL")
    return path


def query_path(request: Request) -> str:
    """Read again from the raw query, since a Linux name need not be UTF-8."""
    query = request.scope["query_string"].decode(errors="surrogateescape")
    return checked_path(parse_qs(query, errors="surrogateescape").get("path", [""])[-1])


def streams(description: str, media_type: str = NDJSON) -> dict[int | str, dict[str, Any]]:
    return {200: {"description": description, "content": {media_type: {}}}}


def takes_bytes(*media_types: str) -> dict[str, Any]:
    binary = {"schema": {"type": "string", "format": "binary"}}
    content = dict.fromkeys((*media_types, "application/octet-stream"), binary)
    return {"requestBody": {"content": content}}
