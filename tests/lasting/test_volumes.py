import os

import pytest

import cloche
from cloche import Sandbox, Volume

from ..support.serving import as_root
from ..support.waiting import eventually


def reader(volume):
    return Sandbox.create(volumes={"/in": {"volume": volume, "read_only": True}})


@pytest.fixture
def volume(engine):
    return Volume.create("data", size_mib=16)


def test_a_volume_outlives_its_writer_and_has_one_writer_or_many_readers(volume):
    with Sandbox.create(name="writer", volumes={"/data": "data"}) as box:
        box.run("mkdir /data/d; echo kept > /data/d/f; ln -s d/f /data/link", check=True)
        for call in (lambda: reader(volume), volume.delete, lambda: volume.resize(32)):
            with pytest.raises(cloche.InUseError, match="writer"):
                call()
    readers = [reader(volume), reader("data")]
    assert [each.run("cat /in/link").stdout for each in readers] == ["kept\n"] * 2
    assert "Read-only" in readers[0].run("sudo touch /in/new").stderr
    volume.refresh()
    assert (volume.writer, sorted(volume.readers)) == (None, [each.id for each in readers])
    with pytest.raises(cloche.InUseError, match="read"):
        Sandbox.create(volumes={"/data": volume})
    readers[0].run("sudo mount -o remount,rw /in; sudo rm -r /in/d")
    for each in readers:
        each.delete()
    assert reader(volume).files.read("/in/d/f") == b"kept\n"


def test_a_volume_is_full_at_its_size_and_can_be_made_larger(volume):
    with Sandbox.create(volumes={"/data": volume}) as box:
        assert "No space" in box.run("head -c 30M /dev/urandom > /data/all").stderr
        wanted = box.run("head -c 30M /dev/zero > elsewhere && cksum /data/all", check=True).stdout
    with Sandbox.create(volumes={"/data": volume}) as box:
        assert box.run("cksum /data/all").stdout == wanted
    volume.resize(64)
    box = Sandbox.create(volumes={"/data": volume})
    assert box.run("head -c 30M /dev/zero > /data/more && cksum /data/all").stdout == wanted


def test_a_fork_has_a_copy_of_its_own_and_a_rewind_takes_the_volume_back(volume):
    box = Sandbox.create(volumes={"/data": volume})
    box.files.write("/data/f", "first")
    snapshot, (child,) = box.snapshot(), box.fork()
    box.files.write("/data/f", "second")
    assert [(c.change, c.path) for c in box.diff(snapshot, "/data")] == [("changed", "/data/f")]
    assert (child.files.read("/data/f"), child.volumes["/data"]["volume"]) == (b"first", None)
    box.stop()
    assert box.files.read("/data/f") == b"second"
    with pytest.raises(cloche.InvalidArgumentError, match="another sandbox's"):
        box.rewind(child.snapshot(memory=False))
    box.rewind(snapshot)
    box.delete(force=True)
    child.files.write("/data/f", "the child's")
    child.delete()
    assert reader(volume).files.read("/in/f") == b"first"


def test_what_was_synced_outlives_a_reboot(install):
    installation = install("pool.size = 0\nlifecycle.volume_sync_interval = 1")
    box = Sandbox.create(volumes={"/data": (volume := Volume.create("data", size_mib=16))})
    box.files.write("/data/f", "by the clock")
    eventually(lambda: Volume.get("data").updated)
    box.files.write("/data/f", "on request")
    box.sync_volumes()
    installation.reboot()
    assert box.files.read("/data/f") == b"on request"
    box.delete(force=True)
    assert reader(volume).files.read("/in/f") == b"on request"


@pytest.mark.parametrize("path", ["data", "/", "/a/../b", "/proc/x", "/etc", "/a\0", "/bin/sh"])
def test_a_bad_place_is_refused_and_leaves_the_volume_free(shared, path):
    volume = Volume.create("data", size_mib=16)
    with pytest.raises((cloche.InvalidArgumentError, cloche.FileError), match=r"path|mount"):
        Sandbox.create(volumes={path: volume})
    volume.delete()
    assert Sandbox.list() == Volume.list() == []


@as_root
def test_host_folders_are_mounted_only_as_the_operator_allows(install, tmp_path):
    seen, written, closed = (tmp_path / name for name in ("seen", "written", "closed"))
    for each in (seen, written, closed):
        each.mkdir()
        (each / "f").write_text(each.name)
    written.chmod(0o777)
    (seen / "out").symlink_to(closed)
    install(f"pool.size = 0\nmounts.read_only = ['{seen}']\nmounts.writable = ['{written}']")
    for mount in (
        {"folder": str(closed)},
        {"folder": f"{seen}/out"},
        {"folder": f"{seen}/../closed"},
        {"folder": str(seen), "read_only": False},
    ):
        with pytest.raises(cloche.UnsupportedError, match="does not allow"):
            Sandbox.create(volumes={"/host": mount})
    mounts = {"/seen": {"folder": str(seen)}, "/out": {"folder": str(written), "read_only": False}}
    box = Sandbox.create(volumes=mounts)
    box.pause()
    (seen / "new").write_text("new")
    assert box.run("cat /seen/f /seen/new /seen/out/f").stdout == "seennew"
    box.run("mount -o remount,rw /seen; echo x > /seen/f; rm /seen/new", user="root")
    assert [(seen / name).read_text() for name in ("f", "new")] == ["seen", "new"]
    box.run("echo out > /out/g", check=True)
    box.run("cp /bin/sh /out/sh; chmod 6755 /out/sh; mknod /out/disk b 8 0", user="root")
    assert (written / "g").read_text() == "out\n"
    assert not os.stat(written / "sh").st_mode & 0o6000 and not (written / "disk").exists()


@as_root
def test_saving_a_sandbox_repeats_none_of_its_writes_to_a_host_folder(install, tmp_path):
    (folder := tmp_path / "written").mkdir()
    (folder / "way").symlink_to(tmp_path / "elsewhere")
    install(f"pool.size = 0\nmounts.writable = ['{folder}', '{folder}/way']")
    with pytest.raises(cloche.UnsupportedError, match="does not allow"):
        Sandbox.create(volumes={"/out": {"folder": str(tmp_path / "elsewhere")}})
    box = Sandbox.create(volumes={"/out": {"folder": str(folder), "read_only": False}})
    shell = box.start("bash --norc", pty=True)
    shell.write("sudo sh -c 'i=0; while :; do echo $((i += 1)) >> /out/log; done'\n")
    eventually((log := folder / "log").exists)
    box.snapshot()
    box.pause()
    box.resume()
    size = log.stat().st_size
    eventually(lambda: log.stat().st_size > size)
    assert b"Stopped" not in b"".join(chunk.data for chunk in shell.output(follow=False))
    box.stop()
    lines = log.read_text().split()
    assert lines == [str(number + 1) for number in range(len(lines))]


@as_root
def test_a_microvm_refuses_a_host_folder_by_name(microvm, install, tmp_path):
    (folder := tmp_path / "seen").mkdir()
    install(f"pool.size = 0\nmounts.read_only = ['{folder}']")
    with pytest.raises(cloche.UnsupportedError, match="folder of the host"):
        Sandbox.create(volumes={"/seen": {"folder": str(folder)}})
