"""What is in the bucket, what a host keeps of it, and what goes by way of it."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import e2b
import pytest
from vercel.sandbox import SandboxCredentials, sync

import cloche
from cloche import Host, Image, Sandbox, Snapshot, Team

from ..support.counter import count, start_counter
from ..support.waiting import eventually, state_of

pytestmark = [pytest.mark.slow, pytest.mark.whole_runs_only]
# Nothing that can go is kept, and a host can promise 5000 MiB.
_TOTAL_MIB = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
FLEET = {
    "of_the_fleet": "cache_gib = 0",
    "settings": f"limits.memory_overcommit = {5000 / _TOTAL_MIB}",
}
WITH_A_BUCKET = """import json, sys
from cloche.control.fleet.buckets import Bucket, BucketSettings
b = Bucket(BucketSettings(**json.load(sys.stdin)))
"""
ONE, TWO = {"host": "host-1"}, {"host": "host-2"}


def in_the_bucket(fleet, work):
    """In a process of its own, since the library's threads are in one network for good."""
    return fleet.hub.run(
        sys.executable, "-c", WITH_A_BUCKET + work, text=json.dumps(fleet.bucket())
    )


def objects_of(fleet, owner):
    ((files,),) = fleet.sql("SELECT files FROM holdings WHERE owner = %s", owner)
    return {path: f"objects/{key[-2:]}/{key}" for path, _, _, key in files}


def test_objects_are_encrypted_shared_and_removed_with_their_last_user(fleet):
    box = Sandbox.create(env={"NOTE": "a plain word"})
    box.run("head -c 20M /dev/urandom > big", check=True)
    first, second = box.snapshot(memory=False), box.snapshot(memory=False)
    ones, others = ({*objects_of(fleet, each.id).values()} for each in (first, second))
    assert ones & others and ones - others
    said = in_the_bucket(fleet, f"print([b'plain word' in b''.join(b.get(it)) for it in {ones}])")
    assert "True" not in said and "False" in said
    first.delete()
    eventually(
        lambda: in_the_bucket(fleet, f"print(any(map(b.glance, {ones - others})))") == "False\n"
    )
    assert Sandbox.create(snapshot=second, labels=TWO).files.stat("big").size == 20 << 20


def test_a_host_fetches_only_what_it_lacks(fleet):
    box = Sandbox.create(labels=ONE)
    box.run("head -c 60M /dev/urandom > big", check=True)
    first, second = box.snapshot(memory=False), box.snapshot(memory=False)

    def fetched_for(snapshot):
        before = Host.get("host-2").fetched_bytes
        Sandbox.create(snapshot=snapshot, labels=TWO).delete()
        return eventually(lambda: Host.get("host-2").fetched_bytes - before)

    assert fetched_for(first) > 55 << 20
    assert fetched_for(second) < 20 << 20


def test_a_damaged_object_is_never_booted(fleet):
    snapshot = Sandbox.create(labels=ONE).snapshot()
    name = next(name for path, name in objects_of(fleet, snapshot.id).items() if "memory" in path)
    flip = f"d = bytearray(b''.join(b.get({name!r}))); d[len(d) // 2] ^= 1; b.put({name!r}, [d])"
    in_the_bucket(fleet, flip)
    with pytest.raises(cloche.SnapshotUnusableError, match=f"{name}.*checksum"):
        Sandbox.create(snapshot=snapshot, labels=TWO)
    assert not [*fleet.home("host-2").machines.glob("*")]
    in_the_bucket(fleet, flip)
    Sandbox.create(snapshot=snapshot, labels=TWO).run("true", check=True)


def test_what_is_over_the_caches_bound_leaves_the_host_and_comes_back(fleet, on):
    start_counter(box := on("host-1"))
    snapshot, home = box.snapshot(), fleet.home("host-1")
    box.pause()
    eventually(lambda: not [*home.snapshots.iterdir(), *home.sandboxes.iterdir()], 60)
    assert (state_of(box), box.host_id, count(box)) == ("paused", None, 1)
    assert count(Sandbox.create(snapshot=snapshot, labels=ONE)) == 1


def test_a_paused_sandbox_wakes_on_a_host_that_has_room(fleet, on):
    start_counter(box := on("host-1"))
    box.pause()
    Sandbox.create(labels=ONE, memory_mib=4000)
    assert count(box) == 1 and fleet.host_of(box) != "host-1"


