"""`cloche login`: a terminal shows a code, and someone who has signed on enters it."""

from __future__ import annotations

import re
import secrets
import time
from dataclasses import dataclass

from cloche.config.sharing import SsoSettings
from cloche.control.access import Caller
from cloche.control.teams.credentials import Credential, Credentials
from cloche.errors import ForbiddenError, LimitError, NotFoundError, UnsupportedError

SECONDS, _MOST, _MOST_OF_AN_ADDRESS, _MOST_OF_A_PERSON = 600, 10_000, 100, 100
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"


@dataclass
class Pending:
    code: str
    secret: str
    address: str
    expires_at: float
    approved_by: str | None = None


class Logins:
    def __init__(self, credentials: Credentials, sso: SsoSettings | None) -> None:
        self._credentials, self._sso = credentials, sso
        self._pending: dict[str, Pending] = {}

    def _live(self) -> list[Pending]:
        now = time.time()
        self._pending = {key: each for key, each in self._pending.items() if each.expires_at > now}
        return list(self._pending.values())

    def start(self, address: str) -> Pending:
        if not self._sso:
            hint = "Give a key instead, with `cloche login URL --with-key`."
            raise UnsupportedError("this server has no single sign-on", hint)
        live = self._live()
        if (
            len(live) >= _MOST
            or sum(each.address == address for each in live) >= _MOST_OF_AN_ADDRESS
        ):
            raise LimitError("too many logins are waiting", "Try again in ten minutes.")
        code = "-".join("".join(secrets.choice(_LETTERS) for _ in range(5)) for _ in range(2))
        pending = Pending(code, secrets.token_hex(24), address, time.time() + SECONDS)
        self._pending[pending.secret] = pending
        return pending

    def approve(self, caller: Caller, code: str) -> str:
        """Returns the address that asked."""
        own = self._credentials.by_id.get(caller.credential_id or "")
        if not (own and own.kind == "session" and own.groups):
            raise ForbiddenError(
                "only someone who came by single sign-on can approve a login", "Sign on."
            )
        letters = re.sub(r"[\s-]", "", code).upper()
        for each in self._live():
            if each.code.replace("-", "") == letters and not each.approved_by:
                each.approved_by = own.id
                return each.address
        raise NotFoundError("no login is waiting with that code", "Run `cloche login` again.")

    async def collect(self, secret: str) -> tuple[Credential, str] | None:
        """None while it waits."""
        if (pending := self._pending.get(secret)) and pending.expires_at > time.time():
            if not pending.approved_by:
                return None
            del self._pending[secret]
            if (
                self._sso
                and (by := self._credentials.by_id.get(pending.approved_by))
                and by.is_live
            ):
                older = self._credentials.where(kind="login", name=by.name)
                await self._credentials.end(older[: -_MOST_OF_A_PERSON + 1])
                ends = time.time() + self._sso.login_days * 86_400
                return await self._credentials.issue(
                    Credential(
                        team_id=by.team_id,
                        name=by.name,
                        kind="login",
                        role=by.role,
                        groups=by.groups,
                        expires_at=ends,
                    )
                )
        raise NotFoundError("the login has expired", "Run `cloche login` again.")
