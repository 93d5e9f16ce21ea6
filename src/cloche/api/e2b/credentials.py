"""What E2B's clients show: a key, a sandbox's access token, or a signature made with that."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import hashlib
import hmac
from collections.abc import Callable
from dataclasses import replace

from cloche.control.plane import ControlPlane
from cloche.control.teams.credentials import Credential
from cloche.errors import AuthenticationError

_TRIED_AT_ONCE = 500


def secret_in(key: str) -> str:
    """Older clients insist on `e2b_` and hex digits, so one of Cloche's keys may be spelt so."""
    with contextlib.suppress(ValueError):
        if key.startswith("e2b_"):
            return bytes.fromhex(key[4:]).decode()
    return key


def is_same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def traffic_token(plane: ControlPlane, sandbox_id: str) -> str:
    return plane.vault.sign(f"e2b traffic {sandbox_id}".encode())


def signature(token: str, path: str, operation: str, user: str, expiry: str | None) -> str:
    text = ":".join([path, operation, user, token, *([] if expiry is None else [expiry])])
    digest = hashlib.sha256(text.encode(errors="surrogateescape")).digest()
    return "v1_" + base64.b64encode(digest).decode().rstrip("=")


class AccessTokens:
    """A token is a key narrowed to one sandbox. It is signed, not stored, and ends with its key."""

    def __init__(self, plane: ControlPlane) -> None:
        self._vault, self._owners = plane.vault, plane.oversight.owners
        self._credentials = plane.oversight.credentials
        self._holders: dict[str, dict[str, str]] = {}
        """The tokens that this server has met, by sandbox and credential."""

    def _token(self, credential: Credential, sandbox_id: str) -> str:
        mark = self._vault.sign(f"e2b access {credential.sha256} {sandbox_id}".encode())
        return f"{credential.id}.{sandbox_id}.{mark}"

    def issue(self, credential: Credential, sandbox_id: str) -> str:
        if len(self._holders) > 2 * len(self._owners) + _TRIED_AT_ONCE:
            self._holders = {k: v for k, v in self._holders.items() if k in self._owners}
        token = self._token(credential, sandbox_id)
        self._holders.setdefault(sandbox_id, {})[credential.id] = token
        return token

    def holder_of(self, token: str) -> Credential:
        key, sandbox_id, *_ = (*token.split("."), "")
        found = self._credentials.by_id.get(key)
        if not (found and token.isascii() and is_same(token, self._token(found, sandbox_id))):
            raise AuthenticationError("the sandbox's access token is missing or wrong")
        self.issue(found, sandbox_id)
        return replace(found, sandbox_id=sandbox_id)

    async def signer_of(
        self, given: str, sandbox_id: str | None, sign: Callable[[str], str]
    ) -> Credential:
        """Under E2B_SANDBOX_URL a signed URL names no sandbox, so each has to be tried."""
        for count, each in enumerate([sandbox_id] if sandbox_id else list(self._owners), 1):
            owner = self._owners.get(each)
            maker = self._credentials.by_id.get((owner and owner.key_id) or "")
            if maker and maker.id not in self._holders.get(each, ()):
                self.issue(maker, each)
            for token in self._holders.get(each, {}).values():
                if is_same(given, sign(token)):
                    return self.holder_of(token)
            if count % _TRIED_AT_ONCE == 0:
                await asyncio.sleep(0)
        raise AuthenticationError("invalid signature")