def test_one_that_is_nowhere_still_ends_on_time(fleet, on):
    (box := on("host-1", lifetime=8)).pause()
    Sandbox.create(labels=ONE, lifetime=8).pause()
    Host.get("host-1").drain()
    assert (state_of(box), box.host_id) == ("paused", None)
    eventually(lambda: not Sandbox.list())
    assert not fleet.sql("SELECT 1 FROM holdings WHERE owner = %s", box.id)


def test_zero_retention_holds_for_one_that_is_nowhere(fleet, on, monkeypatch):
    Team.create("forgetful", retention={"zero": True})
    with monkeypatch.context() as inside:
        inside.setenv("CLOCHE_TEAM", "forgetful")
        (box := on("host-1")).snapshot("named")
        box.pause()
        Host.get("host-1").drain()
        box.delete()
        assert Snapshot.list() == []


def test_a_move_keeps_its_place_in_a_quota(fleet, on, monkeypatch):
    Team.create("tight", limits={"running": 1})
    with monkeypatch.context() as inside, ThreadPoolExecutor() as threads:
        inside.setenv("CLOCHE_TEAM", "tight")
        start_counter(box := on("host-1"))
        waiting = threads.submit(Sandbox.create, queue_timeout=60)
        Host.get("host-1").drain()
        assert count(box) == 1 and not waiting.done()
        box.delete()
        waiting.result().delete()


def test_an_image_that_one_host_builds_runs_on_every_one(fleet, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY note /note\nENV A=b\n")
    (tmp_path / "note").write_text("built")
    image = Image.build("small", tmp_path)
    for name in fleet.hosts:
        with Sandbox.create(image, labels={"host": name}) as box:
            assert box.files.read("/note") == b"built"
    assert Image.get("small").size_bytes
    image.delete()


@pytest.mark.timeout(900)
def test_a_sandbox_is_carried_from_a_laptop_to_a_fleet_and_back(fleet, install, monkeypatch):
    laptop = install()
    monkeypatch.delenv("CLOCHE_URL")
    start_counter(
        box := Sandbox.create(name="work", tags={"a": "b"}, network="none", lifetime=5000)
    )
    assert count(box) == 1
    assert "API key" in laptop.cli("move", "work", "--to", fleet.url, code=125).stderr
    laptop.cli(
        "move",
        "work",
        "--to",
        fleet.url,
        "--region",
        "eu",
        env={"CLOCHE_TO_API_KEY": fleet.api_key},
    )
    assert (Sandbox.list(), Snapshot.list()) == ([], [])
    fleet.point_at(monkeypatch)
    there = Sandbox.get("work")
    assert (count(there), there.region, there.tags, Snapshot.list()) == (2, "eu", {"a": "b"}, [])
    with pytest.raises(cloche.UnsupportedError, match="region"):
        there.move("local")
    assert state_of(there) == "running"
    back = there.move("local", region=False)
    assert (count(back), back.name, Sandbox.list()) == (3, "work", [])
    assert back._info["network"] == "none" and abs(back.expires_at - box.expires_at) < 60


def test_other_vendors_clients_work_through_a_fleet(fleet):
    own = {
        "api_url": f"{fleet.url}/e2b",
        "sandbox_url": f"{fleet.url}/e2b-sandbox",
        "domain": "localhost:1",
    }
    sbx = e2b.Sandbox.create(api_key=fleet.api_key, **own)
    sbx.files.write("a", "b")
    sbx.pause()
    Host.get(Sandbox.get(sbx.sandbox_id).host_id).drain()
    assert sbx.connect().commands.run("cat a").stdout == "b"
    assert sbx.kill()
    options = sync.SandboxServiceOptions(
        base_url=f"{fleet.url}/vercel",
        credentials_factory=lambda: SandboxCredentials(fleet.api_key, "team", "project"),
    )
    client = sync.SyncSandboxClient.create(options=options)
    box = client.create_sandbox(name="theirs")
    box.run_process("sh", ["-c", "echo kept > a"], check=True)
    box.stop()
    Host.get(Sandbox.get("theirs").host_id).drain()
    again = client.resume_sandbox(name="theirs")
    again.run_process("grep", ["kept", "a"], check=True)
    again.destroy()
