"""A guest that misbehaves harms only itself."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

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
    assert private.leftovers(machines) == []


def assert_ended(box, reason):
    eventually(lambda: Sandbox.get(box.id).state == "failed")
    assert Sandbox.get(box.id).end_reason == reason
    for call in (lambda: box.run("true"), box.files.list, box.fork, box.snapshot):
        with pytest.raises(cloche.SandboxEndedError):
            call()


def test_a_guest_that_kills_its_agent_ends_and_says_why(neighbour, private):
    before, box = private.machines(), Sandbox.create()
    box.run("kill -9 -1; sudo pkill -9 python; sudo kill -TERM 1")
    assert box.run("echo alive").stdout == "alive\n"
    with pytest.raises(cloche.SandboxEndedError):
        box.run("sudo kill -9 1; sleep 100")
    assert_ended(box, "agent_exited")
    eventually(lambda: private.machines() == before)


def test_a_guest_that_sends_garbage_is_ended(neighbour):
    box = Sandbox.create()
    with pytest.raises(cloche.SandboxEndedError, match="garbage"):
        box.run("cat /dev/urandom > /proc/1/fd/1", user="root")
    assert_ended(box, "protocol_violation")


def test_a_guest_that_stops_its_agent_can_be_deleted(neighbour):
    box = Sandbox.create()
    process = box.start("read; kill -STOP 1", user="root", stdin=True)
    process.write("\n")
    box.delete()


def test_the_hosts_memory_limit_holds_when_the_agent_does_not(neighbour):
    """cgroup v1 kills the greedy process, and v2 the whole sandbox."""
    box = Sandbox.create(memory_mib=128)
    grab = "kill -STOP 1; python3 -c \"b'x' * (2 << 30)\"; echo $?; kill -CONT 1"
    try:
        assert box.run(grab, user="root").stdout == "137\n"
    except cloche.SandboxEndedError:
        assert_ended(box, "out_of_memory")


def test_the_guest_sees_nothing_of_the_host(neighbour, private):
    assert neighbour.isolation == "gvisor"
    assert "gVisor" in neighbour.run(["dmesg"]).stdout
    assert neighbour.run(["uname", "-r"]).stdout.strip() != os.uname().release
    assert neighbour.run(["test", "-e", private.home.root], user="root").exit_code == 1
    interfaces = neighbour.files.read_text("/proc/net/dev").splitlines()[2:]
    assert [line.split(":")[0].strip() for line in interfaces] == ["lo"]


def test_a_guest_cannot_change_the_image_or_the_agent_of_another(neighbour):
    Sandbox.create().run("rm /usr/bin/tac /.cloche/agent/sudo", user="root", check=True)
    for other in (neighbour, Sandbox.create()):
        assert other.run("sudo tac /dev/null").exit_code == 0


def test_forking_a_guest_that_does_not_answer_holds_up_no_other(neighbour, private):
    box, many = Sandbox.create(), min(2 * os.cpu_count(), 32)
    box.run("(sleep 0.2; kill -STOP 1) &", user="root")
    time.sleep(1)
    with ThreadPoolExecutor() as threads:
        forking = threads.submit(box.fork, many)
        eventually(lambda: len(private.machines()) == 2 + many)
        assert neighbour.fork()[0].run("true").exit_code == 0
        assert not forking.done()
        box.delete()
        assert isinstance(forking.exception(), cloche.SandboxEndedError)
