"""A real OpenID provider on loopback: the npm package oidc-provider, with its own login form.

Whoever types NAME+GROUP+GROUP as their login is NAME@example.com, in those groups.
"""

import contextlib
import fcntl
import shutil
import subprocess
from pathlib import Path

import playwright

from ..support.installation import ROOT

PACKAGE = "oidc-provider@8.8.1"
SETTINGS = """
[sso]
issuer = "http://localhost:{port}"
client_id = "cloche"
client_secret_file = "{secret}"
scopes = ["email", "groups"]
groups = [
    {{group = "web-leads", team = "web", role = "admin"}},
    {{group = "web", team = "web"}},
    {{Group = "auditors", Team = "Data", Role = "Viewer"}},
    {{group = "platform", role = "operator"}},
]
"""
_PROGRAM = """
const {default: Provider} = await import("oidc-provider");
const [port, redirect] = process.argv.slice(1);
new Provider(`http://localhost:${port}`, {
    clients: [{client_id: "cloche", client_secret: "s3cret/+&", redirect_uris: [redirect]}],
    claims: {openid: ["sub"], email: ["email", "email_verified"], groups: ["groups"]},
    findAccount(_, sub) {
        const [name, ...groups] = sub.split("+");
        const claims = {sub, email: `${name}@example.com`, email_verified: true, groups};
        return {accountId: sub, claims: () => claims};
    },
}).listen(port, "127.0.0.1", () => console.log("ready"));
"""


class Provider(contextlib.ExitStack):
    def __init__(self, installation, port, server):
        super().__init__()
        node = Path(playwright.__file__).with_name("driver") / "node"
        words = [
            node,
            "--input-type=module",
            "-e",
            _PROGRAM,
            str(port),
            f"{server}/v1/sso/callback",
        ]
        process = subprocess.Popen(words, cwd=_fetched(installation), stdout=subprocess.PIPE)
        self.enter_context(process)
        self.callback(process.kill)
        assert b"ready\n" in process.stdout


def _fetched(installation):
    """By the npm of a sandbox, since the host may have none."""
    folder = ROOT / ".cache" / PACKAGE
    with (ROOT / ".cache/provider.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            box = installation.cli("create", "--engine=gvisor").stdout.strip()
            installation.cli(
                "exec", box, "--", "npm", "install", "--no-audit", "--no-fund", PACKAGE
            )
            installation.cli("cp", f"{box}:node_modules", str(folder))
            installation.cli("rm", box)
            (folder / "done").touch()
    return folder


def sign_on(page, login):
    """From the console's sign-in page."""
    page.get_by_role("link", name="Continue with single sign-on").click()
    page.locator("[name=login]").fill(login)
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()
