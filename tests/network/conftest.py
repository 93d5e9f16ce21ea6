import contextlib
import itertools

import pytest

from cloche import Sandbox, Secret, Snapshot

from ..support.installation import delete_all
from .world import World

LISTED = 'network.allow_private = ["10.1.0.0/24:8080"]'


@pytest.fixture(scope="session")
def _world(tmp_path_factory):
    with World(tmp_path_factory.mktemp("world")) as made:
        yield made


@pytest.fixture(scope="session")
def _enclosed(_shared, _world, tmp_path_factory):
    installation = _world.installation(tmp_path_factory.mktemp("enclosed"), LISTED)
    with _world.serving(installation):
        yield installation
    installation.close()


@pytest.fixture
def world(_world, _enclosed, shared, monkeypatch):
    """The SDK talks to a server whose only network is the test's own."""
    monkeypatch.setenv("CLOCHE_HOME", str(_enclosed.home.root))
    _world.forget()
    yield _world
    monkeypatch.setenv("CLOCHE_HOME", str(_enclosed.home.root))
    delete_all()
    for each in (*Snapshot.list(), *Secret.list()):
        each.delete()


@pytest.fixture
def enclosed(_enclosed, world):
    return _enclosed


@pytest.fixture
def another(world, enclosed, tmp_path, monkeypatch):
    """Makes a home for this test alone. The test serves it, with world.serving()."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def make(*settings):
            made = world.installation(tmp_path / f"home-{next(numbers)}", *settings)
            made.borrow_templates(enclosed)
            return stack.enter_context(made.in_use(monkeypatch))

        yield make


@pytest.fixture
def make(engine, world):
    def make(*allow, deny=(), **options):
        return Sandbox.create(network={"allow": list(allow), "deny": list(deny)}, **options)

    return make
