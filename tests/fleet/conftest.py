import pytest

from cloche import Host, Sandbox, Secret, Snapshot, Template, Volume

from ..support.fleets import Fleet
from ..support.installation import delete_all


@pytest.fixture(scope="module")
def _running(_shared, tmp_path_factory, request):
    """host-3 is in the region `eu`. A module's FLEET has more of its plan."""
    plan = {"regions": {"host-3": "eu"}, **getattr(request.module, "FLEET", {})}
    with Fleet(tmp_path_factory.mktemp("fleet"), **plan).running() as fleet:
        yield fleet


@pytest.fixture
def fleet(_running, _never_the_users_own_server, monkeypatch):
    """What a test leaves in it is deleted."""
    _running.point_at(monkeypatch)
    yield _running
    _running.point_at(monkeypatch)
    _running.until_whole()
    delete_all()
    for each in (*Snapshot.list(), *Volume.list(), *Template.list(), *Secret.list()):
        each.delete()
    for host in (each for each in Host.list() if each.state != "ready"):
        host.undrain()


@pytest.fixture
def on(fleet):
    """Makes a sandbox that begins on that host, and may leave it."""

    def make(name, /, **options):
        box = Sandbox.create(labels={"host": name}, **options)
        fleet.sql("UPDATE sandboxes SET labels = '{}' WHERE id = %s", box.id)
        box.update(tags={"began": name})
        return box

    return make
