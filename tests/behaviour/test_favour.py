"""Who goes first when sandboxes wait for a CPU. The soak measures what that is worth."""

import itertools
import json
from pathlib import Path

import pytest

from cloche import Sandbox

from ..support.waiting import eventually

pytestmark = pytest.mark.one_machine


def cpu_cgroup(installation):
    """Its only machine's."""
    (path,) = installation.home.machines.glob("*/machine.json")
    folders = json.loads(path.read_text())["cgroup_folders"]
    if "cpu" not in folders:
        pytest.skip("no hardware: this user can make no cgroup")
    return Path(folders["cpu"])


def has_usual_weight(cgroup):
    weights = {"cpu.idle": 0, "cpu.weight": 100, "cpu.shares": 1024}
    name = next(name for name in weights if (cgroup / name).exists())
    return int((cgroup / name).read_text()) == weights[name]


def test_a_sandbox_is_favoured_while_it_is_asked_and_no_longer(install):
    made, box = install(), Sandbox.create()
    cgroup = cpu_cgroup(made)
    eventually(lambda: box.files.stat("/tmp") and has_usual_weight(cgroup))
    eventually(lambda: not has_usual_weight(cgroup))
    assert has_usual_weight(cgroup.parent), "the host's other work could starve it"
    box.delete()
    eventually(lambda: not cgroup.parent.exists())


def test_one_that_keeps_busy_loses_its_favour_though_it_is_asked(install):
    made, box = install(), Sandbox.create()
    cgroup = cpu_cgroup(made)
    eventually(lambda: box.files.stat("/tmp") and has_usual_weight(cgroup))
    box.start("yes > /dev/null & yes > /dev/null")
    eventually(lambda: box.files.stat("/tmp") and not has_usual_weight(cgroup))


def test_its_own_output_wins_it_no_favour(install):
    made, box = install(), Sandbox.create()
    cgroup, printing = cpu_cgroup(made), box.start("while echo; do sleep 0.1; done")
    eventually(lambda: box.files.stat("/tmp") and has_usual_weight(cgroup))
    eventually(lambda: not has_usual_weight(cgroup))
    assert not any(has_usual_weight(cgroup) for _ in itertools.islice(printing.output(), 10))
