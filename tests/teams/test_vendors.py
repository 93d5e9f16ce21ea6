"""Other vendors' doors have the same keys, limits and audit log."""

import re

import e2b
import pytest
from vercel.sandbox import SandboxApiError, SandboxCredentials, sync

from cloche import Audit
from cloche.api.e2b import code, files, processes, transfers, watches
from cloche.api.e2b.dialects import Api, Inside
from cloche.api.rules import ANYONE, Rules
from cloche.api.vercel.dialect import VercelDialect
from cloche.control.actions import EVERY_ACTION

from ..support.teams import client

pytestmark = [pytest.mark.slow, pytest.mark.always]
INSIDE = [each.router for each in (code, files, processes, transfers, watches)]
BY_A_TOKEN = re.compile("/e2b-sandbox|/e2b/volumecontent|/e2b/uploads")


def routes():
    doors = [(Api.routers, Api.rules), (INSIDE, Inside.rules)]
    for routers, table in (*doors, (VercelDialect.routers, VercelDialect.rules)):
        found = [route for router in routers for route in router.routes]
        (rules := Rules([])).add(found, table)
        yield from ((it, rules.by_name[it.name]) for it in found if hasattr(it, "methods"))


def for_e2b(team, key=None):
    urls = {"api_url": f"{team.url}/e2b", "sandbox_url": f"{team.url}/e2b-sandbox"}
    return urls | {"api_key": (key or team.admin).secret, "domain": "localhost:1"}


def vercel(team):
    credentials = SandboxCredentials(team.admin.secret, "team", "project")
    options = sync.SandboxServiceOptions(
        base_url=f"{team.url}/vercel", credentials_factory=lambda: credentials
    )
    return sync.SyncSandboxClient.create(options=options)


def ask(http, route, names, **options):
    path = re.sub(r"\{(\w+)[^}]*\}", lambda it: names.get(it[1], "a"), route.path)
    return http.request(min(route.methods), path, **options)


def test_every_vendors_route_refuses_no_key_and_a_key_that_lacks_its_action(tenant):
    team = tenant()
    lacking = {
        it: team.key(role="operator", scopes=sorted(EVERY_ACTION - {it})) for it in EVERY_ACTION
    }
    assert [rule.operation for _, rule in routes() if rule.needs == ANYONE] == ["vercel_get_health"]
    with client(team.url) as http:
        for route, rule in (each for each in routes() if each[1].needs != ANYONE):
            status = 403 if route.path.startswith("/vercel") else 401
            assert ask(http, route, {}).status_code == status, route.name
            if rule.action:
                headers = {"Authorization": f"Bearer {lacking[rule.action].secret}"}
                answer = ask(http, route, {}, headers=headers)
                if BY_A_TOKEN.match(route.path):
                    assert answer.status_code == 401, route.name
                else:
                    assert (answer.status_code, rule.action in answer.text) == (403, True), (
                        route.name
                    )


def test_no_vendors_route_finds_another_teams_things(tenant):
    victim, stranger = tenant(), tenant()
    sbx = e2b.Sandbox.create(**for_e2b(victim))
    box = vercel(victim).create_sandbox(name="victims")
    volume = e2b.Volume.create("victims-volume", **for_e2b(victim)).volume_id
    saved = sbx.create_snapshot().snapshot_id.partition(":")[0]
    names = {"sandbox": sbx.sandbox_id, "name": "victims", "session": box.current_session_id}
    names |= {"volume": volume, "drive": volume, "snapshot": saved, "template": saved}
    with stranger.http() as http:
        for route, _ in routes():
            if not BY_A_TOKEN.match(route.path) and "get_or_create" not in route.name:
                answer = ask(http, route, names, json={} if "{" in route.path else [])
                # An upload's URL is the asker's own, whatever template it names.
                is_own = "{" not in route.path or route.name == "e2b_ask_for_upload"
                assert answer.status_code in (400, 404) or is_own, route.name
                assert not (is_own and any(it in answer.text for it in names.values())), route.name
    assert sbx.is_running() and box.run_process("true").returncode == 0


def test_a_sandboxs_token_has_its_keys_rights_and_ends_with_it(tenant):
    team = tenant()
    made, reader = e2b.Sandbox.create(**for_e2b(team)), team.key(role="viewer")
    sbx = e2b.Sandbox.connect(made.sandbox_id, **for_e2b(team, reader))
    with pytest.raises(e2b.SandboxException, match="commands:write"):
        sbx.commands.run("true")
    assert sbx.is_running()
    reader.revoke()
    with pytest.raises(e2b.AuthenticationException):
        sbx.commands.list()


def test_a_limit_is_each_clients_own_error_and_calls_are_audited(tenant):
    team = tenant(limits={"running": 1})
    (sbx := e2b.Sandbox.create(**for_e2b(team))).commands.run("true")
    with pytest.raises(e2b.RateLimitException, match="running"):
        e2b.Sandbox.create(**for_e2b(team))
    with pytest.raises(SandboxApiError) as caught:
        vercel(team).create_sandbox()
    assert (caught.value.status_code, caught.value.code) == (429, "rate_limited")
    with team.using():
        noted = {(it.operation, it.status, it.target == sbx.sandbox_id) for it in Audit.list()}
    wanted = {("e2b_create_sandbox", 201, True), ("e2b_start_command", 200, True)}
    assert wanted | {("vercel_create_sandbox", 429, False)} <= noted
