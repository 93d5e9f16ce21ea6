import hashlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import cloche
from cloche import Sandbox

from ..support.counter import count, count_patiently, start_counter
from ..support.waiting import eventually, read_until

IDENTITY = (
    "hostname; cat /etc/machine-id /proc/sys/kernel/random/boot_id; head -c16 /dev/urandom|od"
)


@pytest.mark.core
def test_fork_keeps_running_processes_and_each_copy_goes_its_own_way(box):
    start_counter(box)
    box.files.write("f", "parent")
    assert count(box) == 1
    first, second = box.fork(2)
    first.files.write("f", "first")
    assert [count(first), count(first), count(second), count(box)] == [2, 3, 2, 2]
    assert [each.files.read("f") for each in (first, second, box)] == [b"first", *[b"parent"] * 2]
    assert (first.parent_id, first.isolation) == (box.id, box.isolation)


def test_a_fork_has_the_state_of_now_and_not_of_the_last_snapshot(box):
    start_counter(box)
    box.snapshot()
    box.files.write("later", str(count(box)))
    (child,) = box.fork()
    assert (count(child), child.files.read("later")) == (2, b"1")


def test_writes_survive_generations_of_forks_whose_parents_are_deleted(box):
    start_counter(box)
    for generation in range(1, 6):
        box.run(f"echo {generation} >> log", check=True)
        assert count(box) == generation
        with box:
            (box,) = box.fork()
    assert box.files.read("log") == b"1\n2\n3\n4\n5\n"


@pytest.mark.core
def test_a_copy_inherits_running_commands_with_their_output_and_input(box):
    process = box.start("echo before; read word; echo $word; exit 3", stdin=True)
    terminal = box.start("read word; stty size", pty=True, rows=11, cols=22)
    read_until(process, b"before")
    for each in (*box.fork(2), box):
        each.process(process.id).write(each.id + "\n")
        result = each.process(process.id).wait()
        assert (result.stdout, result.exit_code) == (f"before\n{each.id}\n", 3)
        each.process(terminal.id).write("\n")
        assert "11 22" in each.process(terminal.id).wait().stdout


def test_a_fork_in_the_middle_of_output_loses_and_repeats_nothing(box):
    process = box.start("i=0; while [ ! -e stop ]; do seq $i $((i + 9999)); i=$((i + 10000)); done")
    next(process.output())
    for each in (*box.fork(), box):
        each.files.write("stop", "")
        numbers = each.process(process.id).wait().stdout.split()
        assert numbers == [str(number) for number in range(len(numbers))]
        assert len(numbers) % 10000 == 0


@pytest.mark.core
def test_clones_differ_in_identity_and_randomness(box):
    waiting = box.start(["python3", "-c", "import os; input(); print(os.urandom(8))"], stdin=True)
    everyone = [box, *box.fork(2), Sandbox.create()]
    answers = [each.run(IDENTITY, check=True).stdout.splitlines()[:4] for each in everyone]
    assert [lines[0] for lines in answers] == [each.id for each in everyone]
    assert len({line for lines in answers for line in lines}) == 4 * len(everyone)
    drawn = set()
    for each in everyone[:3]:
        each.process(waiting.id).write("\n")
        drawn.add(each.process(waiting.id).wait().stdout)
        each.run("getent hosts $(hostname)", check=True)
    assert len(drawn) == 3


def test_fifos_in_place_of_its_identity_do_not_hang_a_clone(box):
    box.run("cd /etc; rm hosts machine-id; mkfifo hosts machine-id", user="root", check=True)
    (child,) = box.fork()
    assert child.run(["uname", "-n"]).stdout == f"{child.id}\n"


@pytest.mark.core
def test_a_clones_clock_is_right(box):
    snapshot = box.snapshot()
    time.sleep(1.5)
    clone = Sandbox.create(snapshot=snapshot)
    before, told, after = time.time(), float(clone.run(["date", "+%s.%N"]).stdout), time.time()
    assert before - 0.25 < told < after + 0.25


def test_connections_inside_the_sandbox_go_on_in_a_copy(box):
    source = """
import socket
listener = socket.create_server(("127.0.0.1", 0))
near, far = socket.create_connection(listener.getsockname()), listener.accept()[0]
near.send(b"in flight "); print("ready", flush=True); input(); near.send(b"after"); near.close()
print(far.makefile().read())
"""
    read_until(process := box.start(["python3", "-c", source], stdin=True), b"ready")
    inherited = box.fork()[0].process(process.id)
    inherited.write("\n")
    assert inherited.wait().stdout == "ready\nin flight after\n"


def test_a_transfer_goes_on_in_the_parent_and_is_dropped_in_the_copy(box):
    block, halfway, forked = os.urandom(2 << 20), threading.Event(), threading.Event()

    def pieces():
        yield block
        halfway.set()
        assert forked.wait(60)
        yield block

    with ThreadPoolExecutor() as threads:
        writing = threads.submit(box.files.write, "d/f", pieces())
        assert halfway.wait(60)
        eventually(lambda: box.run("ls -A d").stdout)
        (child,) = box.fork()
        forked.set()
        writing.result()
    assert box.run("sha256sum d/f").stdout.startswith(hashlib.sha256(block * 2).hexdigest())
    eventually(lambda: child.files.list("d") == [])


def test_forks_and_commands_at_the_same_time_all_succeed(box):
    start_counter(box)
    with ThreadPoolExecutor(6) as threads:
        forks = [threads.submit(box.fork, 2) for _ in range(3)]
        counts = [threads.submit(count_patiently, box) for _ in range(12)]
    assert sorted(each.result() for each in counts) == list(range(1, 13))
    assert all(count(child) >= 1 for each in forks for child in each.result())


def test_a_time_out_still_fires_in_a_copy(box):
    process = box.start(["sleep", "1000"], timeout=3)
    assert box.fork()[0].process(process.id).wait().end_reason == "timeout"


def test_a_count_out_of_range_is_refused(box):
    for wrong in (0, -1, 257, "2"):
        with pytest.raises(cloche.InvalidArgumentError, match="count"):
            box.fork(wrong)


def test_the_c_library_still_runs_after_its_mappings_were_dropped(box):
    """getcwd has an instruction that straddles two pages: see guest/gvisor/shadow.py."""
    source = """
    #include <sys/syscall.h>
    #include <unistd.h>
    int main(void) {
        getcwd(0, 0);
        syscall(SYS_write, 1, "ready", 5);
        syscall(SYS_read, 0, &(char){0}, 1);
        return !getcwd(0, 0);
    }
    """
    box.run("cc -w -Wl,-z,now -xc -", stdin=source, check=True)
    read_until(process := box.start(["./a.out"], stdin=True), b"ready")
    for each in (*box.fork(), box):
        each.process(process.id).close_stdin()
        assert each.process(process.id).wait().exit_code == 0
