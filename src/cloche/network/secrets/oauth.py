"""Fetches an access token (RFC 6749)."""

from __future__ import annotations

import contextlib
import math
import re
import time
from urllib.parse import quote_plus, urlencode

import anyio
from pydantic import BaseModel, Field

from cloche.network.dialer import Dialer
from cloche.network.http.messages import Headers, Request
from cloche.network.http.upstream import Upstream
from cloche.network.policy.hosts import Url
from cloche.network.policy.judge import Refused
from cloche.network.resolver import Unreachable
from cloche.network.secrets import placing
from cloche.network.secrets.usage import OAuth

_DEADLINE, _MAX_ANSWER = 30, 1 << 20
_MARGIN = 60
_ERRORS = re.compile(rb"invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant")


class Token(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]{4,16384}$", repr=False)
    refresh_token: str | None = Field(None, pattern=r"^[ -~]{0,8192}$", repr=False)
    expires_in: float | None = None
    fetched: float = 0

    def is_fresh(self) -> bool:
        life = math.inf if self.expires_in is None else self.expires_in
        return time.time() < self.fetched + max(life - _MARGIN, life / 2)


async def fetch_token(dialer: Dialer, usage: OAuth, value: str, client_secret: str | None) -> Token:
    """The client's secret goes as Basic auth, or else in the form: servers take one or other."""
    form = {"grant_type": usage.grant, "scope": usage.scope, "audience": usage.audience}
    if usage.grant == "refresh_token":
        form["refresh_token"] = value
    else:
        client_secret = value
    in_form = form | {"client_id": usage.client_id, "client_secret": client_secret}
    url, status, data = Url.parse(usage.token_url), 0, b""
    for fields in (form, in_form) if client_secret else (in_form,):
        request = _request(url, fields)
        if client_secret and fields is form:
            placing.in_basic(request, quote_plus(usage.client_id), quote_plus(client_secret))
        status, data = await _post(dialer, url, request)
        with contextlib.suppress(ValueError):
            if status == 200:
                return Token.model_validate_json(data).model_copy(update={"fetched": time.time()})
    # Its own words could quote the secret.
    code = f", {found[0].decode()}" if (found := _ERRORS.search(data)) else ""
    raise Unreachable(f"{url.target} gave no OAuth token: it answered {status}{code}")


def _request(url: Url, fields: dict[str, str | None]) -> Request:
    headers = Headers([(b"Host", url.authority.encode()), (b"Accept", b"application/json")])
    headers.set(b"Content-Type", b"application/x-www-form-urlencoded")
    body = urlencode({name: text for name, text in fields.items() if text})
    return Request("POST", url.path, headers).with_body(body.encode())


async def _post(dialer: Dialer, url: Url, request: Request) -> tuple[int, bytes]:
    try:
        with anyio.fail_after(_DEADLINE), contextlib.closing(Upstream(dialer)) as upstream:
            response = await upstream.send(url, request)
            return response.status, await response.body.read_all(_MAX_ANSWER)
    except (OSError, Refused) as error:
        raise Unreachable(f"no OAuth token could be had: {str(error) or 'no answer'}") from None
