import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import cloche
from cloche import Sandbox, Snapshot
from cloche.client import autostart

from ..support.counter import count, start_counter
from ..support.installation import delete_all
from ..support.waiting import eventually, read_until


@pytest.mark.core
def test_output_and_exit_code_arrive_though_the_server_is_killed_in_a_command(engine, private):
    box = Sandbox.create()
    line = "i=0; until [ -e stop ]; do seq $i $((i + 999)); i=$((i + 1000)); done; exit 7"
    with ThreadPoolExecutor() as threads:
        running = threads.submit(box.run, f"echo once >> starts; {line}")
        for _ in range(3):
            (process,) = eventually(box.processes)
            next(process.output(sum(len(chunk.data) for chunk in process.output(follow=False))))
            private.kill_server()
        box.files.write("stop", "")
        result = running.result()
    numbers = result.stdout.split()
    assert numbers == [str(number) for number in range(len(numbers))]
    assert (len(numbers) % 1000, result.exit_code, result.truncated) == (0, 7, False)
    assert box.files.read("starts") == b"once\n"


def test_a_command_that_ends_while_no_server_runs_keeps_its_output(engine, private):
    process = Sandbox.create().start("sleep 0.5; head -c 3M /dev/zero; echo late >&2; exit 4")
    os.kill(private.server()["pid"], signal.SIGKILL)
    time.sleep(1.5)
    assert not autostart.is_locked(private.home)
    result = process.wait()
    assert (result.stdout_bytes, result.stderr, result.exit_code) == (bytes(3 << 20), "late\n", 4)


def test_sandboxes_snapshots_and_input_outlive_a_stop(engine, install):
    installation = install("pool.size = 1")
    box = Sandbox.create(name="kept", env={"A": "b"})
    start_counter(box)
    cat, ended = box.start(["cat"], stdin=True), box.run("echo old")
    box.snapshot("saved")
    installation.cli("server", "stop")
    installation.cli("server", "status", code=1)
    assert len(installation.machines()) == 1, "the pool ends with its server"
    cat.write("new")
    read_until(cat, b"new")
    assert count(Sandbox.get("kept")) == count(Sandbox.create(snapshot="saved")) == 1
    assert box.process(ended.process_id).wait().stdout == "old\n"
    assert box.fork()[0].run("echo $A").stdout == "b\n"


def test_a_server_killed_in_an_upload_leaves_the_old_file(engine, private):
    def pieces():
        yield bytes(8 << 20)
        private.kill_server()
        yield from [bytes(1 << 20)] * 8

    box = Sandbox.create()
    box.files.write("d/f", "old")
    with pytest.raises(cloche.ServerUnavailableError):
        box.files.write("d/f", pieces())
    eventually(lambda: len(box.files.list("d")) == 1)
    assert box.files.read("d/f") == b"old"


@pytest.mark.slow
def test_a_server_killed_in_a_download_gives_an_error_and_no_short_file(private):
    box = Sandbox.create()
    box.run("head -c 100M /dev/zero > f", check=True)
    pieces = box.files.stream("f")
    next(pieces)
    private.kill_server()
    with pytest.raises(cloche.ServerUnavailableError):
        all(pieces)


def test_after_a_reboot_a_sandbox_comes_back_from_its_last_save_or_says_it_was_lost(
    engine, private
):
    box, paused, unsaved = (Sandbox.create() for _ in range(3))
    process, lost = start_counter(box), start_counter(unsaved)
    box.snapshot()
    assert count(box) == 1
    last = box.snapshot()
    assert count(box) == 2
    paused.files.write("work", "kept")
    paused.pause()
    machines = private.reboot()
    assert count(box) == 2
    assert b"count 1\ncount 2\n" in read_until(process, b"count 2\n")
    for each in (box, paused, unsaved):
        each.refresh()
    assert (box.state, "recovered" in [event.reason for event in box.events()]) == ("running", True)
    assert box.recovered_from == pytest.approx(last.created, abs=5)
    assert (paused.state, paused.files.read("work")) == ("paused", b"kept")
    assert (unsaved.state, unsaved.end_reason) == ("failed", "lost")
    assert next(lost.output()).data.startswith(b"listening")
    with pytest.raises(cloche.WrongStateError, match="reboot"):
        unsaved.resume()
    delete_all()
    assert private.leftovers(machines) == []


