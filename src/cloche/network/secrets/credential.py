"""One secret in use: its values, which of them is the current one, and any tokens got with them."""

from __future__ import annotations

import asyncio
import hashlib
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from cloche.errors import ServerUnavailableError
from cloche.network.dialer import Dialer
from cloche.network.http.messages import Request
from cloche.network.http.replay import MAX_KEPT, Replay
from cloche.network.policy.hosts import Target
from cloche.network.policy.judge import Refused
from cloche.network.policy.rules import Rule
from cloche.network.resolver import Unreachable
from cloche.network.secrets import placing, sigv4
from cloche.network.secrets.oauth import Token, fetch_token
from cloche.network.secrets.usage import Usage, placeholder_of
from cloche.system.tasks import Tasks

FAILING = (401, 402, 429)
_OLD_TOKENS = 16
_REST_AFTER_FAILURE = 2


@dataclass(frozen=True)
class Use:
    """`forms` are as they went out. `token` is one that had served before."""

    index: int
    forms: list[bytes]
    token: Token | None = None


class Keeper(Protocol):
    """Of a refresh token, which may be good for one use among all the servers that have it."""

    def turn(self) -> AbstractAsyncContextManager[Credential | None]:
        """Gives the secret as it is now."""

    async def store(self, renewed: Credential) -> None: ...


class Credential:
    def __init__(
        self,
        name: str,
        usage: Usage,
        values: Sequence[str],
        client_secret: str | None,
        keeper: Keeper,
        tokens: Mapping[int, Token],
    ) -> None:
        self.name, self.usage, self.placeholder = name, usage, placeholder_of(name)
        self.values, self.client_secret = list(values), client_secret
        self._rules, self._keeper = [*map(Rule.parse, usage.hosts)], keeper
        self._current, self.is_replaced = 0, False
        self.tokens = dict(tokens)
        self._seen_tokens = [each.access_token for each in tokens.values()]
        self._renewal: asyncio.Task[tuple[int, Token]] | None = None
        self._failed_at, self.tasks = -math.inf, Tasks()

    def variables(self) -> dict[str, str]:
        of_aws = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY") if self.usage.aws else ()
        return dict.fromkeys((self.name, *of_aws), self.placeholder)

    def covers(self, target: Target) -> bool:
        return any(rule.allows(target) for rule in self._rules)

    def is_for(self, target: Target, methods: set[str], path: str) -> bool:
        return any(r.allows(target) and r.allows_request(methods, path) for r in self._rules)

    def secret_texts(self) -> list[str]:
        if self.usage.aws:
            return [part for value in self.values for part in value.split(":", 2)[1:]]
        return [*self.values, *filter(None, [self.client_secret]), *self._seen_tokens]

    async def put_in(self, request: Request, replay: Replay, dialer: Dialer) -> Use | None:
        usage, index = self.usage, self._current
        value = self.values[index]
        if usage.oauth:
            return await self._put_token_in(request, dialer)
        if usage.aws:
            if not (scope := sigv4.scope_of(request, usage.aws)):
                return None
            sigv4.sign(request, scope, value, await _payload_hash(request, replay))
            return Use(index, [])
        if usage.header:
            forms = placing.in_header(request, usage.header, value)
        elif usage.basic is not None:
            forms = placing.in_basic(request, usage.basic, value)
        elif usage.query:
            forms = placing.in_query(request, usage.query, value)
        else:
            forms = placing.for_placeholder(request, self.placeholder, value)
        return Use(index, forms) if forms else None

    async def _put_token_in(self, request: Request, dialer: Dialer) -> Use:
        known = self.tokens.get(self._current)
        index, token = await self._token(dialer)
        forms = placing.in_header(request, "Authorization: Bearer {}", token.access_token)
        return Use(index, forms, token if token is known else None)

    async def _token(self, dialer: Dialer) -> tuple[int, Token]:
        if not (token := self.tokens.get(index := self._current)) or not token.is_fresh():
            # It goes on if the guest leaves: a refresh token may be good for one use.
            is_resting = time.monotonic() < self._failed_at + _REST_AFTER_FAILURE
            if not self._renewal or (self._renewal.done() and not is_resting):
                self._renewal = self.tasks.own(self._renew(dialer))
            try:
                index, token = await asyncio.shield(self._renewal)
            except Unreachable as error:
                raise Unreachable(str(error)) from None
        return index, token

    async def _renew(self, dialer: Dialer) -> tuple[int, Token]:
        assert self.usage.oauth
        if self.usage.oauth.grant != "refresh_token":
            return await self._fetch(dialer)
        try:
            async with self._keeper.turn() as newest:
                if newest is None or newest is self:
                    index, token = await self._fetch(dialer)
                    self.values[index] = token.refresh_token or self.values[index]
                    if token.refresh_token and not self.is_replaced:
                        await self._keeper.store(self)
                    return index, token
        except ServerUnavailableError as error:
            raise Unreachable(f"the token can't be renewed: {error.message}") from None
        return await newest._token(dialer)

    async def _fetch(self, dialer: Dialer) -> tuple[int, Token]:
        assert self.usage.oauth
        for tries_left in reversed(range(len(self.values))):
            value = self.values[index := self._current]
            try:
                token = await fetch_token(dialer, self.usage.oauth, value, self.client_secret)
                break
            except Unreachable:
                self._current = (index + 1) % len(self.values)
                if not tries_left:
                    self._failed_at = time.monotonic()
                    raise
        self.tokens[index] = token
        self._seen_tokens = [*self._seen_tokens[-_OLD_TOKENS:], token.access_token]
        return index, token

    def failed(self, use: Use, status: int, tried: set[int]) -> bool:
        """Moves on from a value that a server has turned down. Returns whether to try again."""
        if status == 401 and use.token and self.tokens.get(use.index) is use.token:
            del self.tokens[use.index]
            return True
        tried.add(use.index)
        if self._current == use.index:
            self._current = (use.index + 1) % len(self.values)
        return self._current not in tried


async def _payload_hash(request: Request, replay: Replay) -> bytes:
    if (stated := request.headers.get(sigv4.PAYLOAD_HASH) or b"").startswith(b"STREAMING-AWS4"):
        raise Refused.because(
            "an upload whose chunks are each signed can't be signed again",
            "Turn the SDK's chunked encoding or payload signing off.",
        )
    if not stated and (body := await replay.read_all()) is not None:
        return hashlib.sha256(body).hexdigest().encode()
    if not stated:
        hint = "Send the header x-amz-content-sha256."
        raise Refused.because(f"a body of over {MAX_KEPT >> 20} MiB can't be signed", hint)
    return stated
