import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import cloche
from cloche import Sandbox, Snapshot

from ..support.counter import count, start_counter
from ..support.waiting import eventually, read_until, state_of

SLOW_TO_SAVE = 120


def changes(box):
    return [(event.state, event.reason) for event in box.events()][2:]


@pytest.mark.core
def test_a_paused_sandbox_holds_no_machine_and_wakes_with_its_processes(engine, private):
    box = Sandbox.create()
    process, cat = start_counter(box), box.start(["cat"], stdin=True)
    for number in (1, 2):
        box.run(f"echo {number} >> log", check=True)
        machines = private.machines()
        box.pause()
        box.pause()
        assert (box.state, private.machines()) == ("paused", set())
        assert [each for each in private.leftovers(machines) if box.id not in each] == []
        assert count(box) == number
    cat.write("still here")
    read_until(cat, b"still here")
    assert read_until(process, b"count 2\n") == b"listening\ncount 1\ncount 2\n"
    assert box.run("cat log; hostname").stdout == f"1\n2\n{box.id}\n"
    assert abs(float(box.run("date +%s.%N").stdout) - time.time()) < 5


def test_looking_wakes_nothing_and_those_who_need_the_guest_share_one_wake(box):
    process = start_counter(box)
    box.pause()
    assert [each.id for each in Sandbox.list(state="paused")] == [box.id]
    assert next(box.process(process.id).output(follow=False)).data.startswith(b"listening")
    snapshot = box.snapshot()
    assert (len(box.processes()), state_of(box)) == (1, "paused")
    with ThreadPoolExecutor(6) as threads:
        assert sorted(threads.map(lambda _: count(box), range(6))) == [1, 2, 3, 4, 5, 6]
    assert changes(box) == [("paused", "requested"), ("running", "woken")]
    assert count(Sandbox.create(snapshot=snapshot)) == 1


def test_a_command_that_is_awaited_across_a_pause_gives_all_its_output(box):
    with ThreadPoolExecutor() as threads:
        running = threads.submit(box.run, "echo a; until [ -e go ]; do sleep 0.1; done; echo b")
        next(eventually(box.processes)[0].output())
        box.pause()
        box.files.write("go", "")
        assert (running.result().stdout, running.result().exit_code) == ("a\nb\n", 0)


@pytest.mark.slow
def test_a_stopped_sandbox_keeps_its_files_and_comes_back_at_another_size(engine):
    box = Sandbox.create(env={"A": "b"}, memory_mib=256, disk_mib=64)
    process = start_counter(box)
    box.run("head -c 20M /dev/urandom > work", check=True)
    wanted = box.run("cksum work; echo $A").stdout
    with pytest.raises(cloche.WrongStateError, match="running") as raised:
        box.resume(memory_mib=512)
    assert "Stop it" in raised.value.hint
    box.stop()
    with pytest.raises(cloche.WrongStateError, match="stopped"):
        box.pause()
    with pytest.raises(cloche.DiskFullError):
        box.resume(disk_mib=16)
    assert (state_of(box), box.process(process.id).end_reason) == ("stopped", "sandbox_stopped")
    box.resume(memory_mib=512, disk_mib=128)
    assert (box.state, box.memory_mib, box.disk_mib) == ("running", 512, 128)
    assert box.run("cksum work; echo $A; pgrep python").stdout == wanted
    assert int(box.run("awk '/MemTotal/ {print $2}' /proc/meminfo").stdout) > 300 << 10
    box.run("head -c 80M /dev/zero > more", check=True)


def test_a_stopped_sandbox_moves_to_the_other_engine_and_back(microvm):
    box = Sandbox.create(engine="gvisor")
    for engine in ("microvm", "gvisor"):
        box.run(f"echo {engine} >> log", check=True)
        box.stop()
        box.resume(engine=engine)
        assert box.engine == engine
    assert box.files.read("log") == b"microvm\ngvisor\n"


