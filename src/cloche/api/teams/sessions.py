"""Routes for who is calling, for the console's sessions, and for `cloche login`."""

import time

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from cloche.api import browsers
from cloche.api.native.context import caller, oversight, visit
from cloche.api.responses import answer
from cloche.api.teams.keys import KeyInfo, info_of
from cloche.control.options import Strict
from cloche.control.teams.logins import SECONDS
from cloche.errors import InvalidArgumentError

router = APIRouter(prefix="/v1", tags=["sessions"])


class CallerInfo(BaseModel):
    name: str
    role: str
    team: str
    team_id: str
    teams: list[str] = Field(description="Those that it can act in, or move its session to.")
    actions: list[str]
    key: KeyInfo | None = Field(description="Null on the Unix socket.")


class TicketOptions(Strict):
    team: str | None = Field(None, max_length=128)


class Ticket(BaseModel):
    ticket: str = Field(description="It serves once, in five minutes.")
    path: str = Field(description="For a browser, after the server's address.")


class Secret(Strict):
    secret: str = Field(max_length=128)


class Session(BaseModel):
    check: str = Field(description="For the header Cloche-Session, beside the cookie.")


class Login(BaseModel):
    url: str
    code: str = Field(description="For the person to type at `url`.")
    secret: str = Field(description="For collecting the key.")
    expires_in: float


class Approval(Strict):
    code: str = Field(max_length=64)


class Collected(BaseModel):
    api_key: str | None = Field(description="Null until the login is approved.")


def site(request: Request) -> browsers.Site:
    found: browsers.Site = request.app.state.site
    return found


@router.get("/me", response_model=CallerInfo)
async def get_caller(request: Request) -> Response:
    who, own, books = caller(request), visit(request).credential, oversight(request)
    info = CallerInfo(
        name=own.name if own else "operator",
        role=own.role if own else "operator",
        team=books.teams.find(who.team_id).name,
        team_id=who.team_id,
        teams=[each.name for each in books.sessions.teams_of(who)],
        actions=sorted(who.actions),
        key=own and info_of(request, own),
    )
    return answer(info)


@router.delete("/me", status_code=204)
async def sign_out(request: Request) -> Response:
    """Ends the session, the login or the token that calls it."""
    if not (own := visit(request).credential) or own.kind == "key":
        raise InvalidArgumentError("there is no session to end", "A key is revoked at /v1/keys.")
    await oversight(request).credentials.end([own])
    response = Response(status_code=204)
    if own.kind == "session":
        origin = site(request).origin(request.scope, request.headers)
        browsers.set_cookie(response, "session", origin, "", 0)
    return response


@router.post("/console/tickets", response_model=Ticket)
async def create_ticket(request: Request, options: TicketOptions | None = None) -> Response:
    """For a session with the caller's rights. A session's own ticket moves it to `team`."""
    ticket = oversight(request).sessions.for_caller(
        caller(request), options.team if options else None
    )
    return answer(Ticket(ticket=ticket, path=f"/console/#ticket={ticket}"))


@router.post("/console/sessions", response_model=Session)
async def begin_session(request: Request, ticket: Secret) -> Response:
    """Takes a ticket, from the console's own page alone."""
    origin = site(request).own_page(request.scope, request.headers)
    session, secret = await oversight(request).sessions.begin(ticket.secret)
    visit(request).credential, (cookie, check) = session, browsers.halves(secret)
    response = answer(Session(check=check))
    browsers.set_cookie(response, "session", origin, cookie, session.ends - time.time())
    return response


@router.post("/logins", response_model=Login)
async def start_login(request: Request) -> Response:
    made, url = (
        oversight(request).logins.start(visit(request).address),
        f"{site(request).url}/console/#/login",
    )
    return answer(Login(url=url, code=made.code, secret=made.secret, expires_in=SECONDS))


@router.post("/logins/approve", status_code=204)
async def approve_login(request: Request, approval: Approval) -> Response:
    """The terminal gets the caller's role in the caller's team."""
    address = oversight(request).logins.approve(caller(request), approval.code)
    visit(request).detail = f"for {address}"
    return Response(status_code=204)


@router.post("/logins/collect", response_model=Collected)
async def collect_login(request: Request, login: Secret) -> Response:
    """Ask every second or two. The key is given once."""
    if made := await oversight(request).logins.collect(login.secret):
        visit(request).credential, visit(request).is_noted = made[0], True
    return answer(Collected(api_key=made[1] if made else None))
