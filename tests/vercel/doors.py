"""A server's door for Vercel's clients, and the ways to call it."""

import contextlib
import json

from vercel.api import session
from vercel.sandbox import SandboxCredentials, SandboxServiceOptions, sync

from ..support.outside import node_env
from ..support.teams import client

PROJECT = "prj_cloche"


class Door(contextlib.ExitStack):
    def __init__(self, installation):
        super().__init__()
        self.installation = installation
        with installation.http() as http:
            found = http.post("/v1/server/loopback").json()
        self.url, self.key = f"{found['url']}/vercel", found["api_key"]
        assert self.url.startswith("http://127.0.0.1:")
        self.http = self.enter_context(client(self.url, self.key))

    def options(self, key=None, *, is_sync=True):
        credentials = SandboxCredentials(key or self.key, "team_cloche", PROJECT)

        async def later():
            return credentials

        kind = sync.SandboxServiceOptions if is_sync else SandboxServiceOptions
        made = kind(
            base_url=self.url, credentials_factory=(lambda: credentials) if is_sync else later
        )
        assert made.base_url == self.url
        return made

    def session(self, key=None, *, is_sync=True):
        return session(service_options=[self.options(key, is_sync=is_sync)])

    def sdk(self, key=None):
        return self.enter_context(
            contextlib.closing(sync.SyncSandboxClient.create(options=self.options(key)))
        )

    def env(self, **had):
        """For a program that `cloche env vercel` points here."""
        printed = json.loads(self.installation.cli("env", "vercel", "--json", env=had).stdout)
        assert printed["CLOCHE_VERCEL_URL"] == self.url
        own = {k: v for k, v in node_env().items() if not k.lower().endswith("_proxy")}
        quiet = {"VERCEL_TELEMETRY_DISABLED": "1", "SANDBOX_SKIP_VERSION_CHECK": "1"}
        return own | had | printed | quiet | {"NO_COLOR": "1"}

    def clear(self):
        """A sandbox that has stopped may have no row for the shared fixture to delete."""
        for each in self.http.get("/v2/sandboxes", params={"limit": 1000}).json()["sandboxes"]:
            self.http.delete(f"/v2/sandboxes/{each['name']}").raise_for_status()


def shell(box, script, **options):
    return box.run_process(
        "bash", ["-ec", script], capture_output=True, check=True, **options
    ).stdout
