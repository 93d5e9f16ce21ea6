"""Images from a real registry."""

import asyncio
import json
import os
import sys

import pytest

import cloche
from cloche import AsyncImage, AsyncSandbox, Image, Sandbox
from cloche.system.architectures import native

from ..support.waiting import eventually
from . import making
from .making import entry, layout
from .registries import BASIC, PASSWORD, USER, Registry, log_in, serving


def with_word(folder, word, **options):
    return layout(folder, making.busybox(), [entry("word", word)], **options)


def word_in(image):
    with Sandbox.create(image) as box:
        return box.run("cat /word", check=True).stdout


def test_a_private_image_is_pulled_once_and_again_only_on_request(registry, shared, tmp_path):
    name = registry.push(f"{with_word(tmp_path / 'a', 'one')}:latest", "team/app:v1")
    first = shared.cli("run", "--image", name, "--", "cat", "/word")
    assert first.stdout == "one"
    steps = (f"Asking for {name}", f"Downloading {name}", "Packing the image", "Storing the image")
    assert all(f"cloche: {step}\n" in first.stderr for step in steps), first.stderr
    pinned, asked = (
        f"{registry.host}/team/app@{Image.get(name).manifest_digest}",
        registry.requests(""),
    )
    assert (word_in(name), registry.requests("")) == ("one", asked)
    blobs = registry.requests("/blobs/")
    assert Image.pull(pinned).digest == Image.pull(name).digest
    # Only the config, each time.
    assert len(registry.requests("/blobs/")) == len(blobs) + 2

    registry.push(f"{with_word(tmp_path / 'b', 'two')}:latest", "team/app:v1", "--format=v2s2")
    assert word_in(name) == "one"
    assert shared.cli("image", "pull", name).stdout == f"{name}\n"
    assert (word_in(name), word_in(pinned)) == ("two", "one")
    assert PASSWORD not in shared.home.log.read_text()


def test_many_first_uses_at_once_fetch_it_once(registry, tmp_path):
    source = with_word(tmp_path / "a", "crowd")
    name = registry.push(f"{source}:latest", "crowd")

    async def main():
        boxes = await asyncio.gather(*(AsyncSandbox.create(name) for _ in range(4)))
        assert {await box.files.read("/word") for box in boxes} == {b"crowd"}
        assert sorted((await AsyncImage.get(name)).used_by) == sorted(box.id for box in boxes)

    asyncio.run(main())
    assert len(registry.requests(making.manifest(source)["layers"][1]["digest"])) == 1


def test_an_index_gives_this_hosts_architecture_or_says_what_it_has(registry, tmp_path):
    ours, path = native().debian, tmp_path / "many"
    for each in ("s390x", ours, "riscv64"):
        with_word(path, each, tag=each, config=[f"--architecture={each}"])
    making.join_in_an_index(path, "all", ["s390x", ours, "riscv64"])
    making.join_in_an_index(path, "others", ["s390x", "riscv64"])
    assert word_in(registry.push(f"{path}:all", "many:all", "--all")) == ours
    assert word_in(Image.load(path, pick="all")) == ours
    with pytest.raises(cloche.BadImageError, match=f"linux/riscv64, linux/s390x.*linux/{ours}"):
        Sandbox.create(registry.push(f"{path}:others", "many:others", "--all"))


def test_a_missing_tag_and_a_refused_login_name_their_causes(
    registry, busybox, tmp_path, monkeypatch
):
    name = registry.push(f"{busybox}:latest", "box:1")
    with pytest.raises(cloche.ImageNotFoundError, match="no tag '2' of box"):
        Sandbox.create(f"{registry.host}/box:2")
    with pytest.raises(cloche.DownloadError, match=r"127\.0\.0\.1:1 can't be reached"):
        Sandbox.create("127.0.0.1:1/box")
    log_in(tmp_path, monkeypatch, registry.host, auth="YWxpY2U6d3Jvbmc=")
    with pytest.raises(cloche.LoginRefusedError, match="refused the login"):
        Sandbox.create(name)
    log_in(tmp_path, monkeypatch, "other.example")
    with pytest.raises(cloche.LoginRefusedError, match=r"wants a login.*docker login"):
        Image.pull(name)
    (tmp_path / "docker/config.json").write_text("{")
    with pytest.raises(cloche.ConfigError, match=r"config\.json"):
        Image.pull(name)
    login = {"username": USER, "password": PASSWORD}
    assert Image.pull(name, logins={f"https://{registry.host}/v2/": login}).origin == "registry"
    for own in (login, {"auth": BASIC, "identitytoken": ""}):
        entries = {"other.example": {"auth": "?"}, f"https://{registry.host}": own}
        (tmp_path / "docker/config.json").write_text(json.dumps({"auths": entries}))
        assert Image.pull(name).name == name


