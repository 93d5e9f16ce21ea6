import os
import signal

import pytest

import cloche
from cloche import Sandbox

from ..support.waiting import eventually, read_until

PANIC = "echo c > /proc/sysrq-trigger"


def ended(box):
    eventually(lambda: Sandbox.get(box.id).state == "failed")
    box.refresh()
    return box.end_reason, box.end_detail


@pytest.mark.core
@pytest.mark.parametrize(
    ("line", "reason", "last_words"),
    [
        (PANIC, "kernel_panic", "Kernel panic - not syncing: sysrq triggered crash"),
        ("poweroff -f", "powered_off", "reboot: Power down"),
        ("reboot -f", "powered_off", "reboot: Restarting system"),
    ],
)
def test_a_guest_that_goes_down_fails_waiting_calls_with_its_last_words(
    box, line, reason, last_words
):
    waiting = box.start(["sleep", "1000"])
    with pytest.raises(cloche.SandboxEndedError, match=last_words):
        box.run(f"{line}; sleep 1000", user="root")
    with pytest.raises(cloche.SandboxEndedError):
        waiting.wait()
    assert ended(box)[0] == reason and last_words in box.end_detail


@pytest.mark.core
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_qemu_ends_its_sandbox_alone(box, qemu_of, number):
    (child,) = box.fork()
    waiting = box.start("echo last words > /dev/console; echo said; sleep 1000", user="root")
    read_until(waiting, b"said")
    pid, folder = qemu_of(box)
    os.kill(pid, number)
    with pytest.raises(cloche.SandboxEndedError, match="QEMU was killed"):
        waiting.wait()
    assert ended(box)[0] == "engine_exited" and "last words" in box.end_detail
    eventually(lambda: not folder.exists())
    assert child.run("echo fine").stdout == "fine\n"


def test_a_flooded_console_is_kept_short_and_harmless_and_outlives_the_server(microvm, private):
    box = Sandbox.create()
    flood = r"yes $'\e[2J flood' | head -c 300K > /dev/console"
    with pytest.raises(cloche.SandboxEndedError):
        box.run(f"{flood}; poweroff -f", user="root")
    _, detail = ended(box)
    assert r"\x1b[2J flood" in detail and "\x1b" not in detail and len(detail) <= 4000
    private.cli("server", "stop")
    assert "Power down" in private.cli("show", box.id).stdout
    assert "Power down" in private.cli("exec", box.id, "true", code=125).stderr


def test_a_server_starts_though_a_qemu_does_not_answer(microvm, private, qemu_of):
    stuck, other = Sandbox.create(), Sandbox.create()
    pid, _ = qemu_of(stuck)
    os.kill(pid, signal.SIGSTOP)
    private.cli("server", "stop")
    assert other.run("echo fine").stdout == "fine\n"
    os.kill(pid, signal.SIGCONT)
    assert stuck.fork()[0].run("echo back").stdout == "back\n"


def test_a_tmpfs_that_takes_all_the_memory_is_named_as_the_cause(microvm):
    """Whether the kernel finds a command to kill, or only the agent, is a matter of timing."""
    box, line = Sandbox.create(memory_mib=128), "cat /dev/zero >> /mnt/f"
    box.run("mount -t tmpfs -o size=1G t /mnt", user="root", check=True)
    try:
        for _ in range(12):
            assert box.run(line, user="root").end_reason == "out_of_memory"
    except cloche.SandboxEndedError:
        assert ended(box)[0] == "out_of_memory"
    else:
        box.files.remove("/mnt/f")
        assert box.run("echo fine").stdout == "fine\n"
