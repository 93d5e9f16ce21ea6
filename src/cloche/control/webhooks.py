"""Sends events to a team's URLs: in order, signed as Standard Webhooks, until each is taken."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import datetime
import hmac
import json
import secrets
import time
from collections.abc import Sequence

import anyio

from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.events import Event, Events
from cloche.control.registry import Kind, Registry, Request
from cloche.control.store import Row, Store
from cloche.control.surroundings import Surroundings
from cloche.control.vault import Vault
from cloche.errors import ClocheError, InvalidArgumentError, LimitError, WebhookNotFoundError
from cloche.network.dialer import Dialer
from cloche.network.http import messages
from cloche.network.http.upstream import Upstream
from cloche.network.policy.hosts import Url
from cloche.network.policy.judge import Refused
from cloche.system.tasks import Tasks

MAX_WEBHOOKS = 32
_KIND = Kind(schema.webhooks, "webhook", "wh", WebhookNotFoundError, "ready", durable=True)
_DEADLINE, _LONGEST_WAIT = 15, 600


class Webhooks:
    def __init__(
        self, store: Store, fleet: Surroundings, events: Events, vault: Vault, dialer: Dialer
    ) -> None:
        self._events, self._vault, self._dialer = events, vault, dialer
        self._store, self._fleet = store, fleet
        self.registry = Registry(store, _KIND, fleet.host_id, self._free)
        self._senders: dict[str, asyncio.Task[None]] = {}
        self._tasks = Tasks()

    async def recover(self) -> None:
        await self.registry.sweep()
        await self.review()

    async def review(self) -> None:
        """The steward sends them all."""
        ready = _KIND.table.select().filter_by(state="ready")
        rows = await self._store.read(ready) if self._fleet.is_steward else []
        for key in self._senders.keys() - {row.id for row in rows}:
            await self._free(key)
        for row in rows:
            self._start(row)

    async def create(
        self, caller: Caller, url: str, states: Sequence[str] | None, key: str | None
    ) -> tuple[Row, str]:
        """Also gives its secret. It is sent what happens from now on."""
        await self._check(url := url.strip())
        request = Request(caller, key, [url, states])
        if not (row := await self.registry.made_for(request)):
            if (await self.registry.page(caller, None, MAX_WEBHOOKS - 1))[1]:
                raise LimitError(f"the team has {MAX_WEBHOOKS} webhooks", "Delete some.")
            sealed = self._vault.seal(secrets.token_bytes(32), _bound_to(caller.team_id, url))
            values: dict[str, object] = {"url": url, "states": states, "sealed": sealed}
            values |= {"failures": 0, "delivered": await self._events.latest()}
            (row,) = await self.registry.create(request, values)
        self._start(row)
        return row, f"whsec_{base64.b64encode(self._key_of(row)).decode()}"

    async def _check(self, url: str) -> None:
        try:
            if not url.lower().startswith(("http://", "https://")):
                raise ValueError("it must start with http:// or https://")
            await self._dialer.route(Url.parse(url).target)
        except Refused as error:
            hint = "The operator can open a closed range with network.allow_private."
            raise InvalidArgumentError(
                f"a webhook can't be sent to {url!r}: {error}", hint
            ) from None
        except ValueError as error:
            raise InvalidArgumentError(f"{url[:200]!r} is not a webhook's URL: {error}") from None
        except OSError:
            pass

    def _key_of(self, row: Row) -> bytes:
        return self._vault.unseal(row.sealed, _bound_to(row.team_id, row.url))

    def _start(self, row: Row) -> None:
        if row.id not in self._senders and self._fleet.is_steward:
            self._senders[row.id] = self._tasks.spawn(self._send_all(row))

    async def _free(self, key: str) -> None:
        if sender := self._senders.pop(key, None):
            sender.cancel()

    async def _send_all(self, row: Row) -> None:
        async for event in self._events.follow(row.team_id, row.delivered, None):
            if row.states is None or event.state in row.states:
                failures = 0
                while problem := await self._send(row, event):
                    await self._note(row, failures=(failures := failures + 1), last_error=problem)
                    await asyncio.sleep(min(2 ** min(failures - 1, 16), _LONGEST_WAIT))
                await self._note(row, delivered=event.id, failures=0, last_error=None)

    async def _note(self, row: Row, **values: object) -> None:
        """If that is lost, an event is sent twice, under the same id."""
        with contextlib.suppress(ClocheError):
            await self.registry.update(row.id, durable=False, **values)

    async def _send(self, row: Row, event: Event) -> str | None:
        """Returns what went wrong. The address is checked each time. No redirect is followed."""
        url = Url.parse(row.url)
        try:
            request = _signed(url, f"{row.id}_{event.id}", event, self._key_of(row))
            with (
                anyio.fail_after(_DEADLINE),
                contextlib.closing(Upstream(self._dialer)) as upstream,
            ):
                (response := await upstream.send(url, request)).body.close()
        except TimeoutError:
            return f"no answer in {_DEADLINE} s"
        except (OSError, Refused, ClocheError) as error:
            return str(error)[:500] or "no answer"
        return None if 200 <= response.status < 300 else f"it answered {response.status}"

    async def close(self) -> None:
        await self._tasks.drain(0)


def _bound_to(team_id: str, url: str) -> bytes:
    return json.dumps(["webhook", team_id, url]).encode()


def _signed(url: Url, name: str, event: Event, key: bytes) -> messages.Request:
    moment = datetime.datetime.fromtimestamp(event.time, datetime.timezone.utc).isoformat()
    content = {"type": f"sandbox.{event.state}", "timestamp": moment, "data": event.model_dump()}
    body, now = json.dumps(content).encode(), str(int(time.time()))
    signature = base64.b64encode(hmac.digest(key, f"{name}.{now}.".encode() + body, "sha256"))
    fields = {"Host": url.authority, "Content-Type": "application/json", "User-Agent": "Cloche"}
    fields |= {"webhook-id": name, "webhook-timestamp": now}
    fields["webhook-signature"] = f"v1,{signature.decode()}"
    headers = messages.Headers((key.encode(), value.encode()) for key, value in fields.items())
    return messages.Request("POST", url.path, headers).with_body(body)
