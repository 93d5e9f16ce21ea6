# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""HTTP to one server: starting it, retrying while it is away, and errors as exceptions."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import time
from collections.abc import Generator, Hashable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from cloche.client import autostart, local_files, messages
from cloche.client.endpoint import Endpoint, home_at
from cloche.client.messages import Json
from cloche.client.runners import SyncRunner
from cloche.environment import emulation_is_allowed
from cloche.errors import ClocheError, FileError, ServerUnavailableError

PATIENCE, WHEN_LIMITED = 30, 300
# Event streams carry a heartbeat every 15 s. Other requests take as long as they take.
_SILENCE = 120
_transports: dict[tuple[Hashable, ...], httpx.BaseTransport] = {}


class Connection:
    def __init__(self, endpoint: Endpoint | None = None, team: str | None = None) -> None:
        self.endpoint = (endpoint or Endpoint.from_environment()).of_team(team)

    def _transport(self) -> httpx.BaseTransport:
        """One for each server, whatever the key: /mcp calls back for any number of callers."""
        key = (SyncRunner.owner(), self.endpoint.url, self.endpoint.home, self.endpoint.socket)
        if key not in _transports:
            for stale in [each for each in list(_transports) if SyncRunner.is_gone(each[0])]:
                _transports.pop(stale, None)
            _transports[key] = SyncRunner.transport(**self.endpoint.transport_options())
        return _transports[key]

    @contextlib.contextmanager
    def open(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object] = {},
        body: Mapping[str, object] | None = None,
        content: bytes | Iterable[bytes] | None = None,
        key: str | None = None,
        repeatable: bool = True,
        silence: float | None = None,
    ) -> Iterator[httpx.Response]:
        """A request that is not `repeatable` is tried again only if it was never sent."""
        headers = {"Prefer": "no-setup", **self.endpoint.headers()}
        if emulation_is_allowed():
            headers["Cloche-Allow-Emulation"] = "1"
        if method == "POST":
            headers["Idempotency-Key"] = key or secrets.token_hex(16)
        if body is not None:
            content, headers["Content-Type"] = messages.encode(body), "application/json"
        request = httpx.Request(
            method,
            self.endpoint.url + messages.target(path, query),
            headers=headers,
            content=content,
            extensions={
                "timeout": {"connect": 20 if not self.endpoint.home else None, "read": silence}
            },
        )
        can_resend, give_up = isinstance(content, bytes | None), time.monotonic() + WHEN_LIMITED
        while True:
            response = self._send(request, repeatable)
            pause = messages.pause_asked_by(response, give_up) if can_resend else None
            if pause is None:
                break
            response.close()
            SyncRunner.sleep(pause)
        try:
            messages.pass_warnings_on(response)
            if response.status_code >= 300:
                response.read()
                raise messages.error_of(response)
            yield response
        except httpx.TransportError as error:
            raise ServerUnavailableError(
                f"the connection to {self.endpoint} broke: {error}"
            ) from error
        finally:
            with SyncRunner.shielded():
                response.close()

    def _send(self, request: httpx.Request, repeatable: bool) -> httpx.Response:
        give_up, was_sent, home = 0.0, False, self.endpoint.home
        while True:
            try:
                return self._transport().handle_request(request)
            except httpx.TransportError as error:
                unsent = isinstance(error, (httpx.ConnectError, httpx.ConnectTimeout))
                was_sent |= not unsent
                give_up = give_up or time.monotonic() + PATIENCE
                # A remote server that was never reached is more likely a wrong address.
                hopeless = not (home or was_sent) or (was_sent and not repeatable)
                if hopeless or time.monotonic() > give_up:
                    raise ServerUnavailableError(
                        f"{self.endpoint} did not answer: {error}"
                    ) from error
            if home and unsent:
                SyncRunner.blocking(lambda: autostart.ensure_server(home_at(home)))
            else:
                SyncRunner.sleep(0.1)

    def call(self, method: str, path: str, **options: Any) -> Json:
        with self.open(method, path, **options) as response:
            data = response.read()
        try:
            return dict(json.loads(data or b"{}"))
        except (ValueError, TypeError):
            raise messages.error_of(response) from None

    def read(self, path: str, /, **query: object) -> bytes:
        with self.open("GET", path, query=query) as response:
            return response.read()

    def save(self, place: str | os.PathLike[str], path: str, /, **query: object) -> None:
        """The file appears whole or not at all."""
        if (target := Path(place).expanduser()).exists() and not target.is_file():
            raise FileError(f"{target} is not a regular file", "Give a file's name.")
        with local_files.local_errors(), local_files.replacing(target, 0o600, time.time()) as file:
            with self.open("GET", path, query=query) as response:
                for piece in response.iter_raw(local_files.PIECE):
                    SyncRunner.blocking(partial(file.write, piece))
            SyncRunner.blocking(partial(local_files.make_durable, file))

    def delete(self, path: str, already_gone: type[ClocheError], **query: object) -> None:
        with contextlib.suppress(already_gone), SyncRunner.shielded():
            self.call("DELETE", path, query=query)

    def items(self, path: str, /, **query: object) -> list[Json]:
        found: list[Json] = []
        while True:
            page = self.call("GET", path, query=query)
            found += page["items"]
            if not page["next_cursor"]:
                return found
            query["cursor"] = page["next_cursor"]

    def events(self, method: str, path: str, **options: Any) -> Generator[Json]:
        with self.open(method, path, silence=_SILENCE, **options) as response:
            rest = b""
            for piece in response.iter_raw():
                *lines, rest = (rest + piece).split(b"\n")
                for event in map(json.loads, filter(None, lines)):
                    if event["type"] == "error":
                        raise messages.error_in(event)
                    yield event
