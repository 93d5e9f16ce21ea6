"""Routes that take a browser to the OpenID provider, and back."""

import hmac
import json
import logging
import time

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

from cloche.api import browsers
from cloche.api.native.context import oversight, plane, visit
from cloche.api.responses import answer
from cloche.api.teams.sessions import site
from cloche.control.teams.sso import Attempt, Provider
from cloche.errors import AuthenticationError, ClocheError, ConfigError, UnsupportedError

router = APIRouter(prefix="/v1/sso", tags=["sessions"])
CALLBACK, _BOUND_TO, _SECONDS = "/v1/sso/callback", b"sign-on", 900
log = logging.getLogger(__name__)


class SsoInfo(BaseModel):
    url: str | None = Field(description="Where a browser begins. Null if there is no sign-on.")


def _provider(request: Request) -> Provider:
    if not (found := request.app.state.provider):
        raise UnsupportedError("this server has no single sign-on", "See docs/sso.md.")
    provider: Provider = found
    return provider


def _back(request: Request, fragment: str) -> Response:
    response = RedirectResponse(f"/console/#{fragment}", 303, {"Cache-Control": "no-store"})
    browsers.set_cookie(response, "sso", site(request).url or "", "", 0)
    return response


def _failed(request: Request, error: ClocheError) -> Response:
    """The page has its own words for each code, so no link can make it say anything."""
    visit(request).error, visit(request).detail = error, error.message
    if error.status >= 500:
        log.warning("a sign-on failed: %s", error.message)
    return _back(request, f"error={error.code}")


@router.get("", response_model=SsoInfo)
async def get_sso(request: Request) -> Response:
    url = f"{site(request).url}/v1/sso/start" if request.app.state.provider else None
    return answer(SsoInfo(url=url))


@router.get("/start", include_in_schema=False)
async def start_sso(request: Request) -> Response:
    provider = _provider(request)
    try:
        response = RedirectResponse(await provider.address_for(attempt := Attempt()), 303)
    except ClocheError as error:
        return _failed(request, error)
    sealed = plane(request).vault.seal(json.dumps([time.time(), vars(attempt)]).encode(), _BOUND_TO)
    browsers.set_cookie(response, "sso", site(request).url or "", sealed.hex(), _SECONDS)
    return response


def _attempt_in(request: Request) -> Attempt:
    """The answer must come to the browser that asked."""
    try:
        sealed = bytes.fromhex(
            request.cookies[browsers.cookie_name("sso", site(request).url or "")]
        )
        began, fields = json.loads(plane(request).vault.unseal(sealed, _BOUND_TO))
        state = request.query_params["state"].encode()
        if time.time() - began < _SECONDS and hmac.compare_digest(fields["state"].encode(), state):
            return Attempt(**fields)
    except (KeyError, ValueError, ConfigError):
        pass
    raise AuthenticationError("this browser began no such sign-on, or began it too long ago")


@router.get("/callback", include_in_schema=False)
async def finish_sso(request: Request) -> Response:
    provider, given = _provider(request), request.query_params
    try:
        attempt = _attempt_in(request)
        if "code" not in given:
            raise AuthenticationError(f"the provider said {given.get('error', '')[:100]!r}")
        person = await provider.person_for(attempt, given["code"])
        ticket, visit(request).credential = oversight(request).sessions.for_person(
            person.name, person.groups
        )
    except ClocheError as error:
        return _failed(request, error)
    return _back(request, f"ticket={ticket}")
