"""A guest that misbehaves harms only itself."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cloche
from cloche import Sandbox

from ..support.waiting import eventually


@pytest.fixture
def neighbour(engine, private):
    """It must be unharmed after the test, and then nothing may be left."""
    box = Sandbox.create()
    process = box.start(["cat"], stdin=True)
    yield box
    process.write("unharmed")
    process.close_stdin()
    assert process.wait().stdout == "unharmed"
    machines = private.machines()
    for each in Sandbox.list():
        each.delete()
    # A fork's checkpoint is removed a moment after its answer.
    eventually(lambda: not any(private.home.scratch.glob("*")), deadline=5)
    assert private.leftovers(machines) == []


def assert_ended(box, reason):
    eventually(lambda: Sandbox.get(box.id).state == "failed")
    assert Sandbox.get(box.id).end_reason == reason
    for call in (lambda: box.run("true"), box.files.list, box.fork, box.snapshot):
        with pytest.raises(cloche.SandboxEndedError):
            call()


def test_a_guest_that_kills_its_agent_ends_and_says_why(neighbour, private, sabotage):
    before, box = private.machines(), Sandbox.create()
    box.run("kill -9 -1; sudo pkill -9 python; sudo kill -TERM 1")
    assert box.run("echo alive").stdout == "alive\n"
    with pytest.raises(cloche.SandboxEndedError):
        box.run(f"{sabotage.kill}; sleep 100", user="root")
    assert_ended(box, "agent_exited")
    eventually(lambda: private.machines() == before)


@pytest.mark.core
def test_a_guest_that_sends_garbage_is_ended(neighbour, sabotage):
    box = Sandbox.create()
    with pytest.raises(cloche.SandboxEndedError, match="garbage"):
        box.run(sabotage.garbage, user="root")
    assert_ended(box, "protocol_violation")


def test_a_guest_that_stops_its_agent_can_be_deleted(neighbour, sabotage):
    box = Sandbox.create()
    process = box.start(f"read; {sabotage.stop}", user="root", stdin=True)
    process.write("\n")
    box.delete()


def test_the_hosts_memory_limit_holds_when_the_agent_does_not(neighbour, sabotage):
    """The greedy process is killed, or under gVisor on cgroup v2 the whole sandbox."""
    box = Sandbox.create(memory_mib=128)
    greedy = box.start("until [ -e /tmp/go ]; do sleep 0.05; done; python3 -c \"b'x' * (2 << 30)\"")
    until_dead = f"while grep -q . /proc/{greedy.pid}/cmdline; do sleep 0.1; done"
    try:
        box.run(f"{sabotage.stop}; touch /tmp/go; {until_dead}; {sabotage.go_on}", user="root")
        assert greedy.wait().exit_code == 137
    except cloche.SandboxEndedError:
        assert_ended(box, "out_of_memory")


def test_the_guest_sees_nothing_of_the_host(neighbour, private, engine):
    isolations, kernel, own = {
        "gvisor": (["gvisor"], "gVisor", ["lo"]),
        "microvm": (["kvm", "emulated"], "-cloud-", ["lo", "eth0"]),
    }[engine]
    assert neighbour.isolation in isolations
    assert kernel in neighbour.run(["dmesg"], user="root").stdout
    assert neighbour.files.read_text("/proc/cmdline") != Path("/proc/cmdline").read_text()
    assert neighbour.run(["test", "-e", private.home.root], user="root").exit_code == 1
    interfaces = neighbour.files.read_text("/proc/net/dev").splitlines()[2:]
    assert [line.split(":")[0].strip() for line in interfaces] == own


def test_a_guest_cannot_change_the_image_or_the_agent_of_another(neighbour):
    Sandbox.create().run("rm /usr/bin/tac /.cloche/agent/sudo", user="root", check=True)
    for other in (neighbour, Sandbox.create()):
        assert other.run("sudo tac /dev/null").exit_code == 0


def test_forking_a_guest_that_does_not_answer_holds_up_no_other(neighbour, private, sabotage):
    box, many = Sandbox.create(), min(2 * os.cpu_count(), 32)
    box.run(f"(sleep 0.2; {sabotage.stop}) &", user="root")
    time.sleep(1)
    with ThreadPoolExecutor() as threads:
        forking = threads.submit(box.fork, many)
        eventually(lambda: len(private.machines()) == 2 + many)
        assert neighbour.fork()[0].run("true").exit_code == 0
        assert not forking.done()
        box.delete()
        assert isinstance(forking.exception(), cloche.SandboxEndedError)
