import contextlib
import itertools
import os
import random

import pytest
from hypothesis import settings

from cloche import Sandbox, Snapshot, Volume

from .support.installation import Installation, delete_all
from .support.sabotage import SABOTAGE

ENGINES = ["gvisor", "microvm"]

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
    # Tests that name no engine get the same one on every host.
    monkeypatch.setenv("CLOCHE_ENGINE", "gvisor")


@pytest.fixture(scope="session")
def postgres():
    from .support.postgres import running

    with running() as found:
        yield found


@pytest.fixture(scope="session")
def _shared(tmp_path_factory, request):
    if request.config.getoption("store") == "postgresql":
        Installation.postgres = request.getfixturevalue("postgres")
    installation = Installation(tmp_path_factory.mktemp("home"), "pool.size = 2")
    installation.cli("run", "--engine=gvisor", "--", "true", timeout=3600)
    yield installation
    installation.close()


@pytest.fixture(scope="session")
def _fleet(_shared, tmp_path_factory):
    from .support.fleets import AsAnInstallation, Fleet

    with Fleet(tmp_path_factory.mktemp("fleet")).running() as fleet:
        yield AsAnInstallation(fleet)


@pytest.fixture
def shared(_shared, _never_the_users_own_server, monkeypatch, request):
    """The server that most tests share. What a test leaves in it is deleted."""
    fleet = request.getfixturevalue("_fleet") if request.config.getoption("fleet") else None

    def point_at_it():
        monkeypatch.setenv("CLOCHE_HOME", str(_shared.home.root))
        fleet.point_at(monkeypatch) if fleet else monkeypatch.delenv("CLOCHE_URL", raising=False)

    point_at_it()
    yield fleet or _shared
    point_at_it()
    delete_all()
    for each in (*Snapshot.list(), *Volume.list()):
        each.delete()


@pytest.fixture
def install(_shared, _never_the_users_own_server, monkeypatch, tmp_path):
    """Makes a server for this test alone, by default with no pool, and points the SDK at it."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def make(*arguments, folder=None, **options):
            folder = folder or tmp_path / f"home-{next(numbers)}"
            made = Installation(folder, *arguments, **options)
            made.borrow_templates(_shared)
            return stack.enter_context(made.in_use(monkeypatch))

        yield make


@pytest.fixture
def private(request):
    if request.config.getoption("fleet"):
        return request.getfixturevalue("shared")
    return request.getfixturevalue("install")()


@pytest.fixture(scope="session")
def _qemu(_shared):
    allowed = {"CLOCHE_ALLOW_EMULATION": "1"}
    _shared.cli("run", "--engine=microvm", "--", "true", env=allowed, timeout=3600)


@pytest.fixture
def microvm(_qemu, shared, monkeypatch):
    """Under KVM where that works, and else under emulation."""
    monkeypatch.setenv("CLOCHE_ENGINE", "microvm")
    monkeypatch.setenv("CLOCHE_ALLOW_EMULATION", "1")


@pytest.fixture(params=ENGINES)
def engine(request, shared):
    if request.param == "microvm":
        request.getfixturevalue("microvm")
    return request.param


@pytest.fixture
def sabotage(engine):
    return SABOTAGE[engine]


@pytest.fixture
def box(engine):
    return Sandbox.create()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Emulation is slow, so a microVM test counts as a slow one, unless it is `core` and in a new
    sandbox. A sample takes fewer of those too. A test's draw is its own, whatever others there are.
    """
    kept = []
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        on_microvm = params.get("engine") == "microvm" or "microvm" in item.fixturenames
        is_kept = config.getoption("engine") in (None, "microvm" if on_microvm else "gvisor")
        marks = {mark.name for mark in item.iter_markers()}
        if on_microvm and ("core" not in marks or params.get("box") == "forked"):
            item.add_marker("slow")
        if item.get_closest_marker("slow") and (share := config.getoption("share")) < 1:
            draw = random.Random(f"{config.getoption('seed')} {item.nodeid}").random()
            is_kept &= "always" in marks or draw < (share**2 if on_microvm else share)
            is_kept &= "whole_runs_only" not in marks and not (on_microvm and "unsampled" in marks)
        if config.getoption("fleet"):
            is_kept &= "one_machine" not in marks and "install" not in item.fixturenames
        is_kept &= "sqlite_only" not in marks or config.getoption("store") == "sqlite"
        kept += [item] * is_kept
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = kept


def pytest_addoption(parser):
    parser.addoption("--engine", choices=ENGINES, help="leave out the other engine's tests")
    parser.addoption(
        "--share", type=float, default=1, help="of the slow tests to run; on microVMs, its square"
    )
    parser.addoption(
        "--fleet",
        action="store_true",
        help="against a local fleet, but for tests with settings of their own",
    )
    parser.addoption("--store", choices=["sqlite", "postgresql"], default="sqlite")
    parser.addoption("--rounds", type=int, default=8, help="of each slow, repeated test")
    parser.addoption("--seed", type=int, default=1, help="of the slow tests' random choices")


@pytest.fixture
def rounds(request):
    return request.config.getoption("rounds")


@pytest.fixture
def seeded(request):
    return random.Random(request.config.getoption("seed"))
