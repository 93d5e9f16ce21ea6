import json
import time
from pathlib import Path

import pytest

from cloche import Sandbox
from cloche.guest.root import CGROUPS

from ..support.waiting import eventually

pytestmark = pytest.mark.one_machine


def is_frozen(installation):
    return any(installation.home.machines.glob("*/frozen"))


def test_a_sandbox_with_no_process_is_stopped_and_keeps_time_across_a_restart(install):
    made, box = install(), Sandbox.create()
    eventually(lambda: is_frozen(made))
    (record,) = made.home.machines.glob("*/machine.json")
    status = Path(f"/proc/{json.loads(record.read_text())['pid']}/status")
    eventually(lambda: "(stopped)" in status.read_text())
    made.kill_server()
    before = time.time()
    assert before - 0.1 < float(box.run("date +%s.%N").stdout) < time.time() + 0.1
    eventually(lambda: is_frozen(made))
    assert box.fork()[0].run("echo here").stdout == "here\n"


@pytest.mark.parametrize("leaving", [":", f"echo $$ > {CGROUPS}/cgroup.procs"])
def test_a_daemon_goes_on_while_nothing_is_asked(install, leaving):
    made, box = install(), Sandbox.create()
    box.files.write("daemon", f"set -e; {leaving}; sleep 1.5; date +%s.%N > woke")
    box.run("setsid sh daemon >/dev/null 2>&1 &", user="root", cwd="/home/user")
    eventually(lambda: is_frozen(made))
    asked = time.time()
    assert float(box.files.read_text("woke")) < asked


def test_a_change_of_a_users_groups_holds_for_the_next_command(box):
    time.sleep(0.1)
    assert "games" not in box.run(["id"]).stdout
    box.run("usermod -aG games user", user="root", check=True)
    assert "games" in box.run(["id"]).stdout
