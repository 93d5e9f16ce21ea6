import asyncio
import functools
import http.server
import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

import cloche
from cloche import Sandbox
from cloche.client import autostart
from cloche.images.assets import Assets
from cloche.images.debian import extract
from cloche.images.workshop import workshop

from ..support.installation import ASSETS, CLOCHE, Installation
from ..support.serving import after, as_ordinary_user
from ..support.waiting import eventually

ANSWER = ["run", "--", "python3", "-c", "print(6*7)"]


@pytest.fixture
def mirror(tmp_path):
    (tmp_path / "mirror/dists/trixie").mkdir(parents=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_mirror_that_debian_did_not_sign_is_refused(install, mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "mirror/dists/trixie/Release").write_text("Suite: trixie\nComponents: main\n")
    installation = install(f'debian.mirror = "{mirror}"', assets=None)
    with pytest.raises(cloche.SetupError, match="not signed") as raised:
        Sandbox.create()
    assert mirror in raised.value.message and "config.toml" in raised.value.hint
    assert (Sandbox.list(), installation.leftovers()) == ([], [])
    installation.home.config.write_text(f'debian.mirror = "{mirror}/corrected"')
    with pytest.raises(cloche.SetupError, match="corrected"):
        Sandbox.create()


def test_once_set_up_it_works_offline(private):
    offline = after(namespaces=["--net"])
    done = subprocess.run([*offline, CLOCHE, *ANSWER], env=private.env, capture_output=True)
    assert (done.stdout, done.stderr) == (b"42\n", b"")


@pytest.mark.slow
def test_the_config_can_name_another_runsc_and_snapshots_keep_theirs(install, tmp_path):
    fetched = Assets(ASSETS).builds["gvisor"] / Assets(ASSETS).fetched("gvisor")
    (tmp_path / "assets/runsc").mkdir(parents=True)
    for path in (fetched, ASSETS / "images", *ASSETS.glob("*.json")):
        (tmp_path / "assets" / path.relative_to(ASSETS)).symlink_to(path)
    (other := tmp_path / "runsc").write_bytes((fetched / "runsc").read_bytes() + b"another build")
    installation = install(f'gvisor.runsc = "{other}"', assets=tmp_path / "assets")
    snapshot = Sandbox.create().snapshot()
    manifest = json.loads((installation.home.snapshots / snapshot.id / "manifest.json").read_text())
    assert manifest["makeup"]["build"] != fetched.name
    installation.cli("server", "stop")
    other.unlink()
    with pytest.raises(cloche.ConfigError, match="runsc"):
        Sandbox.create()
    installation.home.config.write_text("")
    assert Sandbox.create(snapshot=snapshot).fork()[0].run("true").exit_code == 0


def test_doctor_says_what_to_do_where_namespaces_are_forbidden(private):
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'
    command = ["unshare", "--user", "--map-root-user", "sh", "-ec", forbid, "sh", CLOCHE, "doctor"]
    done = subprocess.run(command, env=private.env, capture_output=True, text=True)
    assert done.returncode == 1 and "sysctl user.max_user_namespaces=" in done.stdout


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_an_ordinary_users_first_use_resumes_and_is_safe_when_two_run_at_once():
    def start(installation, *words):
        command = [*within, CLOCHE, *words]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=installation.env, cwd="/", text=True, **pipes)

    def fetched():
        return {path: path.stat().st_ino for path in assets.glob("debian/*/archives/*.deb")}

    with tempfile.TemporaryDirectory() as folder:
        assets = Path(folder, "assets")
        first, second = (Installation(Path(folder, name), assets=assets) for name in "ab")
        within = as_ordinary_user(folder)
        try:
            with start(first, *ANSWER) as interrupted:
                assert any("Unpacking packages" in line for line in interrupted.stderr)
                interrupted.kill()
                os.kill(int(first.home.lock.read_text()), signal.SIGKILL)
            before = fetched()
            clients = [start(each, *ANSWER) for each in (first, first, second)]
            eventually(lambda: (assets / "work/default/seed.erofs").exists(), 1800)
            assert fetched() == before != {}
            said = [client.communicate() for client in clients]
            assert [out for out, _ in said] == ["42\n"] * 3, said
            assert any("Waiting for another set-up" in progress for _, progress in said)
            assert len(os.listdir(assets / "images")) == 1
            assert not (assets / "work").exists()
        finally:
            for each in (first, second):
                autostart.stop_server(each.home)


@pytest.mark.always
@pytest.mark.timeout(900)
def test_the_config_can_name_another_qemu_and_snapshots_keep_theirs(microvm, install, tmp_path):
    """Debian's own, extracted as an operator would extract a newer one, and marked to differ."""

    async def extract_qemu():
        async with workshop(Assets(tmp_path / "fetching"), None, lambda *_: None) as shop:
            await extract(await shop.fetch("", ["qemu-system-x86"]), tmp_path / "newer")

    asyncio.run(extract_qemu())
    with (other := tmp_path / "newer/usr/bin/qemu-system-x86_64").open("ab") as file:
        file.write(b"another build")
    (tmp_path / "assets").mkdir()
    for path in (ASSETS / "images", *ASSETS.glob("*.json")):
        (tmp_path / "assets" / path.name).symlink_to(path)
    shutil.copytree(ASSETS / "microvm", tmp_path / "assets/microvm")
    installation = install(f'pool.size = 0\nmicrovm.qemu = "{other}"', assets=tmp_path / "assets")
    assert "QEMU " in installation.cli("doctor").stdout
    snapshot = Sandbox.create(memory_mib=256).snapshot()
    manifest = json.loads((installation.home.snapshots / snapshot.id / "manifest.json").read_text())
    assert manifest["makeup"]["build"] != Assets(ASSETS).fetched("microvm")
    installation.cli("server", "stop")
    shutil.rmtree(tmp_path / "newer")
    with pytest.raises(cloche.ConfigError, match="QEMU"):
        Sandbox.create()
    assert Sandbox.create(snapshot=snapshot).fork()[0].run("true").exit_code == 0
