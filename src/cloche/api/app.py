"""Puts the routes together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp

from cloche.api.browsers import Site
from cloche.api.console import files as console
from cloche.api.dialects import Dialect, refusal
from cloche.api.e2b import dialects as e2b
from cloche.api.entrances import Entrances
from cloche.api.gate import Gate
from cloche.api.metrics import Metrics
from cloche.api.native import (
    agent_definitions,
    agents,
    browser,
    code,
    desktop,
    events,
    files,
    hosts,
    images,
    network,
    ports,
    previews,
    processes,
    sandboxes,
    secrets,
    server,
    snapshots,
    ssh,
    states,
    stats,
    templates,
    terminals,
    volumes,
)
from cloche.api.responses import Problem
from cloche.api.rules import ANYONE, Rules
from cloche.api.teams import audit, keys, monitoring, sessions, sso, teams, usage
from cloche.api.vercel.dialect import VercelDialect
from cloche.api.visits import Records
from cloche.control.plane import ControlPlane
from cloche.control.teams.sso import Provider
from cloche.errors import InvalidArgumentError, NotFoundError
from cloche.version import __version__

if TYPE_CHECKING:
    from cloche.api.fleet.router import Router

_MODULES = (
    *(processes, code, terminals, files, agents, agent_definitions, desktop, browser, previews),
    *(ports, ssh, sandboxes, states, stats, network, secrets, snapshots, volumes, events, images),
    *(templates, hosts, server, teams, keys, sessions, sso, usage, audit, monitoring, console),
)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what the gate does, which FastAPI can't see."""
        document = super().openapi()
        components = document["components"]
        components["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"apiKey": []}]
        components["schemas"]["Problem"] = Problem.model_json_schema()
        for unused in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(unused, None)
        content = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for path in document["paths"].values():
            for operation in path.values():
                operation["responses"].pop("422", None)
                operation["responses"]["default"] = {"description": "An error.", "content": content}
                if (needs := self.state.rules.by_name[operation["operationId"]].needs) == ANYONE:
                    operation["security"] = []
                operation["x-needs"] = needs
        return document


def make_app(
    plane: ControlPlane,
    entrances: Entrances,
    supervisor: server.Supervisor,
    mcp: ASGIApp,
    router: Router | None,
) -> FastAPI:
    app = _App(
        title="Cloche",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # The gate has Cloche's own, which quotes nothing of a request.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        dependencies=[Depends(_check_route)],
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            RequestValidationError: _on_invalid,
            WebSocketRequestValidationError: _on_invalid,
            HTTPException: _on_http_error,
        },
    )
    app.state.plane, app.state.entrances, app.state.supervisor = plane, entrances, supervisor
    config = plane.host.config
    app.state.metrics = Metrics(plane.oversight, plane.host.pools.ready_by_engine)
    app.state.site = Site(config.server.url)
    app.state.provider = config.sso and Provider(config.sso, f"{config.server.url}{sso.CALLBACK}")
    app.router.routes.append(Route("/mcp", mcp, methods=["POST"], name="serve_mcp"))
    rules = app.state.rules = Rules([*app.router.routes, *routes()])
    for module in _MODULES:
        app.include_router(module.router)
    dialects: list[Dialect] = [*e2b.dialects(app, plane), VercelDialect(plane)]
    for dialect in dialects:
        for each in dialect.routers:
            rules.add(each.routes, dialect.rules)
            app.include_router(each, include_in_schema=False)
    records = Records(plane.oversight.audit, app.state.metrics, config)
    app.add_middleware(Gate, plane.oversight, rules, records, app.state.site, dialects, router)
    return app


def routes() -> list[BaseRoute]:
    """The native ones, but for /openapi.json and /mcp."""
    return [route for module in _MODULES for route in module.router.routes]


async def _check_route(request: HTTPConnection) -> None:
    """It must be the one that the gate judged. And a misspelt filter must not list everything."""
    if (route := request.scope["route"]).name != request.scope["visit"].rule.operation:
        raise NotFoundError(f"{request.scope['path'][:200]!r} is no route")
    known = {each.alias for each in route.dependant.query_params}
    is_for_programs = request.scope["dialect"] or getattr(route, "include_in_schema", True)
    if is_for_programs and (unknown := request.query_params.keys() - known):
        hint = f"This route takes {', '.join(sorted(known)) or 'none'}."
        raise InvalidArgumentError(f"{min(unknown)[:80]!r} is not a query parameter", hint)


async def _on_invalid(request: HTTPConnection, error: RequestValidationError) -> Response:
    complaints, errors = [], error.errors()[:10]
    for each in errors:
        if each["type"].endswith("_type") and _has_a_better_branch(each, errors):
            continue
        # A union's branches show in the location as "str" or "list[...]".
        parts = [str(part)[:80] for part in each["loc"][1:] if "[" not in str(part)]
        name = ".".join(parts) or "the body"
        if each["type"] == "extra_forbidden":
            complaints.append(f"{name!r} is not an option")
        elif each["type"] == "json_invalid" or isinstance(each.get("input"), bytes):
            complaints.append("the body must be JSON, with Content-Type: application/json")
        else:
            complaints.append(f"{name}: {each['msg'].removeprefix('Value error, ')}")
    manual = "docs/migrating.md" if request.scope["dialect"] else "/openapi.json"
    hint = f"Correct it and try again. {manual} describes every option."
    return refusal(request.scope, InvalidArgumentError("; ".join(complaints), hint))


def _has_a_better_branch(mismatch: dict[str, Any], errors: Sequence[dict[str, Any]]) -> bool:
    """Whether the value is of another of its union's types, and was refused as that."""
    field, depth = mismatch["loc"][:2], len(mismatch["loc"])
    if field[-1] not in ("cmd", "start", "ready") or depth != 3:
        return False
    siblings = [each for each in errors if each["loc"][:2] == field]
    return any(len(each["loc"]) > depth or not each["type"].endswith("_type") for each in siblings)


async def _on_http_error(request: Request, error: HTTPException) -> Response:
    kind = NotFoundError if error.status_code in (404, 405) else InvalidArgumentError
    message = f"{request.method} {request.scope['path'][:200]!r}: {error.detail}"
    return refusal(request.scope, kind(message), error.status_code, error.headers)
