"""What the routes of E2B's two APIs share."""

from __future__ import annotations

import base64
import datetime
from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from cloche.api.e2b import extras
from cloche.api.e2b.credentials import AccessTokens, Purpose, token_for
from cloche.api.native.context import caller, plane, row_of, sandbox_of, visit
from cloche.api.responses import answer
from cloche.control.store import Row
from cloche.control.teams.credentials import Credential
from cloche.errors import InvalidArgumentError, SandboxNotFoundError
from cloche.host.activity import BRIEF
from cloche.host.sandbox import Sandbox

ENVD_VERSION = "0.6.4"
"""Clients choose by it what they may ask."""
_LATEST = 253_402_300_799
Timeout = Annotated[int, Field(ge=0, le=100 * 365 * 86400)]
PageSize = Annotated[int, Query(ge=1, le=1000)]
NextToken = Annotated[str | None, Query(alias="nextToken", max_length=1024)]


class Body(BaseModel):
    """An option that is not known is refused, unless it is null."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _null_is_unsaid(cls, given: Any) -> Any:
        is_one = isinstance(given, dict)
        return (
            {key: value for key, value in given.items() if value is not None} if is_one else given
        )


def moment(seconds: float) -> str:
    """A guest can give a file a time that the clients' formats do not hold."""
    time = datetime.datetime.fromtimestamp(min(max(seconds, 0), _LATEST), datetime.timezone.utc)
    return time.isoformat(timespec="microseconds").replace("+00:00", "Z")


def page(items: object, next_token: str | None) -> Response:
    response = answer(items)
    response.headers.update({"x-next-token": next_token} if next_token else {})
    return response


def credential_of(request: Request) -> Credential:
    credential = visit(request).credential
    assert credential
    return credential


def access_token(request: Request, sandbox_id: str) -> str:
    tokens: AccessTokens = request.app.state.e2b_tokens
    return tokens.issue(credential_of(request), sandbox_id)


def narrow_token(request: Request, purpose: Purpose, subject: str) -> str:
    return token_for(plane(request), purpose, credential_of(request), subject)


async def live_row(request: Request, reference: str) -> Row:
    """E2B has no state for a sandbox that has ended: it is gone."""
    if (row := await row_of(request, reference)).state == "failed":
        raise SandboxNotFoundError(f"sandbox {reference!r} has ended: {row.end_reason}")
    return row


async def running_row(request: Request, reference: str) -> Row:
    if extras.is_paused(row := await live_row(request, reference)):
        raise SandboxNotFoundError(f"sandbox {reference!r} is paused", "connect() resumes it.")
    return row


async def own_row(request: Request) -> Row:
    """Of the sandbox that a request to the inside is for."""
    await extras.admit_traffic(plane(request), row := await row_of(request, own_id(request)))
    return row


def own_id(request: Request) -> str:
    return caller(request).sandbox_id or ""


async def own_sandbox(request: Request, patience: float = BRIEF) -> Sandbox:
    return await sandbox_of(request, (await own_row(request)).id, patience)


def user_of(request: Request) -> str | None:
    """The guest's user, whom a call names in its query or as Basic authentication."""
    scheme, _, pair = request.headers.get("authorization", "").partition(" ")
    try:
        named = base64.b64decode(pair).decode().partition(":")[0] if scheme == "Basic" else ""
    except ValueError:
        raise InvalidArgumentError("the Authorization header names no user") from None
    # A signature covers the query, and no header.
    is_signed = "signature" in request.query_params
    if len(user := request.query_params.get("username") or ("" if is_signed else named)) > 256:
        raise InvalidArgumentError("a user's name has 256 characters at most")
    return user or None
