"""Asks an OpenID Connect provider who someone is: the code flow, with PKCE."""

from __future__ import annotations

import base64
import hashlib
import json
import secrets
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import anyio
import httpx
import jwt

from cloche.config.sharing import SsoSettings, private_address
from cloche.errors import AuthenticationError, ConfigError, DownloadError
from cloche.text import decode_text

_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)] + [
    "EdDSA"
]
_MAX_ANSWER, _DEADLINE, _SKEW = 1 << 20, 20, 60
_HINT = "Check the section [sso] of config.toml."


def _random() -> str:
    return secrets.token_urlsafe(32)


@dataclass(frozen=True)
class Attempt:
    """The browser keeps it, sealed, while it is at the provider."""

    state: str = field(default_factory=_random)
    nonce: str = field(default_factory=_random)
    verifier: str = field(default_factory=_random)


@dataclass(frozen=True)
class Person:
    name: str
    groups: list[str]


class Provider:
    def __init__(self, settings: SsoSettings, redirect: str) -> None:
        self._settings, self._redirect = settings, redirect
        self._about: dict[str, Any] = {}
        try:
            path = settings.client_secret_file
            self._secret = decode_text(path.read_bytes()).strip() if path else None
        except (OSError, ValueError) as error:
            raise ConfigError(f"sso.client_secret_file can't be read: {error}") from None

    async def _ask(
        self, url: str, form: dict[str, str] | None = None, **options: Any
    ) -> dict[str, Any]:
        try:
            with anyio.fail_after(_DEADLINE):
                method, body = "POST" if form else "GET", b""
                async with (
                    httpx.AsyncClient(trust_env=url.startswith("https:")) as client,
                    client.stream(method, private_address(url), data=form, **options) as answer,
                ):
                    async for piece in answer.aiter_bytes():
                        if len(body := body + piece) > _MAX_ANSWER:
                            raise ValueError("its answer is too long")
            if not isinstance(found := json.loads(body), dict):
                raise ValueError("its answer is no JSON object")
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, RecursionError) as error:
            raise DownloadError(f"the provider failed at {url}: {error!r}", _HINT) from None
        if answer.is_error:
            raise AuthenticationError(f"the provider said {str(found.get('error'))[:200]!r}", _HINT)
        return found

    async def _described(self) -> dict[str, Any]:
        if not self._about:
            issuer = self._settings.issuer.rstrip("/")
            about = await self._ask(f"{issuer}/.well-known/openid-configuration")
            needed = ("issuer", "authorization_endpoint", "token_endpoint", "jwks_uri")
            if not all(isinstance(about.get(name), str) for name in needed):
                raise DownloadError(f"{issuer} is no OpenID provider", _HINT)
            if about["issuer"].rstrip("/") != issuer:
                raise DownloadError(f"the provider calls itself {about['issuer'][:200]!r}", _HINT)
            self._about = about
        return self._about

    async def address_for(self, attempt: Attempt) -> str:
        challenge = base64.urlsafe_b64encode(hashlib.sha256(attempt.verifier.encode()).digest())
        query = {
            "response_type": "code",
            "client_id": self._settings.client_id,
            "redirect_uri": self._redirect,
            "scope": " ".join(dict.fromkeys(["openid", *self._settings.scopes])),
            "state": attempt.state,
            "nonce": attempt.nonce,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        place = (await self._described())["authorization_endpoint"]
        return f"{place}{'&' if '?' in place else '?'}{urlencode(query)}"

    async def person_for(self, attempt: Attempt, code: str) -> Person:
        about, client_id = await self._described(), self._settings.client_id
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": self._redirect}
        form |= {"code_verifier": attempt.verifier, "client_id": client_id}
        login = (quote(client_id, safe=""), quote(self._secret, safe="")) if self._secret else None
        tokens = await self._ask(about["token_endpoint"], form, auth=login)
        claims = checked_claims(
            tokens.get("id_token"),
            await self._ask(about["jwks_uri"]),
            about["issuer"],
            client_id,
            attempt,
        )
        wanted = self._settings.groups_claim
        if not {wanted, "email"} <= claims.keys() and about.get("userinfo_endpoint"):
            bearer = {"Authorization": f"Bearer {tokens.get('access_token')}"}
            more = await self._ask(str(about["userinfo_endpoint"]), headers=bearer)
            claims = more | claims if more.get("sub") == claims["sub"] else claims
        groups = given if isinstance(given := claims.get(wanted), list) else [given]
        # An address that nobody has checked could put another's name in the audit log.
        email = claims.get("email_verified") not in (False, "false") and claims.get("email")
        name = "".join(filter(str.isprintable, str(email or claims["sub"])))[:255]
        return Person(name, [each for each in groups if isinstance(each, str)])


def checked_claims(
    token: Any, keys: dict[str, Any], issuer: str, client_id: str, attempt: Attempt
) -> dict[str, Any]:
    try:
        header, known = jwt.get_unverified_header(token), jwt.PyJWKSet.from_dict(keys).keys
        fitting = [
            k for k in known if header.get("kid") in (None, k.key_id) and k.public_key_use != "enc"
        ]
        if not fitting:
            raise jwt.InvalidTokenError("the provider does not list its key")
        claims: dict[str, Any] = jwt.decode(
            token,
            fitting[0].key,
            _ALGORITHMS,
            {"require": ["exp", "iat", "sub"]},
            audience=client_id,
            issuer=issuer,
            leeway=_SKEW,
        )
    except (jwt.PyJWTError, TypeError, ValueError, AttributeError) as error:
        raise AuthenticationError(f"the provider's ID token is refused: {error}", _HINT) from None
    if claims.get("nonce") != attempt.nonce or claims.get("azp", client_id) != client_id:
        raise AuthenticationError("the provider's ID token is for another sign-in", "Try again.")
    return claims
