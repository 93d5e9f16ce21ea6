from concurrent.futures import ThreadPoolExecutor

import e2b
import pytest
from e2b import Sandbox, Volume

import cloche

pytestmark = pytest.mark.slow


@pytest.mark.always
def test_content_is_reached_with_no_sandbox_and_lasts(door):
    volume = Volume.create("kept")
    assert [each.name for each in Volume.list()] == [cloche.Volume.get("kept").name]
    with pytest.raises(e2b.NotFoundException):
        Volume.connect(volume.name)
    with pytest.raises(e2b.NotFoundException):
        volume.make_dir("/a/b")
    volume.make_dir("/a/b", force=True, uid=0, mode=0o750)
    with ThreadPoolExecutor() as threads:
        written = [*threads.map(lambda name: volume.write_file(f"a/{name}", name, uid=7), "éf")]
    assert [(it.path, it.uid, it.size) for it in written] == [("/a/é", 7, 2), ("/a/f", 7, 1)]
    with pytest.raises(e2b.VolumeException, match="exists already"):
        volume.write_file("/a/f", "other", force=False)
    assert [each.path for each in volume.list("/", depth=2)] == ["/a", "/a/b", "/a/f", "/a/é"]
    assert cloche.Sandbox.list() == []
    sbx = Sandbox.create(volume_mounts={"/mnt": volume})
    assert sbx.commands.run("cat /mnt/a/f; stat -c ' %u %a' /mnt/a/b").stdout == "f 0 750\n"
    sbx.files.write("/mnt/later", "by the sandbox")
    sbx.pause()
    assert volume.read_file("/later") == "by the sandbox"
    with pytest.raises(e2b.VolumeException, match="at rest"):
        volume.remove("/later")
    assert sbx.get_info().state == "paused"


@pytest.mark.always
def test_a_token_reaches_its_volume_and_nothing_else_of_the_writer(door, engine):
    volume, other = Volume.create("kept"), Volume.create("other")
    box = cloche.Sandbox.create(volumes={"/mnt/data": "kept"})
    box.run("cd /mnt/data; echo a > a; ln -s a near; ln -s /etc far; ln -s /tmp/new b", check=True)
    assert (volume.read_file("/../near"), volume.get_info("far").target) == ("a\n", "/etc")
    for call in (
        lambda: volume.read_file("/far/passwd"),
        lambda: volume.list("/far"),
        lambda: volume.write_file("/b", "x"),
        lambda: volume.update_metadata("/far", mode=0),
        lambda: volume.make_dir("/far", mode=0o777, force=True),
        lambda: volume.remove("/far/passwd"),
    ):
        with pytest.raises(e2b.VolumeException, match="out of the volume"):
            call()
    with pytest.raises(e2b.VolumeException, match="top folder"):
        volume.remove("/")
    with pytest.raises(e2b.AuthenticationException):
        volume.read_file("/a", token=other.token)
    with pytest.raises(e2b.AuthenticationException):
        Volume.list(api_key=volume.token)
