"""The official MCP client, on either transport."""

import contextlib
import json

import httpx
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from ..support.installation import CLOCHE

TRANSPORTS = ["stdio", "http"]


class Model:
    def __init__(self, client):
        self.client, self.box = client, None

    async def reply(self, tool, **arguments):
        if tool not in ("create_sandbox", "list_sandboxes"):
            arguments.setdefault("sandbox", self.box)
        return await self.client.call_tool(tool, arguments)

    async def __call__(self, tool, fails=False, **arguments):
        reply = await self.reply(tool, **arguments)
        assert reply.is_error == fails, reply
        return reply.content[0].text

    async def create(self, **arguments):
        self.box = json.loads(await self("create_sandbox", **arguments))["sandbox"]


def access_to(installation):
    env = json.loads(installation.cli("env", "--json").stdout)
    return f"{env['CLOCHE_URL']}/mcp", {"Authorization": f"Bearer {env['CLOCHE_API_KEY']}"}


@contextlib.asynccontextmanager
async def connected(installation, transport, headers=None, mode="auto", **settings):
    async with contextlib.AsyncExitStack() as stack:
        if transport == "stdio":
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
            server = StdioServerParameters(
                command=CLOCHE, args=["mcp", *flags], env=installation.env
            )
        else:
            url, key = access_to(installation)
            http = httpx2.AsyncClient(headers=headers or key, timeout=3600, trust_env=False)
            await stack.enter_async_context(http)
            url = str(httpx.URL(url, params={"engine": "gvisor", **settings}))
            server = streamable_http_client(url, http_client=http)
        yield Model(await stack.enter_async_context(Client(server, mode=mode)))
