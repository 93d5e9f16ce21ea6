"""Teams other than the operator's."""

import contextlib

import httpx

from cloche import Key, Team


def url_of(installation):
    with installation.http() as http:
        return http.post("/v1/server/loopback").json()["url"]


def client(url, secret=None):
    headers = {"Authorization": f"Bearer {secret}"} if secret else {}
    return httpx.Client(base_url=url, headers=headers, trust_env=False, verify=False, timeout=120)


@contextlib.contextmanager
def using(monkeypatch, url, secret):
    """Inside the block, the SDK has that key. What it makes there keeps the key afterwards."""
    with monkeypatch.context() as patch:
        patch.setenv("CLOCHE_URL", url)
        patch.setenv("CLOCHE_API_KEY", secret)
        yield


def add_team(installation, monkeypatch):
    """Returns a context manager, inside which the SDK is the admin of a new team."""
    key = Key.create("admin", role="admin", team=Team.create("other").name)
    return lambda: using(monkeypatch, url_of(installation), key.secret)
