"""What is kept, and for how long."""

import os
import secrets

import pytest

from cloche import SandboxEndedError, Snapshot

from ..support.waiting import eventually


def holding(folder, words):
    found = []
    for parent, _, names in os.walk(folder):
        for path in (f"{parent}/{name}" for name in names if "templates" not in parent):
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    found += [path] * (words.encode() in file.read())
    return found


@pytest.mark.slow
def test_zero_retention_leaves_nothing_of_a_sandbox(company, tenant, sabotage, engine):
    words, team = f"private{secrets.token_hex(8)}", tenant(retention={"zero": True})
    box = team.create(env={"GIVEN": words}, network={"allow": [f"{words}.example"]})
    box.run(
        f"echo {words} | tee {words}.txt; curl -sm 5 http://no.{words}.example/{words}", stdin=words
    )
    box.snapshot("named"), box.snapshot(memory=False), box.pause()
    assert box.files.read(f"{words}.txt") and holding(company.home.root, words)
    with pytest.raises(SandboxEndedError):
        box.run(sabotage.kill, user="root", check=True)
    box.delete()
    with team.using():
        assert Snapshot.list() == []
    assert holding(company.home.root, words) == []


def test_old_snapshots_and_output_go(tenant):
    box = (team := tenant()).create()
    box.run("echo over"), box.snapshot(memory=False)
    running = box.start("sleep 600")
    team.team.update(retention={"snapshot_days": 1, "output_days": 1})
    with team.using():
        assert (len(Snapshot.list()), len(box.processes())) == (1, 2)
    team.team.update(retention={"snapshot_days": 1e-9, "output_days": 1e-9})
    with team.using():
        eventually(lambda: not Snapshot.list())
    assert [each.id for each in box.processes()] == [running.id]
