import pytest

from cloche import Sandbox, SshKey

from ..support.programs import need
from .openssh import OpenSsh
from .visiting import start_app


@pytest.fixture
def app(engine):
    """A sandbox with no way out, whose app listens on 127.0.0.1."""
    start_app(box := Sandbox.create(network="none"))
    return box


@pytest.fixture(scope="session")
def _openssh():
    need(ssh="openssh-client", rsync="rsync", curl="curl")


@pytest.fixture
def openssh(_openssh, shared, tmp_path, monkeypatch):
    yield OpenSsh(tmp_path, monkeypatch)
    monkeypatch.setenv("CLOCHE_HOME", str(shared.home.root))
    monkeypatch.delenv("CLOCHE_URL", raising=False)
    for key in SshKey.list():
        key.delete()
