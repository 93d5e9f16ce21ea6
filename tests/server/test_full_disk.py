import contextlib
import os
import shutil
from pathlib import Path

import pytest

import cloche
from cloche import Sandbox, Snapshot
from cloche.client._sync.connection import Connection

from ..support.counter import count, start_counter
from ..support.disks import ext4, filled, home_on, tmpfs
from ..support.installation import delete_all
from ..support.serving import KEY, after, serving
from ..support.waiting import eventually


@pytest.fixture
def on_disk(private, monkeypatch):
    """Makes a home on a small disk, which only its server has mounted."""

    def make(mounting):
        steps = home_on(mounting, private.home.root)
        env = private.env | {"CLOCHE_API_KEY": KEY}
        monkeypatch.setenv("CLOCHE_URL", stack.enter_context(serving(env, within=after(*steps))))
        monkeypatch.setenv("CLOCHE_API_KEY", KEY)
        stack.callback(delete_all)
        return Path(f"/proc/{Connection().call('GET', '/v1/server')['pid']}/cwd")

    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture
def home(on_disk):
    return on_disk(tmpfs(80))


def test_a_full_disk_fails_the_snapshot_and_the_fork_and_not_the_sandbox(home):
    box = Sandbox.create()
    start_counter(box)
    hold = "import os; b = os.urandom(100 << 20); print(flush=True); input()"
    next((holder := box.start(["python3", "-c", hold], stdin=True)).output())
    for number, call in enumerate((box.snapshot, box.fork), 1):
        with pytest.raises(cloche.DiskFullError) as raised:
            call()
        assert (count(box), "CLOCHE_HOME" in raised.value.hint) == (number, True)
    assert (Snapshot.list(), len(Sandbox.list())) == ([], 1)
    assert (os.listdir(home / "scratch"), len(os.listdir(home / "machines"))) == ([], 1)
    holder.kill()
    holder.wait()
    assert count(Sandbox.create(snapshot=box.snapshot())) == 3


def test_on_a_full_disk_nothing_is_made_and_delete_still_works(home):
    box, other = Sandbox.create(), Sandbox.create()
    other.files.write("large", bytes(4 << 20))
    with filled(home):
        for call in (Sandbox.create, box.snapshot, box.fork, lambda: box.run("true")):
            with pytest.raises(cloche.DiskFullError):
                call()
        other.delete()
        assert box.run("echo alive").stdout == "alive\n"
    assert [each.id for each in Sandbox.list()] == os.listdir(home / "sandboxes") == [box.id]


def test_a_guest_that_outgrows_the_hosts_disk_gets_an_error_and_lives(home):
    box = Sandbox.create()
    box.files.write("kept", "old")
    with pytest.raises(cloche.DiskFullError):
        box.files.write("kept", bytes(200 << 20))
    assert box.files.read("kept") == b"old"


@pytest.mark.always
def test_on_a_full_host_a_microvm_is_not_saved_and_waits_to_write(microvm, tmp_path, on_disk):
    home = on_disk(ext4(tmp_path / "disk", 500))
    box = Sandbox.create(memory_mib=256)
    start_counter(box)
    with filled(home, leaving_mib=40):
        for number, call in enumerate((box.snapshot, box.fork), 1):
            with pytest.raises(cloche.DiskFullError):
                call()
            assert count(box) == number
        writing = box.start("head -c 60M /dev/urandom | tee f | cksum; sync")
        eventually(lambda: shutil.disk_usage(home).free < 1 << 20, 120)
        with pytest.raises(cloche.WaitTimeoutError):
            writing.wait(3)
    written = writing.wait(check=True).stdout
    reread = "echo 3 | sudo tee /proc/sys/vm/drop_caches > /dev/null; cksum < f"
    assert [each.run(reread).stdout for each in (box, *box.fork())] == [written] * 2
