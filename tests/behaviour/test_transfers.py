import hashlib
import os
import stat

import pytest

import cloche
from cloche import Sandbox
from cloche.system.processes_unsafe import kib_fields

from .test_files import NAMES


def describe(folder):
    found = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        if path.is_symlink():
            facts = os.readlink(path)
        else:
            content = path.read_bytes() if path.is_file() else None
            facts = (status.st_mode, round(status.st_mtime, 3), content)
        found[path.relative_to(folder)] = facts
    return found


@pytest.mark.core
def test_modes_times_links_and_empty_folders_survive_a_round_trip(box, tmp_path):
    source = tmp_path / "source"
    (source / "a/empty").mkdir(parents=True, mode=0o750)
    for index, name in enumerate(NAMES):
        (source / "a" / name).write_bytes(os.urandom(index * 70_000))
    (source / "run.sh").write_text("#!/bin/sh\n")
    (source / "run.sh").chmod(0o711)
    (source / "relative").symlink_to("a/empty")
    (source / "dangling").symlink_to("/no/such")
    for path in (source / "run.sh", source / "a/empty"):
        os.utime(path, (1e9, 1_234_567_890.25))
    box.files.upload(source, "project")
    assert box.run("find project ! -user user").stdout == ""
    box.files.download("project", tmp_path / "back")
    assert describe(tmp_path / "back") == describe(source)


def test_one_file_keeps_its_mode_and_time(box, tmp_path):
    (tmp_path / "a").mkdir()
    (file := tmp_path / "a/f").write_bytes(os.urandom(3 << 20))
    file.chmod(0o751)
    box.files.upload(file, "new/f")
    box.files.download("new/f", tmp_path / "b/f")
    assert describe(tmp_path / "b") == describe(tmp_path / "a")


def test_a_download_never_writes_outside_its_target(box, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "f").write_text("mine")
    box.run(f"mkdir d; ln -s {outside} d/folder; ln -s {outside}/f d/file", check=True)
    box.files.download("d", tmp_path / "target")
    box.run("cd d; rm *; mkdir folder; echo x | tee folder/f file; chmod 4755 file", check=True)
    box.files.download("d", tmp_path / "target")
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("f", "mine")]
    assert (tmp_path / "target/folder/f").read_text() == "x\n"
    assert not (tmp_path / "target/file").stat().st_mode & stat.S_ISUID


def test_a_missing_source_is_named_and_leaves_nothing(box, tmp_path):
    with pytest.raises(cloche.PathNotFoundError, match="on this machine"):
        box.files.upload(tmp_path / "nosuch", "f")
    with pytest.raises(cloche.PathNotFoundError, match="nosuch"):
        box.files.download("nosuch", tmp_path / "new/f")
    assert not (tmp_path / "new").exists()
    assert box.run("ls").stdout == ""


@pytest.mark.slow
@pytest.mark.unsampled
@pytest.mark.timeout(900)
@pytest.mark.one_machine
def test_2_gb_streams_through_a_small_sandbox_in_flat_memory(engine, private):
    box, block = Sandbox.create(memory_mib=128), os.urandom(1 << 20)
    status = f"/proc/{private.server()['pid']}/status"
    before = kib_fields(status)["VmRSS"]
    assert box.files.write("large", (block for _ in range(2100))).size == 2100 << 20
    sent, received = hashlib.sha256(), hashlib.sha256()
    for piece in box.files.stream("large"):
        received.update(piece)
    for _ in range(2100):
        sent.update(block)
    assert received.digest() == sent.digest()
    assert kib_fields(status)["VmHWM"] - before < 32 << 20


def test_hard_links_stay_links_in_a_download(box, tmp_path):
    box.run("mkdir d; echo x > d/a; ln d/a d/b", check=True)
    for _ in range(2):
        box.files.download("d", tmp_path / "d")
        assert (tmp_path / "d/a").samefile(tmp_path / "d/b")
