import json
import os

import pytest

import cloche
from cloche import Sandbox, Snapshot

from ..support.counter import count, start_counter
from ..support.waiting import eventually

CHANGES = """
set -e
mkdir -p d/empty; echo text > d/f; ln d/f d/hard; ln -s f d/soft; mkfifo d/pipe
chmod 4750 d/f; touch -d @1000000000 d/f d/empty; printf x > "d/$(printf '\\377 \\n.')"
python3 -c 'import os; os.setxattr("d/f", "user.note", b"\\xff\\0")'
sudo sh -ec 'rm /usr/bin/unzip; rm -r /etc/apt /etc/pam.d; mkdir /etc/apt; touch /etc/apt/only
    echo more >> /etc/profile; chown 12:34 /etc/profile; rm /etc/motd; mkdir /etc/motd'
"""
LOOK = """
sudo find d /etc/apt /etc/pam.d /etc/profile /etc/motd /usr/bin/unzip \
    -printf '%p %y %m %U:%G %Ts %l' '(' -type f -printf ' %n %s\n' -o -printf '\n' ')' 2>&1 | sort
cat d/hard /etc/profile; python3 -c 'import os; print(os.getxattr("d/f", "user.note"))'
"""


@pytest.mark.core
def test_a_snapshot_brings_back_memory_and_outlives_its_source(box):
    process = start_counter(box)
    assert count(box) == 1
    snapshot = box.snapshot("warm")
    assert count(box) == 2
    box.delete()
    copies = [Sandbox.create(snapshot=each) for each in ("warm", snapshot.id, snapshot)]
    snapshot.delete()
    assert [count(each) for each in copies] == [2, 2, 2]
    said = b"".join(chunk.data for chunk in copies[0].process(process.id).output(follow=False))
    assert said == b"listening\ncount 1\ncount 2\n"
    assert count(copies[1].fork()[0]) == 3


@pytest.mark.parametrize("memory", [False, True])
def test_a_snapshots_files_alone_are_exactly_the_sources(box, memory):
    start_counter(box)
    box.run(CHANGES, check=True)
    wanted = box.run(LOOK, check=True).stdout_bytes
    copy = Sandbox.create(snapshot=box.snapshot(memory=memory), memory=False, memory_mib=512)
    assert copy.run("pgrep python").exit_code == 1
    assert copy.run(LOOK).stdout_bytes == wanted
    assert Sandbox.create(snapshot=copy.snapshot(memory=False)).run(LOOK).stdout_bytes == wanted


def test_snapshots_are_listed_named_once_and_deleted(box, shared):
    first, second = box.snapshot("one"), box.snapshot(memory=False)
    with pytest.raises(cloche.NameTakenError):
        box.snapshot("one")
    assert [(s.id, s.memory) for s in Snapshot.list()] == [(first.id, True), (second.id, False)]
    assert 0 < second.size_bytes < Snapshot.get("one").size_bytes
    first.delete()
    with pytest.raises(cloche.SnapshotNotFoundError):
        Sandbox.create(snapshot="one")
    folder = shared.home_with(box).snapshots
    eventually(lambda: [path.name for path in folder.iterdir()] == [second.id], shared.lag)


def test_what_a_snapshot_cannot_give_is_refused(box):
    with pytest.raises(cloche.InvalidArgumentError, match="size"):
        Sandbox.create(snapshot=box.snapshot(), memory_mib=256)
    box.run("head -c 40M /dev/urandom > large", check=True)
    files = box.snapshot(memory=False)
    with pytest.raises(cloche.SnapshotUnusableError, match="files alone"):
        Sandbox.create(snapshot=files, memory=True)
    with pytest.raises(cloche.DiskFullError):
        Sandbox.create(snapshot=files, disk_mib=16)
    assert [each.id for each in Sandbox.list()] == [box.id]


