"""Teams, roles, keys and tokens."""

import json
import time

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import cloche
from cloche import AuthenticationError, ForbiddenError, Key, Sandbox, Secret, Team, Volume

from ..support.serving import as_root
from ..support.teams import client
from ..support.waiting import eventually


def test_a_key_is_shown_once_and_stored_as_a_hash(company, tenant):
    key = (team := tenant()).key("ci")
    assert (key.role, key.last_used, Key.get("ci", team=team.name).secret) == ("member", None, None)
    with team.using(key):
        assert (Key.whoami().team, Key.whoami().teams) == (team.name, [team.name])
    used = Key.get("ci", team=team.name).last_used
    company.cli("server", "stop")
    assert Key.get("ci", team=team.name).last_used == used > key.created
    files = [*company.home.root.glob("*.*"), *company.home.spool.iterdir()]
    assert not any(key.secret.encode() in each.read_bytes() for each in files if each.is_file())
    with pytest.raises(cloche.NameTakenError):
        team.key("ci")


def test_a_retried_create_gives_one_key_whose_last_secret_works(tenant):
    with (team := tenant()).http() as http:
        again = {"json": {"name": "once"}, "headers": {"Idempotency-Key": "k"}}
        first, second = (http.post("/v1/keys", **again).json() for _ in range(2))
    codes = [client(team.url, each["secret"]).get("/v1/me").status_code for each in (first, second)]
    assert (first["id"], codes) == (second["id"], [401, 200])


def test_roles_and_scopes_bound_what_a_key_does(tenant):
    (box := (team := tenant()).create(name="same-name")).files.write("f", "seen")
    tenant().create(name="same-name")
    with team.using(team.key(role="viewer")):
        seen = Sandbox.get("same-name")
        assert seen.files.read("f") == b"seen"
        for forbidden in (
            lambda: seen.run("true"),
            seen.delete,
            Sandbox.create,
            Key.list,
            lambda: seen.url(80),
        ):
            with pytest.raises(ForbiddenError, match="this needs"):
                forbidden()
        with pytest.raises(ForbiddenError, match="commands:write"):
            seen.process(box.start("cat", pty=True).id).attach()
    with team.using():
        Secret.set("KEY", "a value", host="example.com"), Volume.create("data")
    with team.using(team.key(scopes=["Sandboxes:*", "ports:connect"])):
        for option in ({"secrets": ["KEY"]}, {"volumes": {"/d": "data"}}, {"snapshot": "any"}):
            with pytest.raises(ForbiddenError):
                Sandbox.create(**option)
        assert Sandbox.get(box.id).url(80)
        with pytest.raises(ForbiddenError, match="ports:write"):
            Sandbox.get(box.id).url(80, public=True)
    with pytest.raises(ForbiddenError, match=r"mounts\.teams"):
        team.create(volumes={"/m": {"folder": "/usr/share"}})
    with pytest.raises(cloche.InvalidArgumentError, match=r"no action 'file:read'.*files:read\?"):
        team.key(scopes="file:read")
    with pytest.raises(cloche.InvalidArgumentError, match="viewer can't have"):
        team.key(role="viewer", scopes="files:write")


def test_no_key_makes_or_removes_one_above_itself_or_sheds_its_limits(tenant):
    (team := tenant()).key("above", role="operator")
    with team.using():
        for act in (lambda: Key.create("up", role="operator"), Key.get("above").revoke, Team.list):
            with pytest.raises(ForbiddenError):
                act()
    with team.using(team.key("bound", role="admin", limits={"running": 1})):
        for act in (
            lambda: Key.create("free"),
            lambda: Key.get("bound").update(limits={"running": None}),
        ):
            with pytest.raises(ForbiddenError, match="with limits"):
                act()
    with pytest.raises(cloche.InvalidArgumentError, match="server's own"):
        Key.get("api-key").revoke()


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_a_keys_end_cuts_its_streams_and_its_tokens(tenant, end):
    process = (box := (team := tenant()).create()).start("cat", pty=True)
    key = team.key(expires_in=3 if end == "expired" else None)
    with team.using(key):
        token, link = Sandbox.get(box.id).token(), Sandbox.get(box.id).previews.link(80)
    place = f"/v1/sandboxes/{box.id}/processes/{process.id}"
    bearer = {"Authorization": f"Bearer {token.secret}"}
    with (
        team.http(key).stream("GET", f"{place}/output") as output,
        connect(
            f"ws{team.url[4:]}{place}/terminal", additional_headers=bearer, proxy=None
        ) as terminal,
        connect(
            f"ws{team.url[4:]}/v1/sandboxes/{box.id}/ssh", additional_headers=bearer, proxy=None
        ) as ssh,
    ):
        assert json.loads(terminal.recv(30))["type"] == "start" and ssh.recv(30).startswith(b"SSH-")
        key.revoke() if end == "revoked" else None
        with pytest.raises(Exception, match="closed connection"):
            output.read()
        for socket in (terminal, ssh):
            with pytest.raises(ConnectionClosed):
                while socket.recv(30):
                    pass
    assert end in team.http(key).get("/v1/me").json()["detail"]
    assert team.http(token).get("/v1/me").status_code == 401
    assert end == "revoked" or link.expires_at <= key.expires_at + 1
    assert box.run("echo still here").stdout == "still here\n"


