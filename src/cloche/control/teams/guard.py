"""The one check: whose credential it is, for which team, and whether it may ask this now."""

from __future__ import annotations

import math

from cloche.control.access import Caller
from cloche.control.teams import roster
from cloche.control.teams.buckets import Buckets
from cloche.control.teams.credentials import Credential, Credentials
from cloche.control.teams.roster import Teams
from cloche.control.teams.settings import Limits
from cloche.errors import AuthenticationError, ForbiddenError, RateLimitError


class Guard:
    def __init__(self, teams: Teams, credentials: Credentials) -> None:
        self._teams, self._credentials, self._buckets = teams, credentials, Buckets()

    def identify(self, secret: str | None, *, by_cookie: bool = False) -> Credential:
        """It may have expired or been revoked: caller() says so, once it is known whose it is."""
        if not secret:
            raise AuthenticationError("this server needs an API key")
        if (found := self._credentials.with_secret(secret)) and by_cookie == (
            found.kind == "session"
        ):
            return found
        if by_cookie:
            raise AuthenticationError("the session has ended", "Sign in again.")
        raise AuthenticationError("the API key is not one of this server's")

    def operator(self, team: str | None, may_emulate: bool) -> Caller:
        return Caller(self._teams.find(team or roster.DEFAULT).id, True, may_emulate)

    def caller(self, credential: Credential, team: str | None) -> Caller:
        """Only those who manage teams can act in another than their own."""
        credential.check()
        found = self._teams.find(team or credential.team_id)
        if found.id != credential.team_id and "teams:write" not in credential.actions:
            raise roster.not_found(team or "")
        return Caller(
            found.id,
            actions=credential.actions,
            sandbox_id=credential.sandbox_id,
            credential_id=credential.id,
            key_id=self._credentials.root_of(credential).id,
        )

    def limits_over(self, team_id: str, key_id: str | None) -> dict[str, tuple[str, Limits]]:
        """With words for whose they are, by the id of the team and of the key."""
        team, key = self._teams.by_id.get(team_id), self._credentials.by_id.get(key_id or "")
        holders = (("the team", team), ("the key", key))
        return {each.id: (f"{what} {each.name!r}", each.limits) for what, each in holders if each}

    def pace(self, caller: Caller) -> None:
        """The operator is never held up, so that a limit can always be lifted."""
        over = {} if caller.is_operator else self.limits_over(caller.team_id, caller.key_id)
        rates = {key: rate for key, (_, it) in over.items() if (rate := it.requests_per_minute)}
        if rates and (short := self._buckets.take(rates)):
            message = f"{over[short[0]][0]} may make {rates[short[0]]} requests a minute"
            error = RateLimitError(message)
            error.retry_after = math.ceil(short[1])
            raise error

    def permit(self, caller: Caller, action: str | None, names_a_sandbox: bool) -> None:
        """Whether the sandbox that is named exists for the caller is for its registry to say."""
        if caller.sandbox_id and not names_a_sandbox:
            raise ForbiddenError("a sandbox's token serves only that sandbox's routes")
        if action:
            caller.require(action)
