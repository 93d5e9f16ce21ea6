import os
import tempfile
from pathlib import Path

import pytest

import cloche
from cloche import Sandbox
from cloche.client._sync.connection import Connection

from ..support.counter import count, start_counter
from ..support.installation import Installation, delete_all
from ..support.serving import KEY, as_ordinary_user, serving

# The tests' PostgreSQL lets in no other user.
pytestmark = pytest.mark.sqlite_only


@pytest.fixture(scope="module")
def url(_shared, _qemu):
    with tempfile.TemporaryDirectory() as folder:
        installation = Installation(Path(folder, "home"), "pool.size = 1")
        installation.copy_assets()
        env = installation.env | {"CLOCHE_API_KEY": KEY, "CLOCHE_ALLOW_EMULATION": "1"}
        with serving(env, within=as_ordinary_user(folder)) as found:
            yield found
        assert installation.leftovers() == []


@pytest.fixture(autouse=True)
def _as_its_client(url, _never_the_users_own_server, monkeypatch):
    monkeypatch.setenv("CLOCHE_URL", url)
    monkeypatch.setenv("CLOCHE_API_KEY", KEY)
    assert os.stat(f"/proc/{Connection().call('GET', '/v1/server')['pid']}").st_uid != 0
    yield
    delete_all()


@pytest.mark.parametrize("engine", ["gvisor", "microvm"])
def test_an_ordinary_user_can_run_fork_and_save(engine, monkeypatch):
    monkeypatch.setenv("CLOCHE_ENGINE", engine)
    box = Sandbox.create()
    start_counter(box)
    box.run("sudo sh -c 'echo kept > /etc/f; chown 12:34 /etc/f'", check=True)
    assert (count(box), count(box.fork()[0])) == (1, 2)
    snapshot = box.snapshot()
    assert count(Sandbox.create(snapshot=snapshot)) == 2
    files_alone = Sandbox.create(snapshot=snapshot, memory=False)
    assert files_alone.run("stat -c %u:%g /etc/f").stdout == "12:34\n"


def test_sizes_hold_for_an_ordinary_user_even_with_no_cgroup():
    box = Sandbox.create(cpus=1, memory_mib=128)
    assert box.run("nproc; free -m | awk '/Mem/ {print $2}'").stdout == "1\n128\n"
    greedy = "python3 -c \"b'x' * (3 << 30)\""
    assert box.run(greedy).end_reason == "out_of_memory"
    with pytest.raises(cloche.SandboxEndedError, match="memory"):
        box.run(f"kill -STOP 1; {greedy}; kill -CONT 1", user="root")
