import json

import pytest

from cloche import Sandbox
from cloche.home import Home
from cloche.system.processes_unsafe import with_argument


@pytest.fixture
def box(microvm):
    return Sandbox.create()


@pytest.fixture
def qemu_of():
    """Gives a sandbox's QEMU's pid, and its machine's folder."""

    def find(box):
        home = Home.from_environment()
        name = json.loads((home.sandboxes / box.id / "sandbox.json").read_text())["machine_id"]
        (pid,) = with_argument(name)
        return pid, home.machines / name

    return find
