import hashlib
import json
import os
import shutil
import subprocess

import pytest
import zstandard

from cloche import Sandbox, Snapshot, Volume
from cloche.client import autostart
from cloche.host.layers import runs_in
from cloche.system.sparse import spelt_out

from ..support.counter import count, start_counter
from ..support.serving import serving
from ..support.waiting import eventually, state_of


@pytest.mark.slow
def test_the_hosts_shutdown_pauses_sandboxes_and_a_restart_does_not(private, tmp_path):
    box, asleep = Sandbox.create(), Sandbox.create()
    start_counter(box)
    asleep.pause()
    for state, machines in (("running", 1), ("stopping", 0)):
        (tmp_path / "systemctl").write_text(f"#!/bin/sh\necho {state}; [ {state} = running ]")
        (tmp_path / "systemctl").chmod(0o755)
        with serving(private.env | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}):
            pass
        assert len(private.machines()) == machines
    eventually(lambda: state_of(box) == "running")
    assert [event.reason for event in box.events()][2:] == ["shutdown", "shutdown"]
    assert (count(box), state_of(asleep)) == (1, "paused")


def test_systemd_takes_the_unit(shared):
    text = shared.cli("server", "unit", env={"CLOCHE_HOME": '/srv/a "b" $c 100%'}).stdout
    assert r'"CLOCHE_HOME=/srv/a \x22b\x22 $c 100%%"' in text
    assert "Delegate=yes" in text
    if shutil.which("systemd-analyze"):
        (file := shared.home.root / "cloche.service").write_text(text)
        said = subprocess.run(["systemd-analyze", "verify", file], capture_output=True, text=True)
        assert (said.returncode, "cloche.service" in said.stderr) == (0, False), said


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_a_backup_serves_as_a_home_with_all_that_was_there(private, tmp_path):
    volume = Volume.create("data", size_mib=16)
    box, stopped = Sandbox.create(name="live", volumes={"/data": volume}), Sandbox.create()
    start_counter(box)
    box.files.write("/data/f", "in a volume")
    stopped.files.write("work", "kept")
    stopped.snapshot("saved")
    stopped.stop()
    assert count(box) == 1
    assert "empty" in private.cli("server", "backup", tmp_path, code=125).stderr
    private.cli("server", "backup", tmp_path / "backup", timeout=900)
    assert count(box) == 2
    box.delete(force=True)
    autostart.stop_server(private.home)
    shutil.rmtree(private.home.root)
    (tmp_path / "backup").rename(private.home.root)
    back = Sandbox.get("live")
    assert (count(back), back.files.read("/data/f")) == (2, b"in a volume")
    assert stopped.files.read("work") == Sandbox.create(snapshot="saved").files.read("work")


def test_a_snapshot_of_the_first_format_is_used_as_any_other(box, shared):
    box.files.write("work", "old")
    snapshot = box.snapshot(memory=False)
    folder = shared.home.snapshots / snapshot.id
    layer = zstandard.compress(b"".join(spelt_out(runs_in(folder / "files.tar"))))
    shutil.rmtree(folder / "files.tar.packed")
    (folder / "files.tar.zst").write_bytes(layer)
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["taken"], manifest["added_bytes"], manifest["makeup"]["mounts"]
    manifest |= {"format": 1, "checksums": {"files.tar.zst": hashlib.sha256(layer).hexdigest()}}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    box.files.write("work", "new")
    assert [each.change for each in box.diff(snapshot, "/home")] == ["changed"]
    box.rewind(Snapshot.get(snapshot.id))
    assert box.files.read("work") == Sandbox.create(snapshot=snapshot).files.read("work") == b"old"
