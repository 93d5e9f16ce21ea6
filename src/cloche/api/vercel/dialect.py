"""Puts the door's routes together, and says who is calling."""

from __future__ import annotations

from collections.abc import Sequence

from fastapi import APIRouter
from starlette.datastructures import QueryParams
from starlette.responses import Response
from starlette.types import Scope

from cloche.api.rules import ANYONE, Table
from cloche.api.vercel import (
    commands,
    drives,
    files,
    refusals,
    sandboxes,
    sessions,
    shells,
    snapshots,
    tickets,
)
from cloche.api.vercel.door import Door
from cloche.api.websockets import key_in
from cloche.control.plane import ControlPlane
from cloche.control.teams.credentials import Credential
from cloche.errors import ClocheError

_ROUTES = {
    ANYONE: "get_health",
    "sandboxes:read": "list_sandboxes get_sandbox list_sessions get_session",
    "sandboxes:create": "create_sandbox fork_sandbox",
    "sandboxes:write": "update_sandbox stop_session extend_timeout",
    "sandboxes:delete": "delete_sandbox",
    "commands:read": "list_commands get_command read_logs*",
    "commands:write": "run_command kill_command write_input open_shell attach_shell*",
    "files:read": "read_file*",
    "files:write": "write_files make_folder",
    "network:write": "set_policy",
    "snapshots:read": "list_snapshots get_snapshot_tree get_snapshot",
    "snapshots:write": "create_snapshot delete_snapshot",
    "volumes:read": "list_drives get_drive",
    "volumes:write": "get_or_create_drive fork_drive delete_drive",
}
# The key says which team it is, and a session has no routes but its ports.
_ON_ANY_ROUTE = (b"teamId", b"__includeSystemRoutes")


class VercelDialect:
    prefix = "/vercel"
    # A sandbox's name would match "sessions", "snapshots" and "drives".
    routers: Sequence[APIRouter] = [
        each.router for each in (commands, files, shells, sessions, snapshots, drives, sandboxes)
    ]
    rules = Table(_ROUTES, uploads=("write_files",), prefix="vercel_")

    def __init__(self, plane: ControlPlane) -> None:
        self.door = Door(plane)

    async def identify(self, scope: Scope) -> Credential:
        pairs, plane = scope["query_string"].split(b"&"), self.door.plane
        own = (each for each in pairs if each.partition(b"=")[0] not in _ON_ANY_ROUTE)
        scope["query_string"] = b"&".join(own)
        if scope["type"] == "websocket" and "token" in (
            query := QueryParams(scope["query_string"])
        ):
            return tickets.holder_of(plane, query["token"], scope["visit"].named.get("session", ""))
        return plane.oversight.guard.identify(key_in(scope))

    def refusal(self, scope: Scope, error: ClocheError, status: int | None) -> Response:
        return refusals.response_to(error, status)
