"""The route /mcp. Its tools call the REST API back, with the rights of whoever asked."""

from __future__ import annotations

import asyncio
import importlib

from starlette.types import Receive, Scope, Send

from cloche.client._async.connection import AsyncConnection
from cloche.client.endpoint import Endpoint
from cloche.integrations.mcp.settings import Settings
from cloche.integrations.mcp.workspace import Workspace


class McpDoor:
    def __init__(self, socket: str) -> None:
        self._socket = socket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Precondition: the scope has the `caller`, and its `key` or None for the operator."""
        settings = Settings.from_query(scope["query_string"].decode(errors="replace"))
        endpoint = Endpoint(
            "http://cloche",
            scope["key"],
            socket=self._socket,
            team=scope["caller"].team_id,
            holders_address=scope["visit"].address,
        )
        server = await asyncio.to_thread(importlib.import_module, f"{__package__}.server")
        workspace = Workspace(AsyncConnection(endpoint), settings)
        await server.serve_request(workspace, scope, receive, send)
