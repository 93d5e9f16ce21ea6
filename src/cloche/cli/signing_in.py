"""login, logout, whoami and console."""

import contextlib
import getpass
import os
import re
import sys
import time
import webbrowser
from typing import Annotated

import typer
from typer import Argument, Option

from cloche import ClocheError, InvalidArgumentError, Key
from cloche.cli import options as flags
from cloche.cli import settings, ssh_setup
from cloche.cli.display import note, plain, print_fields, print_json
from cloche.client import saved_login
from cloche.client._sync.connection import Connection
from cloche.client.endpoint import Endpoint
from cloche.home import Home
from cloche.text import decode_text

app = typer.Typer()
NoBrowser = Annotated[bool, Option("--no-browser", help="Only print the link.")]
_POLL, _MAX_KEY = 1, 4096


def _open(url: str, only_print: bool) -> None:
    """Without a screen, Python would start a text browser in this terminal."""
    has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & set(
        os.environ
    )
    if (
        has_screen
        and not only_print
        and sys.stderr.isatty()
        and url.startswith(("http:", "https:"))
    ):
        webbrowser.open(url)


def _given_key() -> str:
    if sys.stdin.isatty():
        return getpass.getpass("Key: ").strip()
    with contextlib.suppress(UnicodeError):
        if key := decode_text(sys.stdin.buffer.read(_MAX_KEY)).strip():
            return key
    raise InvalidArgumentError("standard input holds no key", "Pipe one in.")


def _signed_on(url: str, no_browser: bool) -> str:
    connection = Connection(Endpoint.remote(url, ""))
    started = connection.call("POST", "/v1/logins")
    note(f"open {plain(started['url'])} and enter the code {plain(started['code'])}")
    _open(started["url"], no_browser)
    body = {"secret": started["secret"]}
    while not (key := connection.call("POST", "/v1/logins/collect", body=body)["api_key"]):
        time.sleep(_POLL)
    return str(key)


@app.command()
def login(
    url: Annotated[str, Argument(envvar="CLOCHE_URL", help="The server's address.")],
    with_key: Annotated[bool, Option("--with-key", help="Read a key from standard input.")] = False,
    no_browser: NoBrowser = False,
) -> None:
    """Sign on to a server. Commands and the SDK then use it, until `cloche logout`."""
    if "://" not in (url := re.sub(r"/console(/.*)?$", "", url.strip())):
        is_local = re.match(r"(localhost|127\.[\d.]+|\[::1\])(:|/|$)", url)
        url = f"{'http' if is_local else 'https'}://{url}"
    endpoint = Endpoint.remote(
        url, key := _given_key() if with_key else _signed_on(url, no_browser)
    )
    who = Connection(endpoint).call("GET", "/v1/me")
    saved_login.write(Home.from_environment(), saved_login.SavedLogin(endpoint.url, key))
    note(plain(f"logged in to {endpoint.url} as {who['name']}, {who['role']} in {who['team']}"))


@app.command()
def logout() -> None:
    """Forget the login, and end it on its server. A key that you gave is only forgotten."""
    home = Home.from_environment()
    with contextlib.suppress(ClocheError):
        if kept := saved_login.read(home):
            ssh_setup.forget_key(home, kept.api_key)
        if kept and kept.api_key.startswith("cloche_login_"):
            try:
                Connection(Endpoint.remote(kept.url, kept.api_key)).call("DELETE", "/v1/me")
            except ClocheError as error:
                note(f"the server did not end the login: {error.message}")
    home.login.unlink(missing_ok=True)


@app.command()
def whoami(as_json: flags.AsJson = False) -> None:
    """Say which server, team and role commands use."""
    info = {"server": str(Endpoint.from_environment())} | vars(Key.whoami())
    print_json(info) if as_json else print_fields(info)


@app.command()
def console(
    team: settings.Team = None, no_browser: NoBrowser = False, as_json: flags.AsJson = False
) -> None:
    """Open the console, signed in as you are here. The link serves once, in five minutes."""
    connection = Connection(team=team)
    endpoint = connection.endpoint
    base = connection.call("POST", "/v1/server/loopback")["url"] if endpoint.home else endpoint.url
    url = base + connection.call("POST", "/v1/console/tickets")["path"]
    print_json({"url": url}) if as_json else print(plain(url), flush=True)
    _open(url, no_browser or as_json)