@pytest.mark.slow
@pytest.mark.always
@pytest.mark.timeout(3600)
def test_a_server_killed_at_any_moment_keeps_what_it_acknowledged(engine, install, rounds, seeded):
    installation = install("pool.size = 1")
    parent = Sandbox.create()
    start_counter(parent)
    saved, seen = parent.snapshot(), set()
    operations = [
        lambda: [Sandbox.create(snapshot=saved)],
        lambda: parent.fork(2),
        lambda: [Sandbox.create(snapshot=parent.snapshot())],
        lambda: Sandbox.create().delete() or [],
    ]
    with ThreadPoolExecutor() as threads:
        for _ in range(rounds):
            pid = installation.server()["pid"]
            working = threads.submit(seeded.choice(operations))
            time.sleep(seeded.random() ** 2 * (0.6 if engine == "gvisor" else 1.5))
            seen |= installation.machines()
            os.kill(pid, signal.SIGKILL)
            copies = working.result()
            assert {box.id for box in Sandbox.list()} == {box.id for box in (parent, *copies)}
            for copy in copies:
                assert count(copy) == 1
                copy.delete()
    assert count(parent) == 1
    parent.delete()
    assert {each.id for each in Snapshot.list()} == set(os.listdir(installation.home.snapshots))
    installation.cli("server", "stop")
    assert installation.leftovers(seen) == []


@pytest.mark.slow
def test_given_input_arrives_once_in_a_fork_and_after_a_restart(engine, private):
    box, data = Sandbox.create(), os.urandom(2 << 20)
    process = box.start("head -c 300000; until [ -e go ]; do sleep 0.05; done; cat", stdin=data)
    next(process.output())
    (child,) = box.fork()
    private.kill_server()
    for each in (box, child):
        each.files.write("go", "")
        assert each.process(process.id).wait().stdout_bytes == data
    eventually(lambda: not list(private.home.sandboxes.rglob("*.stdin")))


@pytest.mark.slow
def test_a_record_from_a_newer_release_stops_the_server_and_harms_nothing(private):
    box = Sandbox.create()
    private.cli("server", "stop")
    record = private.home.sandboxes / box.id / "sandbox.json"
    written = record.read_text()
    record.write_text('{"format": 99}')
    assert "newer Cloche" in private.cli("ls", code=125).stderr
    record.write_text(written)
    assert box.run("echo alive").stdout == "alive\n"


def test_a_record_that_a_power_cut_emptied_gives_a_lost_sandbox(private):
    box = Sandbox.create()
    private.cli("server", "stop")
    (private.home.sandboxes / box.id / "sandbox.json").write_text("")
    assert "lost" in private.cli("show", box.id).stdout
    with pytest.raises(cloche.SandboxEndedError):
        box.run("true")
    box.delete()
    assert private.leftovers() == []


def test_a_damaged_template_is_made_again(engine, private):
    Sandbox.create()
    for path in private.home.templates.glob("*/*"):
        path.unlink()
        path.write_text("rot")
    with ThreadPoolExecutor() as threads:
        codes = threads.map(lambda _: Sandbox.create().run("true").exit_code, range(3))
    assert list(codes) == [0, 0, 0]


@pytest.mark.slow
def test_a_time_out_fires_while_no_server_reads_the_output(engine, private):
    box = Sandbox.create()
    process = box.start("sleep 0.5; head -c 3M /dev/zero & sleep 4; touch late", timeout=2.5)
    private.cli("server", "stop")
    time.sleep(6)
    assert process.wait().end_reason == "timeout"
    assert box.run("test -e late").exit_code == 1