def test_a_server_and_a_silent_connection_do_not_keep_a_sandbox_awake(box):
    start_counter(box)
    hold = "import socket as s; a = s.create_server(('127.0.0.1', 7001))"
    hold += "; b = s.create_connection(('127.0.0.1', 7001)); print('held', flush=True); input()"
    read_until(box.start(["python3", "-c", hold], stdin=True), b"held")
    box.update(idle_timeout=1)
    eventually(lambda: state_of(box) == "paused", SLOW_TO_SAVE)
    assert (box.state_reason, count(box)) == ("idle", 1)


def test_an_awaited_command_or_a_busy_cpu_keeps_a_sandbox_awake(engine):
    awaited, busy = Sandbox.create(), Sandbox.create()
    process = busy.start("while :; do :; done")
    with ThreadPoolExecutor() as threads:
        sleeping = threads.submit(awaited.run, "sleep 4")
        eventually(awaited.processes)
        for each in (awaited, busy):
            each.update(idle_timeout=1)
        sleeping.result()
    assert changes(awaited) == changes(busy) == []
    process.kill()
    eventually(lambda: state_of(awaited) == state_of(busy) == "paused", SLOW_TO_SAVE)


@pytest.mark.slow
def test_a_lifetime_can_be_changed_and_fires_after_a_restart(private):
    gone, stopped, spared = (Sandbox.create(lifetime=600) for _ in range(3))
    deadline = gone.expires_at
    gone.run("true")
    assert Sandbox.get(gone.id).expires_at == deadline
    stopped.files.write("work", "kept")
    spared.update(lifetime=2)
    spared.update(lifetime=False)
    stopped.update(lifetime=1, on_expiry="stop")
    gone.update(lifetime=1)
    private.kill_server()
    eventually(lambda: [box.state for box in Sandbox.list()] == ["stopped", "running"])
    with pytest.raises(cloche.SandboxNotFoundError, match="lifetime"):
        gone.run("true")
    assert (stopped.files.read("work"), changes(stopped)[-2][1]) == (b"kept", "lifetime")
    assert [box.expires_at for box in Sandbox.list()] == [None, None]


def test_under_memory_pressure_the_idle_sleep_before_a_create_is_refused(install):
    total_mib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    limits = f"limits.memory_overcommit = {600 / total_mib}"
    install(f"pool.size = 0\n{limits}\nlifecycle.sleep_under_pressure_after = 0.1")
    busy, idle = Sandbox.create(memory_mib=256), Sandbox.create(memory_mib=256)
    busy.start("while :; do :; done")
    start_counter(idle)
    time.sleep(0.2)
    Sandbox.create(memory_mib=256).start("while :; do :; done")
    assert (changes(idle), changes(busy)) == ([("paused", "memory_pressure")], [])
    with pytest.raises(cloche.CapacityError):
        count(idle)
    busy.delete()
    assert count(idle) == 1


def test_a_pause_whose_memory_is_damaged_is_refused_and_its_files_come_back(box, shared):
    box.files.write("work", "kept")
    box.pause()
    (memory,) = (shared.home.sandboxes / box.id).glob("saved.*/memory")
    with max(memory.iterdir(), key=lambda path: path.stat().st_blocks).open("r+b") as file:
        file.write(b"rot")
    with pytest.raises(cloche.SnapshotUnusableError, match="damaged") as raised:
        box.run("true")
    assert "Stop" in raised.value.hint
    box.stop()
    assert box.files.read("work") == b"kept"


def test_automatic_snapshots_are_kept_by_count_and_age_and_go_with_their_sandbox(box):
    def automatic():
        return [each for each in Snapshot.list(box.id) if each.automatic and each.size_bytes]

    own, seen = box.snapshot(memory=False), set()
    box.update(auto_snapshots={"interval": 1, "keep": 1, "memory": False})
    eventually(lambda: seen.update(each.id for each in automatic()) or len(seen) == 2, SLOW_TO_SAVE)
    eventually(lambda: len(automatic()) == 1)
    box.update(auto_snapshots={"interval": 1, "max_age": 2})
    aging = eventually(lambda: [each for each in automatic() if each.expires_at], SLOW_TO_SAVE)[0]
    box.update(auto_snapshots=False)
    eventually(lambda: aging.id not in [each.id for each in automatic()])
    assert automatic()
    box.delete()
    assert [each.id for each in Snapshot.list()] == [own.id]
