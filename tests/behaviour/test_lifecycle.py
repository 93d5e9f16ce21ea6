import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import cloche
from cloche import Sandbox
from cloche.system.processes_unsafe import birth, children_of

from ..support.waiting import eventually


def test_sandboxes_are_found_by_id_name_and_tags(engine):
    named = Sandbox.create(name="my.box-1", tags={"job": "a=b", "x.y/z": "'\"é"})
    other = Sandbox.create(tags={"job": "c"})
    assert (named.state, named.engine) == ("running", engine)
    assert Sandbox.get("my.box-1").id == Sandbox.get(named.id).id == named.id
    assert [box.id for box in Sandbox.list()] == [named.id, other.id]
    assert [box.id for box in Sandbox.list({"job": "a=b", "x.y/z": "'\"é"})] == [named.id]
    assert Sandbox.list({"job": "%"}) == []
    with pytest.raises(cloche.NameTakenError):
        Sandbox.create(name="my.box-1")


def test_a_with_block_deletes_and_frees_the_name(engine):
    with Sandbox.create(name="once") as box:
        box.files.write("/tmp/secret", "x")
    with pytest.raises(cloche.SandboxNotFoundError):
        box.run("true")
    box.delete()
    assert Sandbox.create(name="once").files.list("/tmp") == []


def test_get_or_create_from_many_callers_makes_one(engine):
    with ThreadPoolExecutor(8) as threads:
        boxes = list(threads.map(lambda _: Sandbox.get_or_create("one"), range(8)))
    assert len({box.run(["hostname"]).stdout for box in boxes}) == len(Sandbox.list()) == 1


@pytest.mark.one_machine
def test_two_claims_never_get_the_same_pooled_sandbox(engine, shared):
    def claim(number):
        box = Sandbox.create()
        box.run(f"echo {number} >> claims", check=True)
        return box

    Sandbox.create().delete()
    eventually(lambda: shared.server()["pools"][engine] == 2)
    with ThreadPoolExecutor(6) as threads:
        boxes = list(threads.map(claim, range(6)))
    assert [int(box.files.read("claims")) for box in boxes] == list(range(6))
    eventually(lambda: shared.server()["pools"][engine] == 2)


@pytest.mark.parametrize("reference", ["nosuch", "sb000000000000000000", "../server", "é?#", ".."])
def test_an_unknown_sandbox_is_a_typed_error(shared, reference):
    with pytest.raises(cloche.SandboxNotFoundError) as raised:
        Sandbox.get(reference)
    assert "cloche ls" in raised.value.hint


def test_bad_options_are_refused_by_name_and_leave_nothing(engine, private):
    for options, error, named in [
        ({"image": "nosuch"}, cloche.ImageNotFoundError, "nosuch"),
        ({"snapshot": "nosuch"}, cloche.SnapshotNotFoundError, "nosuch"),
        ({"engine": "nosuch"}, cloche.UnsupportedError, "nosuch"),
        ({"colour": "red"}, cloche.InvalidArgumentError, "colour"),
        ({"lifetime": -1}, cloche.InvalidArgumentError, "lifetime"),
        ({"idle_timeout": 0}, cloche.InvalidArgumentError, "idle_timeout"),
        ({"on_expiry": "burn"}, cloche.InvalidArgumentError, "on_expiry"),
        ({"auto_snapshots": {"keep": 2}}, cloche.InvalidArgumentError, "interval"),
        ({"volumes": {"/data": "nosuch"}}, cloche.VolumeNotFoundError, "nosuch"),
        ({"network": "everything"}, cloche.InvalidArgumentError, "network"),
        ({"cpus": os.cpu_count() + 1}, cloche.CapacityError, "cpus"),
        ({"memory_mib": 1 << 40}, cloche.CapacityError, "memory_mib"),
        ({"disk_mib": 1 << 70}, cloche.CapacityError, "disk_mib"),
        ({"memory_mib": 1}, cloche.InvalidArgumentError, "memory_mib"),
        ({"cpus": "two"}, cloche.InvalidArgumentError, "cpus"),
        ({"memory": 512}, cloche.InvalidArgumentError, "memory"),
        ({"name": "a b"}, cloche.InvalidArgumentError, "name"),
        ({"name": "sb000000000000000000"}, cloche.InvalidArgumentError, "form of an id"),
        ({"env": {"A": 1}}, cloche.InvalidArgumentError, "env.A"),
        ({"tags": {"a": "\ud800"}}, cloche.InvalidArgumentError, "tags"),
    ]:
        with pytest.raises(error, match=named) as raised:
            Sandbox.create(**options)
        assert raised.value.hint
    assert (Sandbox.list(), private.leftovers()) == ([], [])


def test_quota_is_free_when_delete_returns(engine, install):
    total_mib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    installation = install(f"pool.size = 0\nlimits.memory_overcommit = {600 / total_mib}")
    box = Sandbox.create(memory_mib=256)
    with pytest.raises(cloche.CapacityError, match="memory_overcommit"):
        box.fork(2)
    (child,) = box.fork(1)
    with pytest.raises(cloche.CapacityError):
        Sandbox.create(memory_mib=256)
    child.delete()
    Sandbox.create(memory_mib=256)
    assert len(installation.machines()) == 2


@pytest.mark.core
def test_delete_leaves_no_process_mount_cgroup_or_file(engine, private):
    box = Sandbox.create()
    process = box.start("yes > /dev/null & yes | sudo tee /dev/null")
    snapshot = box.snapshot()
    boxes = [box, *box.fork(), Sandbox.create(snapshot=snapshot)]
    machines = private.machines()
    assert len(machines) == 3 and any("process" in each for each in private.leftovers(machines))
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(lambda: all(True for _ in process.output()))
        for each in boxes:
            each.delete()
        assert isinstance(waiting.exception(), cloche.ClocheError)
    assert private.leftovers(machines) == []


@pytest.mark.core
@pytest.mark.one_machine
def test_ended_sandboxes_leave_the_server_no_zombies(engine, private):
    with Sandbox.create() as box:
        box.fork()[0].delete()
    server = private.server()["pid"]
    eventually(lambda: all(map(birth, children_of(server))))
