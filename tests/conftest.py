import contextlib
import itertools
import os
import random

import pytest
from hypothesis import settings

from cloche import Sandbox, Snapshot

from .support.installation import Installation, delete_all

ENGINES = ["gvisor"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and "no hardware:" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _never_the_users_own_server(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("CLOCHE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CLOCHE_HOME", str(tmp_path / "unused-home"))


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("home"), "pool.size = 2")
    installation.cli("run", "--", "true", timeout=3600)
    yield installation
    installation.close()


@pytest.fixture
def shared(_shared, _never_the_users_own_server, monkeypatch):
    """The server that most tests share. What a test leaves in it is deleted."""
    monkeypatch.setenv("CLOCHE_HOME", str(_shared.home.root))
    yield _shared
    monkeypatch.delenv("CLOCHE_URL", raising=False)
    delete_all()
    for snapshot in Snapshot.list():
        snapshot.delete()


@pytest.fixture
def install(_shared, _never_the_users_own_server, monkeypatch, tmp_path):
    """Makes a server for this test alone, by default with no pool, and points the SDK at it."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def make(*arguments, folder=None, **options):
            folder = folder or tmp_path / f"home-{next(numbers)}"
            made = Installation(folder, *arguments, **options)
            return stack.enter_context(made.in_use(monkeypatch))

        yield make


@pytest.fixture
def private(install):
    return install()


@pytest.fixture(params=ENGINES)
def engine(request, shared, monkeypatch):
    monkeypatch.setenv("CLOCHE_ENGINE", request.param)
    return request.param


@pytest.fixture
def box(engine):
    return Sandbox.create()


def pytest_addoption(parser):
    parser.addoption("--rounds", type=int, default=8, help="of each slow, repeated test")
    parser.addoption("--seed", type=int, default=1, help="of the slow tests' random choices")


@pytest.fixture
def rounds(request):
    return request.config.getoption("rounds")


@pytest.fixture
def seeded(request):
    return random.Random(request.config.getoption("seed"))
