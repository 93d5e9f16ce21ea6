"""Routes for a sandbox's network."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native.context import Cursor, Limit, Page, Reference, note, plane, sandbox_as_it_is
from cloche.api.responses import answer
from cloche.control import paging
from cloche.control.networks import Terms
from cloche.control.options import PolicyDocument, Strict
from cloche.network.explanation import Explanation, explain
from cloche.network.logbook import Entry
from cloche.network.policy.document import Policy
from cloche.network.suggestion import suggest

router = APIRouter(prefix="/v1", tags=["network"])
_NETWORK = "/sandboxes/{sandbox}/network"


class NetworkOptions(Strict):
    policy: PolicyDocument


class RuleChanges(Strict):
    remove: list[Any] = Field([], description="From both lists, before any are added.")
    allow: list[Any] = Field([])
    deny: list[Any] = Field([])


class NetworkInfo(BaseModel):
    policy: str | dict[str, Any]


class Keys(BaseModel):
    keys: list[dict[str, str]] = Field(description="A JSON Web Key Set.")


def _info(terms: Terms) -> Response:
    return answer(NetworkInfo(policy=terms.policy.dump()))


@router.get(_NETWORK, response_model=NetworkInfo)
async def get_policy(request: Request, sandbox: Reference) -> Response:
    return _info(plane(request).networks.terms_of((await sandbox_as_it_is(request, sandbox)).id))


@router.put(_NETWORK, response_model=NetworkInfo)
async def set_policy(request: Request, sandbox: Reference, options: NetworkOptions) -> Response:
    """Connections that the new policy would refuse are cut before this returns."""
    box, policy = await sandbox_as_it_is(request, sandbox), Policy.parse(options.policy)
    note(request, options)
    changed = partial(replace, policy=policy, injections=None)
    return _info(await plane(request).networks.change(box.id, changed))


@router.patch(_NETWORK, response_model=NetworkInfo)
async def change_rules(request: Request, sandbox: Reference, rules: RuleChanges) -> Response:
    def changed(terms: Terms) -> Terms:
        return replace(terms, policy=terms.policy.minus(rules.remove).plus(rules.allow, rules.deny))

    box = await sandbox_as_it_is(request, sandbox)
    note(request, rules)
    return _info(await plane(request).networks.change(box.id, changed))


@router.get(f"{_NETWORK}/explain", response_model=Explanation)
async def explain_url(
    request: Request,
    sandbox: Reference,
    url: Annotated[str, Query(max_length=8192)],
    method: Annotated[str, Query(pattern="^[A-Za-z]{1,32}$")] = "GET",
) -> Response:
    """It may look an allowed name up. It connects to nothing."""
    scope = (await sandbox_as_it_is(request, sandbox)).gateway.scope
    return answer(await explain(scope, url, method.upper()))


@router.get(f"{_NETWORK}/log", response_model=Page[Entry])
async def read_log(
    request: Request, sandbox: Reference, cursor: Cursor = None, limit: Limit = 1000
) -> Response:
    """The oldest first."""
    after = paging.number_in(cursor) if cursor else 0
    logbook = (await sandbox_as_it_is(request, sandbox)).gateway.scope.logbook
    found = await logbook.entries(after=after, most=limit + 1)
    items, last = paging.cut(found, limit, lambda each: each.id)
    return answer({"items": items, "next_cursor": last})


@router.get(f"{_NETWORK}/suggestion", response_model=NetworkInfo)
async def suggest_policy(
    request: Request,
    sandbox: Reference,
    refused: Annotated[bool, Query(description="Cover what lacked a rule too.")] = True,
) -> Response:
    """The smallest allowlist that covers the log. The guest chose its names: read it first."""
    scope = (await sandbox_as_it_is(request, sandbox)).gateway.scope
    policy = suggest(await scope.logbook.entries(), scope.grant.policy, refused=refused)
    return answer(NetworkInfo(policy=policy.in_full()))


@router.get("/network/keys", response_model=Keys)
async def get_keys(request: Request) -> Response:
    """For handlers to check `Cloche-Identity` with. This route needs no API key."""
    return answer(Keys(keys=[plane(request).host.commons.signer.public_key]))
