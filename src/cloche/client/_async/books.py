"""Usage, and the audit log. Times are seconds since 1970, or datetimes."""

from __future__ import annotations

import builtins
import datetime
import os
from pathlib import Path

from cloche.accounts import Allowance, AuditEntry, UsageRow
from cloche.audit_chain import Verification
from cloche.client import audit_files
from cloche.client._async.connection import AsyncConnection
from cloche.client.runners import AsyncRunner
from cloche.results import from_json

Moment = float | datetime.datetime | None
AnyPath = str | os.PathLike[str]
_PAGE = 1000


def _times(since: Moment, until: Moment) -> dict[str, object]:
    given = {"since": since, "until": until}.items()
    return {k: v.timestamp() if isinstance(v, datetime.datetime) else v for k, v in given}


class AsyncUsage:
    """`by` is "team", "key", "sandbox" or "tag:KEY", and `of` picks one group of those.

    `interval` is "day" or "hour". The times are this month's by default.
    """

    @classmethod
    async def report(
        cls,
        by: str = "team",
        *,
        of: str | None = None,
        interval: str | None = None,
        since: Moment = None,
        until: Moment = None,
        team: str | None = None,
        all_teams: bool = False,
    ) -> builtins.list[UsageRow]:
        query = _times(since, until) | {"by": by, "of": of, "interval": interval}
        found = await AsyncConnection(team=team).items("/v1/usage", all_teams=all_teams, **query)
        return [from_json(UsageRow, each) for each in found]

    @classmethod
    async def csv(
        cls,
        by: str = "team",
        *,
        of: str | None = None,
        interval: str | None = None,
        since: Moment = None,
        until: Moment = None,
        team: str | None = None,
        all_teams: bool = False,
    ) -> str:
        query = _times(since, until) | {"by": by, "of": of, "interval": interval, "format": "csv"}
        return (
            await AsyncConnection(team=team).read("/v1/usage", all_teams=all_teams, **query)
        ).decode()

    @classmethod
    async def allowance(cls, *, team: str | None = None) -> Allowance:
        return from_json(
            Allowance, await AsyncConnection(team=team).call("GET", "/v1/usage/allowance")
        )


class AsyncAudit:
    """`server` takes the log of requests that were no team's, which is the operator's."""

    @classmethod
    async def list(
        cls,
        *,
        actor: str | None = None,
        operation: str | None = None,
        target: str | None = None,
        outcome: str | None = None,
        since: Moment = None,
        until: Moment = None,
        limit: int = 100,
        team: str | None = None,
        server: bool = False,
    ) -> builtins.list[AuditEntry]:
        """The newest first."""
        query = _times(since, until) | {"actor": actor, "operation": operation, "target": target}
        query |= {"outcome": outcome, "server": server, "limit": min(limit, _PAGE)}
        connection, found = AsyncConnection(team=team), builtins.list[AuditEntry]()
        while True:
            page = await connection.call("GET", "/v1/audit", query=query)
            found += [from_json(AuditEntry, each) for each in page["items"]]
            if len(found) >= limit or not page["next_cursor"]:
                return found[:limit]
            query["cursor"] = page["next_cursor"]

    @classmethod
    async def export(
        cls,
        path: AnyPath,
        *,
        since: Moment = None,
        until: Moment = None,
        team: str | None = None,
        server: bool = False,
    ) -> None:
        """As JSON lines, or as CSV if its name ends so. The file appears whole or not at all."""
        kind = "csv" if Path(path).suffix.lower() == ".csv" else "json"
        query = _times(since, until) | {"server": server, "format": kind}
        await AsyncConnection(team=team).save(path, "/v1/audit/export", **query)

    @classmethod
    async def verify(
        cls,
        path: AnyPath | None = None,
        *,
        expect: str | None = None,
        team: str | None = None,
        server: bool = False,
    ) -> Verification:
        """The server's chain, or an export's with no server. `expect` is an earlier `head`."""
        if path is not None:
            return await AsyncRunner.blocking(
                lambda: audit_files.verify(Path(path).expanduser(), expect)
            )
        connection, query = AsyncConnection(team=team), {"expect": expect, "server": server}
        return from_json(
            Verification, await connection.call("GET", "/v1/audit/verification", query=query)
        )
