"""What opens a session's shell in a key's place, since the clients put it in the URL."""

from __future__ import annotations

import hmac
import time

from cloche.control.plane import ControlPlane
from cloche.control.teams.credentials import Credential
from cloche.errors import AuthenticationError

LIFETIME = 600


def _signed(plane: ControlPlane, credential_id: str, expiry: str, session: str) -> str:
    signature = plane.vault.sign(f"vercel shell {credential_id} {expiry} {session!a}".encode())
    return f"{credential_id}.{expiry}.{signature}"


def issue(plane: ControlPlane, credential_id: str, session: str) -> str:
    return _signed(plane, credential_id, str(int(time.time()) + LIFETIME), session)


def holder_of(plane: ControlPlane, ticket: str, session: str) -> Credential:
    key, expiry = [*ticket.split("."), ""][:2]
    is_ours = ticket.isascii() and hmac.compare_digest(ticket, _signed(plane, key, expiry, session))
    if is_ours and int(expiry) > time.time() and key in plane.oversight.credentials.by_id:
        return plane.oversight.credentials.by_id[key]
    raise AuthenticationError("the shell's token is not for this session, or has expired")
