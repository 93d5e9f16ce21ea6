"""The archives that a build's COPY steps need. Each serves one build."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
import tarfile
import time
from collections.abc import AsyncGenerator, AsyncIterable
from dataclasses import dataclass

from cloche.api.e2b.credentials import read_token, token_for
from cloche.control.plane import ControlPlane
from cloche.control.teams.credentials import Credential
from cloche.errors import AuthenticationError, LimitError, NotFoundError
from cloche.host.imaging.uploads import KEPT_SECONDS, MAX_WAITING


@dataclass
class _Ticket:
    credential: Credential
    files_hash: str
    expires: float
    upload: str | None = None


class BuildFiles:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane, self._uploads = plane, plane.host.library.uploads
        self._tickets: dict[str, _Ticket] = {}

    def ticket(self, credential: Credential, files_hash: str) -> str:
        """The clients send no key with an upload, so its URL is the credential."""
        now = time.monotonic()
        self._tickets = {key: it for key, it in self._tickets.items() if it.expires > now}
        if len(self._of(credential.team_id)) >= MAX_WAITING:
            raise LimitError(f"{MAX_WAITING} uploads are waiting to be used", "Use them, or wait.")
        key = token_for(self._plane, "upload", credential, secrets.token_hex(12))
        self._tickets[key] = _Ticket(credential, files_hash, now + KEPT_SECONDS)
        return key

    def _of(self, team_id: str) -> dict[str, _Ticket]:
        return {key: it for key, it in self._tickets.items() if it.credential.team_id == team_id}

    def holder_of(self, key: str) -> Credential:
        """Any of a fleet's servers can tell, though only one takes the upload."""
        return read_token(self._plane, "upload", key)[0]

    async def receive(self, key: str, data: AsyncIterable[bytes]) -> None:
        ticket = self._tickets.get(key)
        if not (ticket and not ticket.upload and ticket.expires > time.monotonic()):
            raise AuthenticationError("the upload's URL is wrong, used or expired")
        ticket.upload = await self._uploads.receive(ticket.credential.team_id, data)

    def take(self, team_id: str, files_hash: str) -> str:
        for key, ticket in reversed(self._of(team_id).items()):
            if ticket.upload and ticket.files_hash == files_hash:
                del self._tickets[key]
                return ticket.upload
        raise NotFoundError(f"the files {files_hash!r} have not been uploaded", "Build it again.")

    async def joined(self, team_id: str, uploads: list[str]) -> str:
        """One upload, which has each of these as a file named by its number."""

        async def pieces() -> AsyncGenerator[bytes]:
            for number, key in enumerate(uploads):
                async with self._uploads.taken(team_id, key) as path:
                    (member := tarfile.TarInfo(str(number))).size = path.stat().st_size
                    yield member.tobuf()
                    with path.open("rb") as file:
                        while piece := await asyncio.to_thread(file.read, 1 << 20):
                            yield piece
                    yield bytes(-member.size % tarfile.BLOCKSIZE)
            yield bytes(2 * tarfile.BLOCKSIZE)

        async with contextlib.aclosing(pieces()) as data:
            return await self._uploads.receive(team_id, data)