def test_a_login_can_come_from_a_credential_helper(registry, busybox, tmp_path, monkeypatch):
    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    (helper := tmp_path / "docker-credential-test").write_text(
        f"#!{sys.executable}\nprint({answer!r})"
    )
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    config = {"credHelpers": {registry.host: "test"}, "credsStore": "not-installed"}
    (tmp_path / "docker/config.json").write_text(
        json.dumps(config, indent=1), "utf-8-sig", newline="\r\n"
    )
    assert Image.pull(registry.push(f"{busybox}:latest", "helped")).settings["cmd"] == ["sh"]


@pytest.mark.slow
def test_short_names_go_to_the_default_registry_with_tls_and_tokens(install, tmp_path, monkeypatch):
    with Registry(tmp_path, tokens=True) as hub:
        for name in ("library/open:3", "team/closed"):
            hub.push(f"{with_word(tmp_path / 'a', name)}:latest", name)
        install(settings := f'pool.size = 0\nimages.default_registry = "{hub.host}"')
        with pytest.raises(cloche.ImageNotFoundError, match=r"network\.ca_file"):
            Image.pull("open:3")
        install(f'{settings}\nnetwork.ca_file = "{hub.ca_file}"')
        assert word_in("Open:3") == "library/open:3"
        with pytest.raises(cloche.LoginRefusedError):
            Sandbox.create("team/closed")
        log_in(tmp_path, monkeypatch, hub.host)
        assert word_in("team/closed") == "team/closed"
        assert [each.name for each in Image.list()[2:]] == ["open:3", "team/closed:latest"]


def test_a_bad_digest_or_a_cut_off_download_leaves_the_cache_sound(registry, shared, tmp_path):
    source = with_word(tmp_path / "a", "sound")
    name, (large, small) = (
        registry.push(f"{source}:latest", "sound"),
        making.manifest(source)["layers"],
    )
    good = (stored := registry.stored(small["digest"])).read_bytes()
    stored.write_bytes(good[:-1] + b"?")
    with pytest.raises(cloche.BadImageError, match=f"should have {small['digest']}"):
        Image.pull(name)
    stored.write_bytes(good)
    cuts = [True] * 4

    def cut(request, body):
        if request.path.endswith(large["digest"]) and cuts and cuts.pop():
            request.reply(200, body[:1000], {"Content-Length": len(body)})
            return True
        return False

    with registry.relay(cut) as host:
        with pytest.raises(cloche.DownloadError, match="cut off"):
            Sandbox.create(f"{host}/sound")
        assert (len(Image.list()), list(shared.home.images.glob("*"))) == (2, [])
        eventually(lambda: not list(shared.home.scratch.glob("*")))
        assert (word_in(f"{host}/sound"), cuts) == ("sound", [])
    with (
        registry.relay(lambda request, body: not request.reply(200, b"{}")) as host,
        pytest.raises(cloche.BadImageError, match="the manifest has the digest"),
    ):
        Image.pull(f"{host}/sound@{small['digest']}")


def test_a_login_does_not_follow_a_redirect(registry, busybox, tmp_path, monkeypatch):
    registry.push(f"{busybox}:latest", "moved")
    blobs, seen = {}, []

    def store(request):
        seen.append(request.headers["Authorization"])
        request.reply(200, blobs[request.path])

    def redirect(request, body):
        if request.headers["Authorization"] != f"Basic {BASIC}":
            request.reply(401, headers={"WWW-Authenticate": 'Basic realm="x"'})
        elif "/blobs/" in request.path:
            blobs[request.path] = body
            request.reply(307, headers={"Location": f"http://{elsewhere}{request.path}"})
        else:
            return False
        return True

    with serving(store) as elsewhere, registry.relay(redirect) as host:
        log_in(tmp_path, monkeypatch, host)
        Image.pull(f"{host}/moved")
    assert seen == [None, None]


def test_only_the_operator_can_pull_from_a_closed_range(registry, busybox, install, monkeypatch):
    name = registry.push(f"{busybox}:latest", "closed")
    for listed in ("", registry.host):
        own = install(f"pool.size = 0\nnetwork.allow_private = {json.dumps(listed.split())}")
        with monkeypatch.context() as remote:
            for variable in json.loads(own.cli("env", "--json").stdout).items():
                remote.setenv(*variable)
            if listed:
                assert Image.pull(name).size_bytes
            else:
                with pytest.raises(cloche.DownloadError, match=r"loopback.*allow_private"):
                    Image.pull(name)
