"""Who goes first when sandboxes wait for a CPU. The soak measures what that is worth."""

import itertools
import json
from pathlib import Path

import pytest

from cloche import Sandbox

from ..support.waiting import eventually

pytestmark = pytest.mark.one_machine


def weigher(installation):
    """Gives its only machine's weight, as a multiple of a host process's."""
    (path,) = installation.home.machines.glob("*/machine.json")
    record = json.loads(path.read_text())
    if "cpu" not in record["cgroup_folders"]:
        pytest.skip("no hardware: this user can make no cgroup")
    name, usual = ("cpu.weight", 100) if record["cgroup_version"] == 2 else ("cpu.shares", 1024)
    file = Path(record["cgroup_folders"]["cpu"], name)
    return lambda: int(file.read_text()) / usual


def test_a_sandbox_is_favoured_while_it_is_asked_and_no_longer(install):
    made, box = install(), Sandbox.create()
    weight = weigher(made)
    eventually(lambda: box.files.stat("/tmp") and weight() > 1)
    eventually(lambda: weight() < 1)


def test_one_that_keeps_busy_loses_its_favour_though_it_is_asked(install):
    made, box = install(), Sandbox.create()
    weight = weigher(made)
    box.start("yes > /dev/null & yes > /dev/null")
    eventually(lambda: box.files.stat("/tmp") and weight() > 1)
    eventually(lambda: box.files.stat("/tmp") and weight() < 1)


def test_its_own_output_wins_it_no_favour(install):
    made, box = install(), Sandbox.create()
    weight = weigher(made)
    printing = box.start("while echo; do sleep 0.1; done")
    eventually(lambda: box.files.stat("/tmp") and weight() > 1)
    eventually(lambda: weight() < 1)
    assert max(weight() for _ in itertools.islice(printing.output(), 10)) < 1
