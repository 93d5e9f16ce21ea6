import pytest

import cloche
from cloche import Sandbox

from ..support.waiting import eventually

GREEDY = ["python3", "-c", "held = []\nwhile True: held.append(b'x' * (8 << 20))"]


@pytest.fixture(params=["new", "forked"])
def small(request, engine):
    box = Sandbox.create(cpus=1, memory_mib=256, disk_mib=64)
    return box if request.param == "new" else box.fork()[0]


@pytest.mark.core
def test_nproc_free_and_df_show_the_sandboxs_own_size(small):
    assert small.run(["nproc"]).stdout == "1\n"
    assert small.run(["free", "-m"]).stdout.splitlines()[1].split()[1] == "256"
    assert small.run(["df", "-m", "--output=size", "."]).stdout.split()[1] == "64"


@pytest.mark.core
def test_running_out_of_memory_kills_the_greedy_command_alone_and_says_so(small):
    bystander = small.start(["cat"], stdin=True)
    for _ in range(2):
        result = small.run(GREEDY)
        assert (result.end_reason, result.exit_code) == ("out_of_memory", 137)
    bystander.close_stdin()
    assert bystander.wait().exit_code == 0


@pytest.mark.slow
def test_files_take_disk_and_not_memory(engine):
    box = Sandbox.create(memory_mib=128)
    box.run("head -c 700M /dev/zero > /tmp/large && cksum /tmp/large", check=True)
    assert box.run(["python3", "-c", "b'x' * (60 << 20)"]).exit_code == 0


def test_a_full_disk_is_an_error_and_can_be_mended(small):
    small.files.write("kept", "old")
    assert "No space left" in small.run("cat /dev/zero > /tmp/all").stderr
    with pytest.raises(cloche.DiskFullError, match="kept") as raised:
        small.files.write("kept", bytes(8 << 20))
    assert "disk_mib" in raised.value.hint
    assert [(each.name, each.size) for each in small.files.list() if each.name[0] != "."] == [
        ("kept", 3)
    ]
    small.files.remove("/tmp/all")
    small.files.write("kept", bytes(8 << 20))


def test_full_shared_memory_leaves_room_for_commands(small):
    assert "No space left" in small.run("cat /dev/zero > /dev/shm/all").stderr
    assert small.run("sleep 0.3; rm /dev/shm/all").exit_code == 0


@pytest.mark.slow
def test_a_fork_bomb_is_held_and_can_be_ended(engine, install):
    install("pool.size = 0\nlimits.processes = 128")
    box, neighbour = Sandbox.create(memory_mib=512), Sandbox.create()
    bomb = box.start("f() { f | f & }; f; sleep 1000")
    assert neighbour.run("echo fine").stdout == "fine\n"
    eventually(lambda: b"fork" in b"".join(each.data for each in bomb.output(follow=False)))
    bomb.kill()
    assert bomb.wait().exit_code != 0
    eventually(lambda: box.run("pgrep -c bash; true").stdout == "1\n")
