"""Faults under load. No acknowledged snapshot is lost, and no sandbox runs twice."""

import os
import signal

import pytest

import cloche
from cloche import Host, Sandbox, Snapshot, Volume
from cloche.system.processes_unsafe import with_argument

from ..support.counter import count, start_counter
from ..support.fleets import LEASE
from ..support.waiting import eventually, state_of
from .load import Load, keeps_answering, running_on

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
long = pytest.mark.whole_runs_only


def saved_at_one(box):
    """Its counter is at 2, and at 1 in its snapshot."""
    start_counter(box)
    assert count(box) == 1
    box.snapshot()
    assert count(box) == 2
    return box


def has_left(box, name, fleet):
    eventually(lambda: state_of(box) == "running" and fleet.host_of(box) not in (name, None), 90)


def reasons(box):
    return [each.reason for each in box.events()]


@pytest.mark.always
def test_a_host_that_is_cut_off_stops_its_sandboxes_before_they_go_on_elsewhere(fleet, on):
    saved, unsaved = saved_at_one(on("host-2")), on("host-2")
    start_counter(unsaved)
    unsaved.start("while :; do :; done & sleep 20; kill $!")
    with Load(fleet):
        fleet.plug("host-2", False)
        try:
            eventually(lambda: not running_on(fleet, saved.id), 2 * LEASE)
            has_left(saved, "host-2", fleet)
            assert count(saved) == 2
            assert (state_of(unsaved), unsaved.end_reason) == ("failed", "host_lost")
            assert Host.get("host-2").state == "lost" and running_on(fleet, unsaved.id) == []
        finally:
            fleet.plug("host-2", True)
        eventually(lambda: state_of(unsaved) == "running", 90)
        assert (count(unsaved), count(saved)) == (1, 3)
        assert not (fleet.home("host-2").sandboxes / saved.id).exists()
        assert reasons(unsaved)[-2:] == ["host_lost", "host_returned"]


@long
def test_a_killed_hosts_sandboxes_are_reported_and_come_back(fleet, on):
    volume = Volume.create("work")
    saved, paused, bare = saved_at_one(on("host-1")), on("host-1"), on("host-1")
    (writer := on("host-1", volumes={"/work": volume})).files.write("/work/a", "kept")
    writer.sync_volumes()
    writer.files.write("/work/a", "lost")
    start_counter(paused)
    assert count(paused) == 1
    paused.pause()
    with Load(fleet):
        fleet.hosts["host-1"].kill_all()
        try:
            has_left(saved, "host-1", fleet)
            assert count(saved) == 2 and saved.recovered_from
            assert reasons(saved)[2] == "host_lost" and "recovered" in reasons(saved)
            assert (state_of(paused), paused.host_id, count(paused)) == ("paused", None, 2)
            assert writer.files.read_text("/work/a") == "kept"
            assert (state_of(bare), bare.end_reason) == ("failed", "host_lost")
            with pytest.raises(cloche.SandboxEndedError, match="host was lost"):
                bare.run("true")
            bare.delete()
            Host.get("host-1").forget()
            assert "host-1" not in [each.name for each in Host.list()]
        finally:
            fleet.power_on("host-1")
        fleet.until_whole()
    assert not (fleet.home("host-1").sandboxes / saved.id).exists()


@long
def test_a_killed_replica_and_a_killed_host_service_cost_no_sandbox(fleet, on):
    start_counter(box := on("host-1"))
    waiting = box.start("sleep 15; echo done")
    with Load(fleet):
        for url in fleet.inside(fleet.replicas):
            (name,) = [name for name, each in fleet.hosts.items() if f"{each.address}:" in url]
            fleet.kill_server(name, "replica")
            keeps_answering(box, 2)
            fleet.until_whole()
        fleet.kill_server("host-1", "host")
        assert (waiting.wait().stdout, count(box)) == ("done\n", 1)


@long
def test_sandboxes_ride_out_the_database_and_then_the_bucket(fleet, on):
    boxes = [on(name) for name in fleet.hosts]
    for box in boxes:
        start_counter(box)
    with Load(fleet) as load:
        for number, seconds in ((signal.SIGQUIT, 1), (signal.SIGINT, 2 * LEASE + 2)):
            fleet.services.stop("postgres", number)
            try:
                keeps_answering(boxes[0], seconds)
                assert all(running_on(fleet, box.id) and box.run("true") for box in boxes)
            finally:
                fleet.services.start_postgres()
            load.goes_on()
        fleet.services.stop("seaweed", signal.SIGTERM)
        try:
            keeps_answering(boxes[0], LEASE + 2)
            for refused in (boxes[0].snapshot, boxes[0].pause):
                with pytest.raises(cloche.ServerUnavailableError, match="bucket"):
                    refused()
            assert Snapshot.list(boxes[0].id) == []
            assert {each.host_id for each in boxes[0].fork(3)} == {boxes[0].host_id}
        finally:
            fleet.services.start_seaweed()
    assert [count(box) for box in boxes] == [1, 1, 1]
    assert all(reasons(box) == ["created", "created"] for box in boxes)


@long
def test_nomad_upgrades_both_services_under_sandboxes_and_drains_a_machine(fleet, on):
    start_counter(box := on("host-3"))
    start_counter(pinned := Sandbox.create(labels={"host": "host-3"}))
    machines, servers = fleet.machines(), fleet.servers()
    with Load(fleet):
        fleet.run_jobs(release="2")
        eventually(lambda: not box.run("sleep 1").exit_code and not servers & fleet.servers(), 300)
        fleet.until_whole()
        assert (count(box), reasons(box)) == (1, ["created", "created"])
        assert machines <= fleet.machines()
        node = (fleet.hosts["host-3"].folder / "nomad/client/client-id").read_text()
        fleet.services.nomad("node", "drain", "-enable", "-yes", "-detach", node)
        try:
            has_left(box, "host-3", fleet)
            assert count(box) == 2 and "moved" in reasons(box)
            eventually(lambda: Host.get("host-3").state != "draining", 60)
            assert (state_of(pinned), pinned.host_id) == ("paused", None)
        finally:
            fleet.services.nomad("node", "drain", "-disable", "-yes", node)
    fleet.until_whole()
    eventually(lambda: Host.get("host-3").state == "ready", 120)
    eventually(lambda: state_of(pinned) == "running", 60)
    assert count(pinned) == 1


@long
def test_a_host_that_is_cut_off_while_it_drains_does_not_wake_its_copy(fleet, on):
    saved = saved_at_one(Sandbox.create(labels={"host": "host-2"}))
    with pytest.raises(cloche.CapacityError, match="stuck"):
        Host.get("host-2").drain()
    with Load(fleet):
        fleet.plug("host-2", False)
        try:
            fleet.sql("UPDATE sandboxes SET labels = '{}' WHERE id = %s", saved.id)
            has_left(saved, "host-2", fleet)
        finally:
            fleet.plug("host-2", True)
        eventually(lambda: not (fleet.home("host-2").sandboxes / saved.id).exists(), 60)
    assert count(saved) == 2


@long
def test_a_warden_that_dies_is_replaced_while_the_database_is_away(fleet):
    def wardens():
        return set(with_argument("cloche.host.warden")) & fleet.hosts["host-1"].pids()

    fleet.services.stop("postgres")
    try:
        (first,) = wardens()
        os.kill(first, signal.SIGKILL)
        eventually(lambda: wardens() - {first})
    finally:
        fleet.services.start_postgres()
