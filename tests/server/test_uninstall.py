import json
import subprocess

import pytest

from cloche import Sandbox, Volume
from cloche.client import autostart

from ..support.installation import ASSETS, CLOCHE
from ..support.waiting import eventually

pytestmark = pytest.mark.sqlite_only


@pytest.fixture
def user(tmp_path, monkeypatch):
    (folder := tmp_path / "user/.ssh").mkdir(parents=True)
    (folder / "config").write_bytes(b"Host mine\r\n  User me\r\n")
    monkeypatch.setenv("HOME", str(folder.parent))
    return folder


def test_uninstall_leaves_nothing_even_with_a_damaged_store(engine, install, user):
    made = install("pool.size = 1")
    box = Sandbox.create(volumes={"/data": Volume.create("kept")})
    box.start("sleep 1000")
    box.snapshot()
    Sandbox.create().pause()
    made.cli("ssh", "--config")
    plan = json.loads(made.cli("uninstall", "--dry-run", "--json").stdout)
    assert "with 2 sandboxes" in plan["going"][0]
    assert "--yes" in made.cli("uninstall", code=125).stderr
    assert box.run("echo here").stdout == "here\n"

    made.kill_server()
    machines = made.machines()
    made.home.database.write_bytes(b"damaged")
    made.home.config.write_text("[damaged")
    assert str(ASSETS.resolve()) in made.cli("uninstall", "--yes").stdout
    assert machines and made.leftovers(machines) == [] and not made.home.root.exists()
    assert {it.name: it.read_bytes() for it in user.iterdir()} == {
        "config": b"Host mine\r\n  User me\r\n"
    }
    assert any(ASSETS.iterdir())
    assert "goes:" not in made.cli("uninstall").stdout


@pytest.mark.slow
def test_uninstall_ends_the_server_and_spares_another_installations_ssh(install, user):
    other, made = install(), install()
    other.cli("ssh", "--config")
    Sandbox.create()
    machines = made.machines()
    made.cli("uninstall", "--yes")
    assert made.leftovers(machines) == [] and not made.home.root.exists()
    assert (user / "cloche.config").exists() and autostart.is_locked(other.home)


@pytest.mark.slow
def test_uninstall_refuses_what_is_not_cloches_and_a_supervised_server(install, tmp_path, user):
    made = install()
    (mine := tmp_path / "mine/images/holiday.png").parent.mkdir(parents=True)
    mine.touch()
    elsewhere = {"CLOCHE_HOME": str(tmp_path / "mine")}
    assert "holiday.png" in made.cli("uninstall", "--yes", env=elsewhere, code=125).stderr
    mine = mine.rename(tmp_path / "mine/config.toml")
    assert "never run" in made.cli("uninstall", "--yes", env=elsewhere, code=125).stderr
    box = Sandbox.create()
    made.home.projects.mkdir()
    for name in ("key.pem", ".ssh", "control.db.20250101", "projects/thesis"):
        (made.home.root / name).touch()
        assert repr(name) in made.cli("uninstall", "--yes", code=125).stderr
        (made.home.root / name).unlink()
    with subprocess.Popen([CLOCHE, "serve", "--port=0"], stderr=subprocess.PIPE) as serving:
        try:
            eventually(lambda: b" with the key in " in serving.stderr.readline())
            assert "cloche serve" in made.cli("uninstall", "--yes", code=125).stderr
        finally:
            serving.terminate()
    assert mine.exists() and box.run(["true"]).exit_code == 0
