import itertools
import socket

import pytest

from cloche import Key, Sandbox, Team

from ..support.installation import Installation
from ..support.teams import client, url_of, using
from .provider import SETTINGS, Provider

CONFIG = """
pool.size = 1
microvm.allow_emulation = true
usage.interval = 0.2
usage.storage_interval = 0.5
server.trusted_proxies = "127.0.0.2"
server.url = "http://127.0.0.1:{port}"
mounts.read_only = "/usr/share"
[rates]
cpu_hour = 3600
memory_gib_hour = 0.02
storage_gib_month = 0.08
gb_out = 0.1
"""
numbers = itertools.count()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def _company(_shared, tmp_path_factory):
    """A second of CPU costs 1 here."""
    folder, port, providers_port = tmp_path_factory.mktemp("company"), free_port(), free_port()
    (secret := folder / "client-secret").write_bytes(b"\xef\xbb\xbfs3cret/+&\r\n")
    config = CONFIG.format(port=port) + SETTINGS.format(port=providers_port, secret=secret)
    installation = Installation(folder / "home", config)
    installation.borrow_templates(_shared)
    installation.home.loopback_port.write_text(str(port))
    installation.url, installation.providers_port = url_of(installation), providers_port
    yield installation
    installation.close()


@pytest.fixture
def company(_company, shared, monkeypatch):
    """The SDK is the operator of a server that teams share. Their sandboxes go afterwards."""
    monkeypatch.setenv("CLOCHE_HOME", str(_company.home.root))
    yield _company
    monkeypatch.setenv("CLOCHE_HOME", str(_company.home.root))
    monkeypatch.delenv("CLOCHE_URL", raising=False)
    for team in Team.list():
        monkeypatch.setenv("CLOCHE_TEAM", team.name)
        for box in Sandbox.list():
            box.delete(force=True)
    monkeypatch.delenv("CLOCHE_TEAM")


class Tenant:
    """A new team. Inside `with tenant.using():` the SDK is its admin, or has another key."""

    def __init__(self, company, monkeypatch, **settings):
        self.url, self._monkeypatch = company.url, monkeypatch
        self.team = Team.create(f"team-{next(numbers)}", **settings)
        self.name, self.admin = self.team.name, Key.create("admin", role="admin", team=self.team.id)

    def key(self, name=None, **options):
        return Key.create(name or f"key-{next(numbers)}", team=self.name, **options)

    def using(self, key=None):
        return using(self._monkeypatch, self.url, (key or self.admin).secret)

    def http(self, key=None):
        return client(self.url, (key or self.admin).secret)

    def create(self, key=None, **options):
        with self.using(key):
            return Sandbox.create(**options)


@pytest.fixture
def tenant(company, monkeypatch):
    return lambda **settings: Tenant(company, monkeypatch, **settings)


@pytest.fixture(scope="session")
def provider(_company, _shared):
    with Provider(_shared, _company.providers_port, _company.url) as running:
        yield running


@pytest.fixture
def anyio_backend():
    return "asyncio"
