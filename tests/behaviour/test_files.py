import io
import itertools
import os

import pytest

import cloche

from ..support.waiting import eventually

NAMES = [" a b ", "-rf", "é😀", "line\nbreak", "%2F?#&+=;", "back\\slash", "...", "n" * 255]
NAMES += ["'\"$(x)", os.fsdecode(b"\xff\xfe")]


def test_the_file_api_and_commands_see_the_same_files_and_mounts(box):
    box.files.write("deep/er/a.txt", "from outside")
    assert box.run("cat ~/deep/er/a.txt").stdout == "from outside"
    box.run("mkdir m; sudo mount -t tmpfs x m; echo in > m/b; echo shm > /dev/shm/c", check=True)
    assert box.files.read("/home/user/m/b") == b"in\n"
    assert box.files.read_text("/dev/shm/c") == "shm\n"
    assert "MemTotal" in box.files.read_text("/proc/meminfo")


def test_what_is_made_belongs_to_the_guest_user_unless_another_is_named(box):
    box.files.write("/opt/new/a", b"")
    box.files.mkdir("/opt/other/b")
    box.files.write("/opt/roots", b"", user="root")
    owners = box.run("cd /opt; stat -c %U:%G:%a new new/a other/b roots").stdout.split()
    assert owners == ["user:user:755", "user:user:644", "user:user:755", "root:root:644"]


def test_any_legal_name_works(box):
    for name in NAMES:
        box.files.write(f"names/{name}", os.fsencode(name))
        assert box.files.stat(f"names/{name}").name == name
        assert box.run(["cat", f"names/{name}"]).stdout_bytes == os.fsencode(name)
    assert [entry.name for entry in box.files.list("names")] == sorted(NAMES)
    for name in NAMES:
        box.files.move(f"names/{name}", f"moved/{name}")
        assert box.files.read(f"moved/{name}") == os.fsencode(name)
        box.files.remove(f"moved/{name}")
    assert box.files.list("moved") == []


def test_entries_describe_files_folders_and_links(box):
    box.run("mkdir -m 700 d; cd d; printf abc > f; chmod 640 f; touch -d @1000000000 f; ln -s f l")
    file, link = box.files.list("~/d/")
    assert (file.path, file.kind, file.size) == ("/home/user/d/f", "file", 3)
    assert (file.mode, file.modified) == (0o640, 1e9)
    assert (link.kind, link.target) == ("symlink", "f")
    assert box.files.stat("d/l", follow=True) == file
    assert (box.files.stat("d").kind, box.files.stat("d").mode) == ("directory", 0o700)


def test_a_long_listing_is_whole(box):
    box.run("mkdir many; cd many; seq 2500 | xargs touch", check=True)
    assert [e.name for e in box.files.list("many")] == sorted(map(str, range(1, 2501)))


def test_a_write_takes_text_bytes_a_file_or_pieces(box):
    large = os.urandom(3 << 20)
    for data, stored in [("é", b"\xc3\xa9"), (b"", b""), (large, large)]:
        assert box.files.write("f", data).size == len(stored)
        assert box.files.read("f") == stored
    box.files.write("f", io.BytesIO(large))
    box.files.write("g", box.files.stream("f"))
    assert box.files.read("g") == large


def test_a_write_keeps_the_mode_and_goes_through_a_link(box):
    box.run("echo old > f; chmod 750 f; ln -s f l", check=True)
    box.files.write("l", "new")
    assert (box.files.read("f"), box.files.stat("f").mode) == (b"new", 0o750)


def test_an_interrupted_write_leaves_the_old_file(box):
    def pieces():
        yield bytes(4 << 20)
        eventually(lambda: len(box.files.list("d")) == 2)
        assert box.files.read("d/f") == b"old"
        raise KeyboardInterrupt

    box.files.write("d/f", "old")
    with pytest.raises(KeyboardInterrupt):
        box.files.write("d/f", pieces())
    eventually(lambda: len(box.files.list("d")) == 1)
    assert box.files.read("d/f") == b"old"


def test_folders_of_the_image_can_be_moved_and_removed(box):
    box.files.move("/etc/apt", "/opt/apt")
    box.files.move("/opt/apt", "/dev/shm/apt")
    box.files.remove("/etc/pam.d", recursive=True)
    box.run("test -d /dev/shm/apt/apt.conf.d -a ! -e /etc/apt -a ! -e /etc/pam.d", check=True)


def test_a_move_to_another_file_system_keeps_owners_and_follows_no_link(box):
    box.run("mkdir d; touch d/own; sudo install -m 4755 /dev/null d/tool; ln -s /etc l", check=True)
    box.files.move("d", "/dev/shm/d")
    box.files.move("l", "/dev/shm/l")
    said = box.run("stat -c %U:%a /dev/shm/d/own /dev/shm/d/tool /dev/shm/l /etc/passwd").stdout
    assert said.split() == ["user:644", "root:4755", "user:777", "root:644"]


def test_mistakes_are_typed_errors_that_name_the_path(box):
    box.run("mkdir d; touch d/f; mkfifo pipe", check=True)
    files = box.files
    for call in (files.read, files.list, files.stat, files.remove, files.watch):
        with pytest.raises(cloche.PathNotFoundError, match="nosuch"):
            call("nosuch")
    for named, call in {
        "d is a folder": lambda: files.read("d"),
        "pipe is not a regular": lambda: files.read("pipe"),
        "zero is not a regular": lambda: files.read("/dev/zero"),
        "d exists": lambda: files.write("d", bytes(5 << 20)),
        "f is in the way": lambda: files.mkdir("d/f/g"),
        "d is not empty": lambda: files.remove("d"),
        "Not a directory": lambda: files.list("d/f"),
        "new/ names a folder": lambda: files.write("new/", ""),
        "not utf-8 text": lambda: files.read_text("/bin/ls"),
        "too long": lambda: files.write("n" * 256, ""),
    }.items():
        with pytest.raises(cloche.FileError, match=named):
            call()
    for path in ("", "a\0b", "a/" * 3000):
        with pytest.raises(cloche.InvalidArgumentError):
            files.stat(path)
    for data in ({"a": 1}, [1], None):
        with pytest.raises(cloche.InvalidArgumentError):
            files.write("new", data)
    with pytest.raises(cloche.InvalidArgumentError):
        files.remove("/", recursive=True)


def test_a_watch_reports_changes_in_new_folders_too(box):
    def until(kind, path):
        assert any((e.kind, e.path) == (kind, f"/home/user/w/{path}") for e in changes)

    box.files.mkdir("w")
    with box.files.watch("w") as changes:
        box.run("mkdir -p w/a/b; touch w/a/b/f")
        until("created", "a/b/f")
        box.run("echo more >> w/a/b/f")
        until("modified", "a/b/f")
        box.files.remove("w/a/b/f")
        until("removed", "a/b/f")
        box.files.write("w/g", "by the API")
        until("created", "g")
        box.run("mv w/a w/c; touch w/c/b/moved")
        until("created", "c/b/moved")
        box.run("mv w/c away; touch away/b/outside w/last")
        before = itertools.takewhile(lambda change: not change.path.endswith("/last"), changes)
        assert not any("outside" in change.path for change in before)
