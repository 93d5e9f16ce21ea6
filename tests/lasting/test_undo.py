import subprocess

import pytest

import cloche
from cloche import Sandbox

from ..support.counter import count, start_counter
from ..support.waiting import read_until, state_of

BEFORE = r"""
set -e; sudo true; mkdir -p w/old; cd w
seq 20 > text; echo same > same; echo x > mode; echo x > old/f; printf 'a\0' > binary
"""
AFTER = r"""
set -e; cd w
sed -i 's/^7$/seven/' text; touch same; chmod +x mode; rm -r old; printf 'b\0' > binary
printf 'no end' > 'new file'; ln -s text link; sudo rm /usr/bin/unzip
"""


def test_a_diff_lists_what_was_added_changed_and_removed_with_a_patch(box, tmp_path):
    box.run(BEFORE, check=True)
    snapshot, top = box.snapshot(memory=False), box.run("cd w; pwd").stdout.strip()
    (tmp_path / "text").write_bytes(box.files.read("w/text"))
    box.run(AFTER, check=True)
    found = {each.path.removeprefix(f"{top}/"): each for each in box.diff(snapshot, patch=True)}
    assert {path: each.change for path, each in found.items() if not path.startswith("/run")} == {
        "binary": "changed",
        "link": "added",
        "mode": "changed",
        "new file": "added",
        "old": "removed",
        "old/f": "removed",
        "text": "changed",
        "/usr/bin/unzip": "removed",
    }
    assert (found["binary"].patch, found["link"].kind) == (None, "symlink")
    subprocess.run(["patch", tmp_path / "text"], input=found["text"].patch.encode(), check=True)
    assert (tmp_path / "text").read_bytes() == box.files.read("w/text")
    box.pause()
    assert [(c.path, c.patch) for c in box.diff(snapshot, f"{top}/text")] == [(f"{top}/text", None)]
    assert state_of(box) == "paused"


@pytest.mark.core
def test_a_rewind_puts_the_same_sandbox_back_with_its_memory(engine):
    box = Sandbox.create(name="same")
    process = start_counter(box)
    assert count(box) == 1
    snapshot = box.snapshot()
    box.run("echo later > file", check=True)
    later = box.start("sleep 1000")
    assert count(box) == 2
    box.rewind(snapshot)
    snapshot.delete()
    assert (box.state, box.state_reason, Sandbox.get("same").id) == ("running", "rewound", box.id)
    assert box.run("hostname; ls file; pgrep sleep").stdout == f"{box.id}\n"
    assert box.process(later.id).end_reason == "sandbox_rewound"
    assert [count(box), count(box)] == [2, 3]
    assert read_until(process, b"count 3\n") == b"listening\ncount 1\ncount 2\ncount 3\n"


def test_a_sandbox_that_rests_or_has_failed_can_be_rewound(box, sabotage):
    start_counter(box)
    box.files.write("work", "then")
    snapshot = box.snapshot()
    box.files.write("work", "now")
    box.stop()
    box.rewind(snapshot)
    assert count(box) == 1
    with pytest.raises(cloche.SandboxEndedError):
        box.run(sabotage.kill, user="root")
        box.run("sleep 20")
    box.rewind(snapshot, memory=False)
    assert box.run("cat work; pgrep python").stdout == "then"


def test_a_rewind_that_cannot_be_done_changes_nothing(box):
    start_counter(box)
    with pytest.raises(cloche.SnapshotNotFoundError):
        box.rewind("nosuch")
    with pytest.raises(cloche.SnapshotUnusableError, match="files alone"):
        box.rewind(box.snapshot(memory=False), memory=True)
    other = Sandbox.create(volumes={"/data": cloche.Volume.create("v", size_mib=16)})
    with pytest.raises(cloche.InvalidArgumentError, match="other mounts"):
        box.rewind(other.snapshot(memory=False))
    assert count(box) == 1


def test_a_snapshot_stores_only_what_changed_and_needs_no_other(box):
    box.run("head -c 24M /dev/urandom > large", check=True)
    first = box.snapshot(memory=False)
    box.run("head -c 100K /dev/urandom | dd of=large bs=1M seek=9 conv=notrunc; echo > a")
    second = box.snapshot(memory=False)
    assert second.added_bytes < 1 << 20 < 24 << 20 < min(first.added_bytes, second.size_bytes)
    box.snapshot()
    box.pause()
    assert box.snapshot().added_bytes < 20 << 20
    first.delete()
    copy = Sandbox.create(snapshot=second)
    assert copy.run("cksum large").stdout == box.run("cksum large").stdout
