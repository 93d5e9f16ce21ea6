"""Routes for secrets. None gives a value back."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native.context import (
    Cursor,
    Limit,
    Page,
    Reference,
    caller,
    plane,
    sandbox_as_it_is,
)
from cloche.api.responses import answer
from cloche.control.networks import Terms
from cloche.control.secret_options import SecretName, SecretOptions
from cloche.control.store import Row
from cloche.network.secrets.usage import Usage, placeholder_of

router = APIRouter(prefix="/v1", tags=["secrets"])


class SecretInfo(Usage):
    name: str
    placeholder: str = Field(description="What a sandbox has in the variable of that name.")
    value_count: int
    created: float = Field(description="Seconds since 1970.")
    updated: float


class GivenSecrets(BaseModel):
    secrets: list[str]


def _info(row: Row) -> SecretInfo:
    own = {key: getattr(row, key) for key in ("name", "value_count", "created", "updated")}
    return SecretInfo.model_validate(row.usage | own | {"placeholder": placeholder_of(row.name)})


def _given(terms: Terms) -> Response:
    return answer(GivenSecrets(secrets=list(terms.secrets)))


@router.put("/secrets/{name}", response_model=SecretInfo)
async def set_secret(request: Request, name: SecretName, options: SecretOptions) -> Response:
    """Makes it, or replaces it for running sandboxes too. Returns when it is safe on disk."""
    return answer(_info(await plane(request).vault.set(caller(request), name, options)))


@router.get("/secrets", response_model=Page[SecretInfo])
async def list_secrets(request: Request, cursor: Cursor = None, limit: Limit = 200) -> Response:
    """In the order of their names."""
    rows, cursor = await plane(request).vault.page(caller(request), cursor, limit)
    return answer({"items": [_info(row) for row in rows], "next_cursor": cursor})


@router.get("/secrets/{name}", response_model=SecretInfo)
async def get_secret(request: Request, name: SecretName) -> Response:
    return answer(_info(await plane(request).vault.find(caller(request), name)))


@router.delete("/secrets/{name}", status_code=204)
async def delete_secret(request: Request, name: SecretName) -> Response:
    await plane(request).vault.delete(caller(request), name)
    return Response(status_code=204)


@router.get("/sandboxes/{sandbox}/secrets", response_model=GivenSecrets)
async def list_given_secrets(request: Request, sandbox: Reference) -> Response:
    return _given(plane(request).networks.terms_of((await sandbox_as_it_is(request, sandbox)).id))


@router.put("/sandboxes/{sandbox}/secrets/{name}", response_model=GivenSecrets)
async def give_secret(request: Request, sandbox: Reference, name: SecretName) -> Response:
    """Commands that start from now on have its placeholder."""
    box, networks = await sandbox_as_it_is(request, sandbox), plane(request).networks
    return _given(await networks.change_secrets(caller(request), box.id, add=[name]))


@router.delete("/sandboxes/{sandbox}/secrets/{name}", response_model=GivenSecrets)
async def take_secret_away(request: Request, sandbox: Reference, name: SecretName) -> Response:
    box, networks = await sandbox_as_it_is(request, sandbox), plane(request).networks
    return _given(await networks.change_secrets(caller(request), box.id, remove=[name]))