def test_a_token_serves_one_sandbox_and_goes_with_it(tenant):
    box = (team := tenant()).create(tags={"customer": "acme"})
    token, reader = box.token(expires_in=60), box.token(scopes="*:read", name="reader")
    assert [each.name for each in box.tokens()] == ["token", "reader"]
    with team.using(token):
        mine = Sandbox.get(box.id)
        assert mine.run("echo hi").stdout == "hi\n" and mine.tags == {}
        assert mine.previews.link(80).expires_at < time.time() + 62
    with team.using(reader), pytest.raises(ForbiddenError):
        Sandbox.get(box.id).files.write("f", "no")
    with pytest.raises(cloche.InvalidArgumentError, match="token can't have"):
        box.token(scopes="network:write")
    reader.revoke()
    assert team.http(reader).get("/v1/me").status_code == 401
    box.delete()
    with team.using(token), pytest.raises(AuthenticationError):
        Key.whoami()


def test_a_team_is_deleted_only_when_it_is_empty(tenant):
    box = (team := tenant()).create()
    with pytest.raises(cloche.InUseError, match="sandboxes"):
        team.team.delete()
    box.delete(), team.team.delete()
    assert team.http().get("/v1/me").status_code == 401
    with pytest.raises(cloche.InUseError):
        Team.get("default").delete()


def test_the_command_line_manages_teams_keys_and_logins(company, tmp_path):
    def cli(*words, **options):
        return company.cli(*words, **options).stdout

    cli("team", "create", "Shop", "--limit", "Running=2,spend=9.5", "--network", "none")
    cli(
        "team",
        "set",
        "shop",
        "--limit",
        "spend=none",
        "--network",
        "unlimited",
        "--retention",
        "zero=true",
    )
    assert "--network" in company.cli("team", "set", "shop", "--deny", "a.test", code=125).stderr
    shop = json.loads(cli("team", "show", "shop", "--json"))
    assert (shop["limits"]["running"], shop["limits"]["spend"], shop["network"]) == (2, None, None)
    secret = cli("key", "create", "ci", "--team", "shop", "--expires-in", "2d").strip()
    laptop = {"CLOCHE_HOME": str(tmp_path / "laptop")}
    cli("login", company.url, "--with-key", input=f"\ufeff{secret}\r\n", env=laptop)
    assert json.loads(cli("whoami", "--json", env=laptop))["team"] == "shop"
    assert (tmp_path / "laptop/login.json").stat().st_mode & 0o077 == 0
    cli("ssh", "--config", "--print", env=laptop)
    assert secret in (tmp_path / "laptop/ssh/endpoint.json").read_text()
    cli("key", "rm", "ci", env={"CLOCHE_TEAM": "shop"})
    assert "revoked" in company.cli("ls", env=laptop, code=125).stderr
    cli("logout", env=laptop)
    eventually(lambda: not (tmp_path / "laptop/login.json").exists())
    assert not (tmp_path / "laptop/ssh/endpoint.json").exists()


@pytest.mark.anyio
async def test_the_async_form_has_it_all(company):
    team = await cloche.AsyncTeam.create("async", limits={"running": 1})
    key = await cloche.AsyncKey.create("k", team=team.name)
    await key.update(limits={"cpus": 4})
    async with await cloche.AsyncSandbox.create() as box:
        assert (await box.token()).secret and (await box.stats()).memory_bytes > 0
    assert box.id in [row.group for row in await cloche.AsyncUsage.report("sandbox")]
    assert [it.operation for it in await cloche.AsyncAudit.list(team="async")] == [
        "update_key",
        "create_key",
    ]
    assert (await cloche.AsyncAudit.verify()).ok
    await team.delete()


def test_no_roundabout_way_gives_a_key_or_a_token_more(tenant):
    with (team := tenant()).using():
        Secret.set("KEY", "a value", host="example.com")
        cloche.Agent.register("private", ["true"], env={"PRIVATE": "x"})
    box = team.create(secrets=["KEY"])
    with team.using(team.key(scopes=["sandboxes:*", "commands:*"])):
        for act in (Sandbox.get(box.id).fork, lambda: Sandbox.get(box.id).rewind("any")):
            with pytest.raises(ForbiddenError):
                act()
    with team.using(team.key(role="admin", scopes="keys:*")), pytest.raises(ForbiddenError):
        cloche.SshKey.create("way-in", "ssh-ed25519 AAAA")
    with team.using(box.token()), pytest.raises(cloche.AgentNotFoundError) as refusal:
        Sandbox.get(box.id).agent("private")
    assert "private" not in refusal.value.hint


@as_root
def test_a_shared_template_brings_no_host_folder_to_another_team(tenant):
    saved = Sandbox.create(volumes={"/m": {"folder": "/usr/share"}}).snapshot()
    code = cloche.Template.create("mounted", snapshot=saved, pool_size=0).share()
    with tenant().using(), pytest.raises(ForbiddenError, match="host folders"):
        Sandbox.create(template=cloche.Template.claim(code))
