"""E2B's two APIs at the gate: the one for a team, and the one that E2B has inside each sandbox."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from urllib.parse import parse_qsl

from fastapi import APIRouter, FastAPI
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Scope

from cloche.api.dialects import Dialect
from cloche.api.e2b import (
    API,
    INSIDE,
    building,
    code,
    connect,
    creating,
    files,
    lifecycle,
    processes,
    refusals,
    refused,
    sandboxes,
    snapshots,
    templates,
    transfers,
    volume_files,
    volumes,
    watches,
)
from cloche.api.e2b.builds import Builds
from cloche.api.e2b.credentials import AccessTokens, read_token, secret_in, signature
from cloche.api.responses import answer
from cloche.api.rules import ANY_KEY, Table
from cloche.api.websockets import key_in
from cloche.control.plane import ControlPlane
from cloche.control.teams.credentials import Credential
from cloche.errors import AuthenticationError, ClocheError, InvalidArgumentError


class Api:
    prefix = API
    routers: Sequence[APIRouter] = (
        *(module.router for module in (creating, sandboxes, lifecycle, snapshots, refused)),
        *(module.router for module in (building, templates, volumes, volume_files)),
    )
    rules = Table(
        {
            ANY_KEY: "get_set_up refuse_secrets delete_template",
            "sandboxes:read": "list_sandboxes get_sandbox get_metrics connect_sandbox",
            "sandboxes:create": "create_sandbox fork_sandbox",
            "sandboxes:write": "set_timeout set_paused_retention pause_sandbox",
            "sandboxes:delete": "kill_sandbox",
            "network:write": "update_network",
            "snapshots:read": "list_snapshots",
            "snapshots:write": "create_snapshot",
            "images:read": """list_templates get_template find_template list_builds get_build
                list_tags""",
            "images:write": """request_build ask_for_upload upload_files start_build assign_tags
                remove_tags""",
            "volumes:read": """list_volumes get_volume read_volume_file* stat_volume_path
                list_volume_folder*""",
            "volumes:write": """create_volume delete_volume write_volume_file make_volume_folder
                change_volume_path remove_volume_path""",
        },
        uploads=("upload_files", "write_volume_file"),
        prefix="e2b_",
    )

    def __init__(self, plane: ControlPlane, builds: Builds) -> None:
        self._plane, self._builds = plane, builds

    async def identify(self, scope: Scope) -> Credential:
        named = scope["visit"].named
        if "ticket" in named:
            return self._builds.files.holder_of(named.pop("ticket"))
        if scope["path"].startswith(f"{API}/volumecontent/"):
            found, volume = read_token(self._plane, "volume", key_in(scope) or "")
            if volume != named.get("volume"):
                raise AuthenticationError("the volume token is another volume's")
            return found
        key = Headers(scope=scope).get("x-api-key", "").strip() or key_in(scope) or ""
        return self._plane.oversight.guard.identify(secret_in(key))

    def refusal(self, scope: Scope, error: ClocheError, status: int | None) -> Response:
        return refusals.of_the_api(error, status)


class Inside:
    rules = Table(
        {
            "sandboxes:read": "get_health",
            "commands:read": "list_commands follow_command* list_contexts",
            "commands:write": """start_command write_input stream_input close_input signal_command
                resize_terminal run_code create_context restart_context delete_context""",
            "files:read": """read_file* stat_path list_folder* watch_folder* create_watcher*
                read_watcher remove_watcher""",
            "files:write": "write_files make_folder move_path remove_path",
        },
        uploads=("write_files", "stream_input"),
        never_noted=("list_commands", "stat_path", "read_watcher", "remove_watcher"),
        prefix="e2b_",
    )

    def __init__(self, prefix: str, routers: Sequence[APIRouter], tokens: AccessTokens) -> None:
        self.prefix, self.routers, self._tokens = prefix, routers, tokens

    async def identify(self, scope: Scope) -> Credential:
        headers, visit = Headers(scope=scope), scope["visit"]
        text = scope["query_string"].decode(errors="surrogateescape")
        query = dict(pairs := parse_qsl(text, keep_blank_values=True, errors="surrogateescape"))
        if len(query) < len(pairs):
            # Or a signature could be checked against one value, and the route use another.
            raise InvalidArgumentError("a query parameter is given twice")
        token, named = headers.get("x-access-token"), headers.get("e2b-sandbox-id")
        operation = {"e2b_read_file": "read", "e2b_write_files": "write"}.get(visit.rule.operation)
        if not token and visit.rule.operation.endswith(("_context", "_contexts")):
            found = self._tokens.holder_of(headers.get("e2b-traffic-access-token", ""), "traffic")
        elif token or not operation or "signature" not in query:
            found = self._tokens.holder_of(token or "")
        else:
            found = await self._signer(query, operation, named)
        if named not in (None, found.sandbox_id):
            raise AuthenticationError("the access token is another sandbox's")
        visit.named["sandbox"] = found.sandbox_id
        return found

    async def _signer(self, query: dict[str, str], operation: str, named: str | None) -> Credential:
        path, user = query.get("path", ""), query.get("username", "")
        expiry = query.get("signature_expiration")
        sign = partial(signature, path=path, operation=operation, user=user, expiry=expiry)
        found = await self._tokens.signer_of(query["signature"], named, sign)
        if expiry and not (expiry.isdecimal() and len(expiry) < 20 and int(expiry) >= time.time()):
            raise AuthenticationError("signature is already expired")
        return found

    def refusal(self, scope: Scope, error: ClocheError, status: int | None) -> Response:
        status, words = refusals.in_a_sandbox(error, status)
        if scope["path"].startswith((f"{INSIDE}/process.", f"{INSIDE}/filesystem.")):
            kind = Headers(scope=scope).get("content-type", "")
            return connect.refusal(error, status, kind.startswith("application/connect"))
        return answer({"code": status, "message": words}, status)


def dialects(app: FastAPI, plane: ControlPlane) -> list[Dialect]:
    tokens = app.state.e2b_tokens = AccessTokens(plane)
    builds = app.state.e2b_builds = Builds(plane)
    app.state.e2b_volumes = volume_files.Visits(plane)
    inside = [module.router for module in (processes, files, watches, transfers, code)]
    return [
        Api(plane, builds),
        Inside(INSIDE, inside, tokens),
        Inside("/files", [transfers.at_the_root], tokens),
    ]
