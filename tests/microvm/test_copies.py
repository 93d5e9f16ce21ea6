"""Memory and disks are shared, and yet each copy is its own."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cloche import Sandbox
from cloche.engines.microvm.disk import MAX_LAYERS
from cloche.system.checksums import checksum
from cloche.system.processes_unsafe import private_bytes

from ..support.waiting import eventually, read_until

HOLD = "import os; b = os.urandom(1 << 20) * 200; print('held', flush=True); input(); print(len(b))"
# Fills pages with a number or with zeros, and writes the number past the guest's page cache.
CHURN = """
import mmap, os, select
memory, block, size = mmap.mmap(-1, 24 << 20), mmap.mmap(-1, 4096), 1 << 20
fd = os.open("f", os.O_RDWR | os.O_CREAT | os.O_DIRECT)
fills, turn = [0] * 24, 0
print("ready", flush=True)
while not select.select([0], [], [], 0)[0]:
    turn += 1
    fills[place := turn % 24] = turn // 24 % 2 * (turn % 251)
    memory[place * size : (place + 1) * size] = bytes([fills[place]]) * size
    block[:8] = turn.to_bytes(8)
    os.pwritev(fd, [block], turn * 4096)
    assert all(memory[i * size : (i + 1) * size : 4096] == bytes([n]) * 256 for i, n in enumerate(fills))
    scratch = bytearray(2 << 20)
for number in range(1, turn + 1):
    assert os.preadv(fd, [block], number * 4096) and int.from_bytes(block[:8]) == number
print("whole")
"""  # noqa: E501


@pytest.mark.core
@pytest.mark.slow
def test_clones_share_memory_until_they_change_it_and_freed_memory_goes_back(box, qemu_of):
    read_until(process := box.start(["python3", "-c", HOLD], stdin=True), b"held")
    parent, (child,) = qemu_of(box)[0], box.fork()
    assert private_bytes(parent) > 200 << 20 > 2 * private_bytes(qemu_of(child)[0])
    mapped = f"/proc/{parent}/fd/0"
    before = os.stat(mapped).st_blocks, checksum(Path(mapped))
    for each in (box, child):
        each.process(process.id).write("\n")
        assert each.process(process.id).wait().stdout == f"held\n{200 << 20}\n"
    eventually(lambda: private_bytes(parent) < 100 << 20, 60)
    assert (os.stat(mapped).st_blocks, checksum(Path(mapped))) == before


@pytest.mark.core
def test_a_busy_parents_memory_and_disk_are_copied_at_one_instant(box):
    read_until(process := box.start(["python3", "-c", CHURN], stdin=True), b"ready")
    (child,) = box.fork()
    (grandchild,) = child.fork()
    for each in (box, child, grandchild):
        each.process(process.id).write("\n")
    for each in (box, child, grandchild):
        assert each.process(process.id).wait(check=True).stdout == "ready\nwhole\n"


def test_a_program_that_grows_during_forks_is_neither_killed_nor_damaged(microvm):
    box = Sandbox.create(memory_mib=512)
    check = "import os; p = os.urandom(1 << 20); assert (p * 380).count(p) == 380"
    process = box.start(f"while [ ! -e stop ]; do python3 -c '{check}' || exit; done")
    for _ in range(8):
        box.fork()[0].delete()
    (child,) = box.fork()
    for each in (box, child):
        each.files.write("stop", "")
        assert each.process(process.id).wait().exit_code == 0


@pytest.mark.unsampled
def test_a_parent_of_many_forks_keeps_its_files_in_few_layers(box, qemu_of):
    box.run("head -c 20M /dev/urandom > large; cp large gone; sync; rm gone", check=True)
    first, digest = box.fork()[0], box.run("cksum large").stdout
    for number in range(2 * MAX_LAYERS):
        box.run(f"echo {number} >> log; sync", check=True)
        box.fork()[0].delete()
        assert len(list(qemu_of(box)[1].glob("disk.*"))) <= MAX_LAYERS
    look = "echo 3 | sudo tee /proc/sys/vm/drop_caches > /dev/null; cksum large; cat log"
    lines = "".join(f"{number}\n" for number in range(2 * MAX_LAYERS))
    assert [each.run(look).stdout for each in (box, *box.fork())] == [digest + lines] * 2
    assert first.run(look).stdout == digest


def test_a_fork_copies_no_disk_and_deleted_files_free_the_hosts(box, qemu_of):
    def used(each):
        return {
            path.stat().st_ino: path.stat().st_blocks * 512
            for path in qemu_of(each)[1].glob("disk.*")
        }

    box.run("head -c 40M /dev/urandom > f; sync", check=True)
    (child,) = box.fork()
    shared = used(box).keys() & used(child).keys()
    assert sum(used(child)[inode] for inode in shared) > 40 << 20
    child.run("cp f g; sync", check=True)
    before = sum(used(child).values())
    child.run("rm g; sync", check=True)
    eventually(lambda: sum(used(child).values()) < before - (35 << 20))


@pytest.mark.core
def test_a_parents_clock_is_right_after_it_stood_still(box):
    box.run("date -s '-1 hour'", user="root", check=True)
    box.fork()
    eventually(lambda: abs(float(box.run(["date", "+%s.%N"]).stdout) - time.time()) < 0.25)


@pytest.mark.always
def test_a_server_killed_while_it_saves_leaves_the_guest_running(microvm, private, qemu_of):
    box = Sandbox.create()
    with ThreadPoolExecutor() as threads:
        for _ in range(3):
            server = private.server()["pid"]
            forking = threads.submit(box.fork)
            eventually(lambda: list(private.home.scratch.glob("*/memory/state")))
            # QEMU then gets as far as stopping the guest, and waits for the switch of its disk.
            time.sleep(0.15)
            os.kill(server, signal.SIGKILL)
            forking.result()[0].run("echo x >> f; sync", check=True)
            box.run("echo x >> f; sync", check=True)
    assert box.files.read("f") == b"x\n" * 3
