"""What E2B's clients show: a key, a sandbox's access token, or a signature made with that."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import hashlib
import hmac
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from cloche.control.plane import ControlPlane
from cloche.control.teams.credentials import Credential
from cloche.errors import AuthenticationError

Purpose = Literal["access", "traffic", "volume", "upload"]
_TRIED_AT_ONCE = 500


def secret_in(key: str) -> str:
    """Older clients insist on `e2b_` and hex digits, so one of Cloche's keys may be spelt so."""
    with contextlib.suppress(ValueError):
        if key.startswith("e2b_"):
            return bytes.fromhex(key[4:]).decode()
    return key


def is_same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def token_for(plane: ControlPlane, purpose: Purpose, credential: Credential, subject: str) -> str:
    """A key narrowed to one sandbox or volume. It is signed, not stored, and ends with its key."""
    mark = plane.vault.sign(f"e2b {purpose} {credential.sha256} {subject}".encode())
    return f"{credential.id}.{subject}.{mark}"


def read_token(plane: ControlPlane, purpose: Purpose, token: str) -> tuple[Credential, str]:
    """Its key and its subject."""
    key, subject, *_ = (*token.split("."), "")
    found = plane.oversight.credentials.by_id.get(key)
    if not (
        found and token.isascii() and is_same(token, token_for(plane, purpose, found, subject))
    ):
        raise AuthenticationError(f"the {purpose} token is missing or wrong")
    found.check()
    return found, subject


def admits_traffic(plane: ControlPlane, token: str, sandbox_id: str) -> bool:
    with contextlib.suppress(AuthenticationError):
        credential, subject = read_token(plane, "traffic", token)
        return subject == sandbox_id and "ports:connect" in credential.actions
    return False


def signature(token: str, path: str, operation: str, user: str, expiry: str | None) -> str:
    text = ":".join([path, operation, user, token, *([] if expiry is None else [expiry])])
    digest = hashlib.sha256(text.encode(errors="surrogateescape")).digest()
    return "v1_" + base64.b64encode(digest).decode().rstrip("=")


class AccessTokens:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane, self._owners = plane, plane.oversight.owners
        self._credentials = plane.oversight.credentials
        self._holders: dict[str, dict[str, str]] = {}
        """The tokens that this server has met, by sandbox and credential."""

    def issue(self, credential: Credential, sandbox_id: str) -> str:
        if len(self._holders) > 2 * len(self._owners) + _TRIED_AT_ONCE:
            self._holders = {k: v for k, v in self._holders.items() if k in self._owners}
        token = token_for(self._plane, "access", credential, sandbox_id)
        self._holders.setdefault(sandbox_id, {})[credential.id] = token
        return token

    def holder_of(self, token: str, purpose: Purpose = "access") -> Credential:
        found, sandbox_id = read_token(self._plane, purpose, token)
        self.issue(found, sandbox_id)
        return replace(found, sandbox_id=sandbox_id)

    async def signer_of(
        self, given: str, sandbox_id: str | None, sign: Callable[[str], str]
    ) -> Credential:
        """Under E2B_SANDBOX_URL a signed URL names no sandbox, so each has to be tried."""
        for count, (each, key_id) in enumerate(
            (await self._plane.fleet.makers(sandbox_id)).items(), 1
        ):
            maker = self._credentials.by_id.get(key_id or "")
            if maker and maker.id not in self._holders.get(each, ()):
                self.issue(maker, each)
            for token in self._holders.get(each, {}).values():
                if is_same(given, sign(token)):
                    return self.holder_of(token)
            if count % _TRIED_AT_ONCE == 0:
                await asyncio.sleep(0)
        raise AuthenticationError("invalid signature")
