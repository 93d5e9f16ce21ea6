"""What is metered."""

import csv
import io
import json
import time
from pathlib import Path

import pytest

from cloche import InvalidArgumentError, Sandbox, Usage

from ..support.waiting import eventually, read_until

SPIN = "while :; do :; done"
ECHO = """
import socket
server = socket.create_server(("", 7000))
print("ready")
peer = server.accept()[0]
peer.sendall(peer.recv(10_000, socket.MSG_WAITALL) * 2)
input()
"""


def counter_of(installation, box):
    """The kernel's own count of CPU for the sandbox's cgroup, read here with no help."""
    machine = json.loads((installation.home.sandboxes / box.id / "sandbox.json").read_text())[
        "machine_id"
    ]
    folders = json.loads((installation.home.machines / machine / "machine.json").read_text())[
        "cgroup_folders"
    ]
    if "cpuacct" in folders:
        return lambda: int(Path(folders["cpuacct"], "cpuacct.usage").read_text()) / 1e9
    if "cpu" not in folders:
        pytest.skip("no hardware: this user can make no cgroup")
    return lambda: int(Path(folders["cpu"], "cpu.stat").read_text().split()[1]) / 1e6


def burn(installation, box):
    """Returns the CPU seconds that it took. A guest's own clock counts time that it waited too."""
    counted = counter_of(installation, box)
    before, process = counted(), box.start(SPIN)
    eventually(lambda: counted() > before + 1.5, 120)
    process.kill()
    return counted() - before


def used(box):
    return Usage.report("sandbox", of=box.id)[0]


def test_cpu_is_the_cgroups_own_count_across_a_killed_server(engine, company):
    counted = counter_of(company, box := Sandbox.create())
    began, before, ours = time.time(), counted(), used(box).cpu_seconds
    process = box.start(SPIN)
    eventually(lambda: counted() > before + 0.7, 120)
    company.kill_server()
    eventually(lambda: counted() > before + 1.5, 120)
    process.kill(), process.wait()
    company.kill_server()
    row = used(box)
    assert row.cpu_seconds - ours == pytest.approx(counted() - before, rel=0.05)
    assert row.running_seconds == pytest.approx(time.time() - began, rel=0.1, abs=1.5)
    assert row.cpu_seconds < row.cost < row.cpu_seconds * 1.01


@pytest.mark.slow
def test_a_short_life_and_one_that_ends_with_no_server_are_counted_once(install):
    installation = install("pool.size = 0\nusage.interval = 3600")
    brief, lost = Sandbox.create(), Sandbox.create()
    counted = [burn(installation, brief)]
    brief.pause(), brief.resume()
    counted += [burn(installation, brief), burn(installation, lost)]
    brief.delete()
    installation.reboot()
    first = used(brief).cpu_seconds, used(lost).cpu_seconds
    # A pause costs CPU too, though far less than counting a machine twice would.
    assert counted[0] + counted[1] <= first[0] < 2 * counted[0] + counted[1]
    assert counted[2] <= first[1] < 1.5 * counted[2]
    installation.kill_server()
    assert (used(brief).cpu_seconds, used(lost).cpu_seconds) == first


@pytest.mark.slow
def test_memory_storage_and_bytes_are_measured_on_the_host(company):
    box = Sandbox.create()
    box.run("head -c 50M /dev/urandom > big", check=True)
    process = box.start(["python3", "-uc", f"held = b'x' * (300 << 20)\n{ECHO}"], stdin=True)
    eventually(lambda: box.stats().memory_bytes > 300 << 20)
    read_until(process, b"ready")
    with box.ports.connect(7000) as tunnel:
        tunnel.write(b"x" * 10_000)
        got = 0
        while got < 20_000:
            got += len(tunnel.read())
    company.kill_server()
    early = used(box)
    assert (
        (early.bytes_in, early.bytes_out)
        == (box.stats().bytes_in, box.stats().bytes_out)
        == (10_000, 20_000)
    )
    late = eventually(
        lambda: (row := used(box)).running_seconds > early.running_seconds + 3 and row
    )
    hours = (late.running_seconds - early.running_seconds) / 3600
    assert 300 < 1024 * (late.memory_gib_hours - early.memory_gib_hours) / hours < 450
    stored = eventually(
        lambda: (row := used(box)).storage_gib_hours > late.storage_gib_hours and row
    )
    assert 35 < 1024 * stored.storage_gib_hours / (stored.running_seconds / 3600) < 80


def test_usage_adds_up_the_same_by_team_key_tag_and_sandbox(company, tenant):
    key, hostile = (team := tenant()).key("ci"), '=cmd|"/c calc"!A1;\n@x'
    boxes = [
        team.create(key, name="one", tags={"customer": hostile}),
        team.create(tags={"customer": "b"}),
    ]
    boxes += boxes[1].fork()
    for box in boxes:
        box.run("true"), box.delete()
    with team.using():
        reports = {by: Usage.report(by) for by in ("team", "key", "tag:customer", "sandbox")}
        hourly, text = Usage.report(interval="hour"), Usage.csv("tag:customer", interval="day")
        assert Usage.report(until=1000) == []
        with pytest.raises(InvalidArgumentError, match="by the hour"):
            Usage.report("sandbox", interval="hour")
    total = reports["team"][0].cpu_seconds
    assert [sum(row.cpu_seconds for row in rows) for rows in (*reports.values(), hourly)] == [
        pytest.approx(total)
    ] * 5
    assert [row.name for row in reports["key"]] == ["ci", "admin"] and total > 0
    assert [row.group for row in reports["sandbox"]] == [box.id for box in reversed(boxes)]
    assert {row["group"] for row in csv.DictReader(io.StringIO(text))} == {"b", f"'{hostile}"}
    with team.http() as http:
        first = http.get("/v1/usage", params={"by": "sandbox", "limit": 2}).json()
        rest = http.get(
            "/v1/usage", params={"by": "sandbox", "cursor": first["next_cursor"]}
        ).json()
        assert [row["name"] for row in first["items"] + rest["items"]] == [None, None, "one"]
        assert http.get("/v1/usage?all_teams=true").status_code == 403
    assert team.name in company.cli("usage", "--all-teams", "--since", "2d").stdout