@pytest.fixture
def saved(engine, shared):
    with Sandbox.create() as box:
        box.files.write("work", "kept")
        snapshot = box.snapshot()
    return snapshot, shared.home.snapshots / snapshot.id


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda manifest: manifest["cpu_features"].append("avx9000"), "lacks avx9000"),
        (lambda manifest: manifest["makeup"].update(build="0" * 64), "needs the build"),
        (lambda manifest: manifest.update(protocol=99), "newer"),
        (lambda manifest: manifest.update(architecture="riscv64"), "made on riscv64"),
    ],
)
@pytest.mark.one_machine
def test_memory_that_cannot_run_is_refused_and_the_files_stay_usable(saved, change, reason):
    snapshot, folder = saved
    change(manifest := json.loads((folder / "manifest.json").read_text()))
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(cloche.SnapshotUnusableError, match=reason):
        Sandbox.create(snapshot=snapshot)
    assert Sandbox.create(snapshot=snapshot, memory=False).files.read("work") == b"kept"


def flip_a_bit(folder):
    with max(folder.rglob("*"), key=lambda path: path.is_file() * path.stat().st_size).open(
        "r+b"
    ) as file:
        byte = os.pread(file.fileno(), 1, place := os.fstat(file.fileno()).st_size // 2)
        os.pwrite(file.fileno(), bytes([byte[0] ^ 1]), place)


@pytest.mark.one_machine
def test_memory_with_one_wrong_byte_is_refused_and_the_files_stay_usable(saved):
    snapshot, folder = saved
    flip_a_bit(folder / "memory")
    with pytest.raises(cloche.SnapshotUnusableError, match="damaged"):
        Sandbox.create(snapshot=snapshot)
    assert Sandbox.create(snapshot=snapshot, memory=False).files.read("work") == b"kept"


@pytest.mark.one_machine
def test_damage_and_a_newer_format_are_found_before_anything_runs(saved):
    snapshot, folder = saved
    flip_a_bit(folder / "files.tar.packed")
    with pytest.raises(cloche.SnapshotUnusableError, match="damaged"):
        Sandbox.create(snapshot=snapshot, memory=False)
    (folder / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(cloche.SnapshotUnusableError, match="newer Cloche"):
        Sandbox.create(snapshot=snapshot)


def test_a_sandbox_with_a_full_disk_can_be_saved_and_forked(engine):
    box = Sandbox.create(disk_mib=32)
    assert "No space" in box.run("cat /dev/zero > all").stderr
    size = box.files.stat("all").size
    for copy in (*box.fork(), Sandbox.create(snapshot=box.snapshot(memory=False))):
        assert copy.files.stat("all").size == size
        assert copy.run(["hostname"]).stdout == copy.id + "\n"


@pytest.mark.slow
@pytest.mark.unsampled
@pytest.mark.timeout(1800)
def test_a_sandbox_with_its_memory_nearly_full_and_many_files_can_be_saved(engine):
    box = Sandbox.create(memory_mib=512)
    many = "import os\nfor i in range(60000):\n os.makedirs(f'm/{i // 200}', exist_ok=True)\n"
    box.run(["python3", "-c", many + " open(f'm/{i // 200}/{i}', 'w').write(str(i))"], check=True)
    box.run("head -c 1G /dev/urandom > large", check=True)
    hold = "import os; b = os.urandom(1 << 20) * 420; print(flush=True); input(); print(len(b))"
    next((holder := box.start(["python3", "-c", hold], stdin=True)).output())
    look = "find m -type f | wc -l; cat m/299/59999; cksum large"
    wanted, snapshot = box.run(look, check=True).stdout, box.snapshot()
    for copy in (*box.fork(), Sandbox.create(snapshot=snapshot), box):
        copy.process(holder.id).write("\n")
        assert copy.process(holder.id).wait().stdout.split() == [str(420 << 20)]
        assert copy.run(look).stdout == wanted
    assert Sandbox.create(snapshot=snapshot, memory=False).run(look).stdout == wanted


def test_a_sparse_file_larger_than_the_disk_comes_back(engine):
    box = Sandbox.create(disk_mib=16)
    write = "for i in $(seq 40); do echo $i | dd of=f bs=1000K seek=$i status=none; done"
    box.run(f"{write}; truncate -s 200M f", check=True)
    copy = Sandbox.create(snapshot=box.snapshot(memory=False))
    assert copy.run("cksum f", check=True).stdout == box.run("cksum f").stdout
