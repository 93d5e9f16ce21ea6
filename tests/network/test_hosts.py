"""The host's own situation: a proxy, mirrors, a source address, and an ordinary user."""

import shutil
import tempfile
from pathlib import Path

import pytest

from cloche import Sandbox, Secret

from ..support.serving import KEY as API_KEY
from ..support.serving import as_ordinary_user
from .clients import curl, described, exchange, status
from .outside.site import KEY


@pytest.mark.slow
@pytest.mark.parametrize("way", ["config", "environment", "tls"])
def test_it_works_behind_a_companys_proxy(world, another, way):
    url = "https://me:p%40ss@api.test:3129" if way == "tls" else "http://me:p%40ss@api.test:3128"
    env = {"HTTPS_PROXY": url, "http_proxy": url, "no_proxy": "x.example, .other.test"}
    settings = [f'network.proxy = "{url}"', 'network.no_proxy = ["other.test"]']
    home = another() if way == "environment" else another(*settings)
    with world.serving(home, env if way == "environment" else {}), Sandbox.create() as box:
        Secret.set("KEY", KEY, host="behind.test:8443", header="X-Api-Key")
        box.network.set("public")
        box.secrets.add("KEY")
        assert curl(box, "https://behind.test:8443/guarded").stdout == "welcome"
        for url in ("https://behind.test/", "http://behind.test/a", "https://other.test/"):
            assert status(box, url) == 200
        assert status(box, "https://private.test/") == 403
        assert set(
            described(box, "http://behind.test/a")["headers"]["proxy-authorization"][6:]
        ) == {"*"}
    assert {(each["method"], each["target"]) for each in world.seen("proxy")} == {
        ("CONNECT", "behind.test:8443"),
        ("CONNECT", "behind.test:443"),
        ("GET", "http://behind.test/a"),
    }


def test_a_source_address_is_used_and_no_other(world, another):
    with world.serving(another('network.source_address = "203.0.113.2"')), Sandbox.create() as box:
        box.network.set("public")
        assert described(box, "https://api.test/")["peer"] == "203.0.113.2"
        assert status(box, "https://six.test/") == 502


@pytest.mark.slow
def test_the_hosts_own_mirrors_are_used_and_open_on_their_own_ports(
    engine, world, another, tmp_path
):
    pip = "\ufeff[global]\r\nindex_url = https://me:hidden@mirror.test:8443/simple\r\n"
    (tmp_path / "pip.conf").write_text(pip)
    (tmp_path / "npmrc").write_text("registry = http://10.1.0.10:8080/npm/\n")
    env = {"PIP_CONFIG_FILE": f"{tmp_path}/pip.conf", "npm_config_userconfig": f"{tmp_path}/npmrc"}
    home = another('network.packages = ["other.test"]')
    with world.serving(home, env), Sandbox.create() as box:
        box.run("pip download --retries 0 nothing; sudo npm view nothing")
        assert {"/simple/nothing/", "/npm/nothing"} <= {each["path"] for each in world.seen("http")}
        assert "hidden" not in box.run("pip config list").stdout
        urls = ("https://other.test/", "https://mirror.test/", "https://private.test:8443/")
        assert [status(box, url) for url in urls] == [200, 403, 403]
        box.network.set("public")
        assert [status(box, url) for url in urls] == [200, 403, 403]


@pytest.mark.parametrize(
    "setting",
    [
        'allow_private = ["example.com"]',
        'packages = ["a b"]',
        'proxy = "socks5://a:1"',
        'ca_file = "/no"',
    ],
)
def test_a_bad_setting_is_named(install, setting):
    home = install(f"network.{setting}")
    assert f"network.{setting.split()[0]}" in home.cli("ls", code=125).stderr
    assert f"network.{setting.split()[0]}" in home.cli("doctor", code=1).stdout


@pytest.mark.slow
@pytest.mark.always
def test_an_ordinary_users_sandboxes_have_the_same_network(engine, world, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        home = world.installation(Path(folder, "home"))
        home.copy_assets()
        shutil.copy(world.folder / "ca.pem", folder)
        home.home.config.write_text(home.home.config.read_text().replace(str(world.folder), folder))
        monkeypatch.setenv("CLOCHE_HOME", str(home.home.root))
        with world.serving(home, {"CLOCHE_API_KEY": API_KEY}, as_ordinary_user(folder)):
            Secret.set("KEY", KEY, host="api.test", header="X-Api-Key")
            with Sandbox.create(network={"allow": ["api.test"]}, secrets=["KEY"]) as box:
                assert Path(f"/proc/{home.server()['pid']}").stat().st_uid != 0
                assert curl(box, "https://api.test/guarded").stdout == "welcome"
                assert exchange(box, "api.test", 7000, b"raw") == "raw"
                assert status(box, "https://other.test/") == 403
