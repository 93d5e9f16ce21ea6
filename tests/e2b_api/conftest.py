import inspect
import json
import os

import e2b
import pytest

import cloche

from ..support.installation import delete_all

_printed = {}


def point_at(installation, monkeypatch):
    """As `eval "$(cloche env e2b)"` does. A client that is set up wrongly would talk to E2B."""
    for name in [name for name in os.environ if name.startswith("E2B_")]:
        monkeypatch.delenv(name)
    if (root := installation.home.root) not in _printed:
        _printed[root] = json.loads(installation.cli("env", "e2b", "--json").stdout)
    for name, value in _printed[root].items():
        monkeypatch.setenv(name, value)
    config = e2b.ConnectionConfig()
    assert config.api_url.startswith("http://127.0.0.1:")
    assert config.get_sandbox_url("a", "b").startswith("http://127.0.0.1:")
    assert config.domain.startswith("localhost:")
    return _printed[root]


async def done(result):
    """So that one test serves the plain client and the async one."""
    return await result if inspect.isawaitable(result) else result


@pytest.fixture
def door(shared, monkeypatch):
    """E2B's clients talk to the shared server. Gives their variables."""
    yield (printed := point_at(shared, monkeypatch))
    delete_all()
    own = {"api_url": printed["E2B_API_URL"], "api_key": printed["E2B_API_KEY"]}
    for each in e2b.Template.list(**own).next_items():
        e2b.Template.delete(each.template_id, **own)


@pytest.fixture
def sbx(door):
    return e2b.Sandbox.create()


@pytest.fixture
def inside(door, engine):
    """On each engine. E2B's API has no way to ask for one."""
    return e2b.Sandbox.connect(cloche.Sandbox.create().id)
