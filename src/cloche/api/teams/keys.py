"""Routes for keys, and for sandboxes' tokens."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native import context
from cloche.api.native.context import (
    Cursor,
    IdempotencyKey,
    Limit,
    Page,
    Reference,
    caller,
    oversight,
    row_of,
)
from cloche.api.responses import answer
from cloche.control import paging
from cloche.control.options import Strict
from cloche.control.teams.credentials import Credential, Kind
from cloche.control.teams.keys import KeyOptions, TokenOptions
from cloche.control.teams.settings import Limits

router = APIRouter(prefix="/v1", tags=["keys"])
_TOKENS = "/sandboxes/{sandbox}/tokens"


class KeyInfo(BaseModel):
    id: str
    name: str = Field(description="For a login or a session, the person's.")
    kind: Kind
    role: str
    scopes: list[str] | None = Field(description="Null for all that its role allows.")
    limits: Limits
    sandbox_id: str | None
    parent_id: str | None = Field(description="The credential that it ends with.")
    expires_at: float | None
    last_used: float | None
    created: float = Field(description="Seconds since 1970.")


class NewKey(KeyInfo):
    secret: str = Field(description="It is shown only now. A retry replaces it.")


class KeyChanges(Strict):
    limits: Limits = Field(description="What is left out stays.")


def info_of(request: Request, credential: Credential) -> KeyInfo:
    used = oversight(request).credentials.last_used.get(credential.id)
    return KeyInfo.model_validate(vars(credential) | {"last_used": used})


def _new(request: Request, credential: Credential, secret: str) -> Response:
    return answer(dict(info_of(request, credential)) | {"secret": secret}, 201)


async def _page(
    request: Request, sandbox_id: str | None, cursor: str | None, limit: int
) -> Response:
    found = oversight(request).keys.listed(caller(request), sandbox_id)
    found, cursor = paging.page_of(found, lambda each: each.id, cursor, limit)
    await oversight(request).credentials.read_last_use(found)
    return answer({"items": [info_of(request, each) for each in found], "next_cursor": cursor})


@router.post("/keys", status_code=201, response_model=NewKey)
async def create_key(
    request: Request, options: KeyOptions, idempotency_key: IdempotencyKey = None
) -> Response:
    context.note(request, options)
    made = await oversight(request).keys.create(caller(request), options, idempotency_key)
    await oversight(request).review_limits()
    return _new(request, *made)


@router.get("/keys", response_model=Page[KeyInfo])
async def list_keys(request: Request, cursor: Cursor = None, limit: Limit = 200) -> Response:
    """The oldest first, with people's logins and sessions."""
    return await _page(request, None, cursor, limit)


@router.get("/keys/{key}", response_model=KeyInfo)
async def get_key(request: Request, key: Reference) -> Response:
    found = oversight(request).keys.find(caller(request), key)
    await oversight(request).credentials.read_last_use([found])
    return answer(info_of(request, found))


@router.patch("/keys/{key}", response_model=KeyInfo)
async def update_key(request: Request, key: Reference, changes: KeyChanges) -> Response:
    context.note(request, changes)
    changed = await oversight(request).keys.set_limits(caller(request), key, changes.limits)
    await oversight(request).review_limits()
    await oversight(request).credentials.read_last_use([changed])
    return answer(info_of(request, changed))


@router.delete("/keys/{key}", status_code=204)
async def revoke_key(request: Request, key: Reference) -> Response:
    """With its tokens and sessions. What they have open is cut. Its sandboxes stay."""
    await oversight(request).keys.revoke(caller(request), key)
    return Response(status_code=204)


@router.post(_TOKENS, status_code=201, response_model=NewKey)
async def create_token(
    request: Request,
    sandbox: Reference,
    options: TokenOptions | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """It serves this one sandbox, from a page of any origin too."""
    context.note(request, options := options or TokenOptions())
    keys, box = oversight(request).keys, (await row_of(request, sandbox)).id
    return _new(request, *await keys.create_token(caller(request), box, options, idempotency_key))


@router.get(_TOKENS, response_model=Page[KeyInfo])
async def list_tokens(
    request: Request, sandbox: Reference, cursor: Cursor = None, limit: Limit = 200
) -> Response:
    """The oldest first."""
    return await _page(request, (await row_of(request, sandbox)).id, cursor, limit)


@router.delete(_TOKENS + "/{token}", status_code=204)
async def revoke_token(request: Request, sandbox: Reference, token: str) -> Response:
    """What it has open is cut."""
    await oversight(request).keys.revoke(
        caller(request), token, (await row_of(request, sandbox)).id
    )
    return Response(status_code=204)
