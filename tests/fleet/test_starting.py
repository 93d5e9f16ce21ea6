"""Servers that are set up wrongly, and an installation that grows into a fleet."""

import json
import re
import signal
import subprocess

import pytest

from cloche import Host, Sandbox, Secret, Volume
from cloche.server.fleet.keys import make_keys

from ..support.counter import count, start_counter
from ..support.installation import CLOCHE, Installation
from ..support.serving import serving
from ..support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.whole_runs_only]
FLEET = {"hosts": 1, "regions": {}}


def settings(fleet, keys=None, role="replica", port=7500, name="another"):
    node = {
        "role": role,
        "keys": str(keys or fleet.folder / "keys"),
        "address": fleet.hub.address,
        "port": port,
        "name": name,
    }
    return (
        fleet.settings() + "[node]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in node.items())
    )


def inside(fleet):
    return ["nsenter", f"--net=/proc/{fleet.hub.pid}/ns/net"]


def refusal(fleet, folder, text):
    (made := Installation(folder, "")).home.config.write_text(text)
    argv = [*inside(fleet), CLOCHE, "serve", "--port", "0"]
    done = subprocess.run(argv, env=made.env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 125 and "Traceback" not in done.stderr, done
    assert fleet.bucket()["secret_key"] not in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("10.77.0.1/postgres", "10.77.0.1:1/postgres", "database can't be reached.*refused"),
        ("10.77.0.1/postgres", "10.77.0.1/other", 'database "other" does not exist'),
        ("postgresql://cloche:", "postgresql://cloche:x", "password authentication failed"),
        ("postgresql://", "mysql://", "store.url: must be a URL that starts with postgresql"),
        ("cloche-usual", "elsewhere", "bucket 'elsewhere'"),
        (":8333", ":1", "bucket 'cloche-usual' fails"),
        ('secret_key = "', 'secret_key = "x', "bucket 'cloche-usual' fails.*(403|Signature)"),
        ('role = "replica"', 'role = "host"\nregion = "eu"', "no bucket for the region 'eu'"),
    ],
)
def test_a_wrong_setting_stops_a_server_with_the_cause(fleet, tmp_path, old, new, cause):
    assert old in (text := settings(fleet))
    assert re.search(cause, refusal(fleet, tmp_path, text.replace(old, new)))


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        (["secrets-key.json"], "secrets-key.json is not this fleet's"),
        (["node.pem"], "certificate .*node.pem can't be used"),
        (["node.pem", "authority.pem"], "authority.pem is not this fleet's"),
    ],
)
def test_wrong_keys_stop_a_server_with_the_cause(fleet, tmp_path, others, cause):
    keys = make_keys(tmp_path / "keys")
    for wrong, right in zip(keys.paths(), fleet.keys.paths(), strict=True):
        wrong.write_bytes((wrong if wrong.name in others else right).read_bytes())
    assert re.search(cause, refusal(fleet, tmp_path / "home", settings(fleet, tmp_path / "keys")))


def test_a_host_that_nomad_gave_no_socket_stops_with_the_cause(fleet, tmp_path, monkeypatch):
    monkeypatch.setenv("NOMAD_SECRETS_DIR", str(tmp_path))
    monkeypatch.setenv("CLOCHE_NOMAD_NODE", "any")
    text = settings(fleet).replace('role = "replica"', 'role = "host"')
    assert "alloc_dir" in refusal(fleet, tmp_path / "home", text)


def test_a_wrong_version_stops_a_server_with_the_cause(fleet, tmp_path):
    ((version,),) = fleet.sql("SELECT version_num FROM alembic_version")
    fleet.sql("UPDATE alembic_version SET version_num = '9999'")
    try:
        assert "newer Cloche" in refusal(fleet, tmp_path / "a", settings(fleet))
    finally:
        fleet.sql("UPDATE alembic_version SET version_num = %s", version)
    report = json.dumps({"address": "a", "port": 1, "protocol": 99, "version": "99.0"})
    columns = "id, created, name, role, state, lease, seen, excused, report"
    fleet.sql(
        f"INSERT INTO hosts ({columns}) VALUES ('x', 0, 'later', 'host', 'ready', 'x', 0, 99, %s)",
        report,
    )
    try:
        assert "can't work beside 99.0, on later" in refusal(fleet, tmp_path / "b", settings(fleet))
    finally:
        fleet.sql("DELETE FROM hosts WHERE id = 'x'")


@pytest.mark.timeout(900)
def test_an_installation_grows_into_a_fleet_with_all_that_it_has(
    fleet, _shared, tmp_path, monkeypatch
):
    """The second host has set nothing up, and takes its image and its engine from the bucket."""
    monkeypatch.delenv("CLOCHE_URL")
    monkeypatch.setenv("CLOCHE_HOME", str((first := Installation(tmp_path / "first")).home.root))
    Secret.set("TOKEN", "value", host="api.example.com", header="X-Token")
    start_counter(box := Sandbox.create(name="old", secrets=["TOKEN"]))
    with Sandbox.create(volumes={"/v": Volume.create("data")}) as writer:
        writer.files.write("/v/a", "kept")
    assert count(box) == 1
    box.snapshot("saved")
    fleet.sql("CREATE DATABASE grown")

    def configure(installation, port, name):
        text = settings(fleet, tmp_path / "keys", "host", port, name).replace("/postgres", "/grown")
        installation.home.config.write_text(
            text.replace("[fleet.storage]", '[fleet.storage]\nprefix = "grown"')
        )

    configure(first, 7500, "first")
    subprocess.run([*inside(fleet), CLOCHE, "server", "migrate"], check=True)
    first.cli("fleet", "keys", str(tmp_path / "keys"))
    configure(second := Installation(tmp_path / "second", assets=None), 7510, "second")
    assert "Start its host first" in refusal(
        fleet, second.home.root, second.home.config.read_text()
    )
    second.home.assets.unlink()
    with serving(first.env, within=inside(fleet)), serving(second.env, within=inside(fleet)):
        try:
            assert count(Sandbox.get("old")) == 2
            Host.get("first").drain()
            assert (count(box), count(Sandbox.create(snapshot="saved"))) == (3, 2)
            assert Sandbox.create(volumes={"/v": "data"}).files.read("/v/a") == b"kept"
            assert box.run("echo $TOKEN").stdout.strip()
            assert {each.host_id for each in Sandbox.list()} == {Host.get("second").id}
        finally:
            for each in Sandbox.list():
                each.delete(force=True)


def test_fleet_dev_starts_one_and_leaves_nothing(private):
    argv = [CLOCHE, "fleet", "dev", "--hosts", "1"]
    with subprocess.Popen(argv, env=private.env, stdout=subprocess.PIPE, text=True) as dev:
        try:
            env = dict(dev.stdout.readline().split()[1].split("=") for _ in range(2))
            assert private.cli("run", "--", "echo", "hello", env=env).stdout == "hello\n"
            assert "host-1" in private.cli("fleet", "status", env=env).stdout
        finally:
            dev.send_signal(signal.SIGINT)
    assert dev.returncode == 0 and not (private.home.root / "fleet-dev").exists()
    eventually(lambda: subprocess.run(["pgrep", "-f", f"{private.home.root}/fleet-dev"]).returncode)
