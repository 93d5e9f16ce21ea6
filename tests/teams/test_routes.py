"""Every route in the server's own table, tried by those who must not get in."""

import json
import re

import asyncssh
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from cloche import Agent, Secret, SshKey, Template, Volume, Webhook
from cloche.api.app import routes
from cloche.api.rules import ANYONE, Rules
from cloche.control.actions import EVERY_ACTION, OF_A_TOKEN

from ..support.teams import client

RULES = Rules(routes()).by_name
OPEN = {"get_keys", "get_health", "get_readiness", "get_front_page", "get_console_file", "get_sso"}
OPEN |= {"start_sso", "finish_sso", "begin_session", "start_login", "collect_login"}
GUARDED = [route for route in routes() if route.name not in OPEN]
# These make the caller's own of that name, whoever else has one.
MAKE_THEIR_OWN = {"set_secret", "register_agent"}


def public_key():
    return asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()


class Caller:
    """Makes a request that is valid for its route, about one team's things."""

    def __init__(self, url, names):
        self.url, self.names = url, names
        with client(url) as http:
            document = http.get("/openapi.json").json()
        self.schemas = document["components"]["schemas"]
        self.operations = {
            it["operationId"]: it for path in document["paths"].values() for it in path.values()
        }

    def sample(self, name, schema):
        if name in self.names and name != "name":
            return self.names[name]
        schema = self.schemas[schema["$ref"].split("/")[-1]] if "$ref" in schema else schema
        if options := schema.get("anyOf"):
            return self.sample(name, options[0])
        if (kind := schema.get("type")) == "object":
            fields = schema.get("properties", {})
            wanted = [
                *schema.get("required", ()),
                *{"snapshot", "upload", "sandbox", "states"} & fields.keys(),
            ]
            return {it: self.sample(it, fields[it]) for it in wanted}
        if kind == "array":
            return [self.sample(name, schema["items"])]
        return {"integer": max(int(schema.get("minimum", 1)), 1), "number": 1}.get(kind, "sample")

    def __call__(self, route, secret):
        """Gives the status, and the start of the answer."""
        path = re.sub(r"\{(\w+)[^}]*\}", lambda it: str(self.names.get(it[1], 1)), route.path)
        if route.name.endswith("agent_definition") or route.name.endswith("register_agent"):
            path = f"/v1/agents/{self.names['definition']}"
        if not hasattr(route, "methods"):
            headers = {"Authorization": f"Bearer {secret}"} if secret else {}
            try:
                with connect(f"ws{self.url[4:]}{path}", additional_headers=headers, proxy=None):
                    return 101, ""
            except InvalidStatus as refusal:
                return refusal.response.status_code, refusal.response.body.decode()
        operation = self.operations.get(route.name, {})
        needed = [
            it for it in operation.get("parameters", ()) if it["in"] == "query" and it["required"]
        ]
        query = {it["name"]: self.sample(it["name"], it["schema"]) for it in needed}
        content = operation.get("requestBody", {}).get("content", {}).get("application/json")
        body = content and self.sample("", content["schema"])
        if route.name == "run_code_in_a_throwaway":
            body["sandbox"] = {"snapshot": self.names["snapshot"]}
        with (
            client(self.url, secret) as http,
            http.stream(*route.methods, path, params=query, json=body) as answer,
        ):
            return answer.status_code, next(answer.iter_text(), "")


@pytest.fixture
def victim(tenant):
    """A team with one of everything, and a way to ask for each of its things."""
    with (team := tenant()).using():
        box = team.box = team.create(name="victims-box")
        Secret.set("VICTIMS_SECRET", "a value", host="example.com")
        Agent.register("victims-agent", ["true"])
        things = {
            "sandbox": box,
            "process": box.start("cat", pty=True),
            "snapshot": box.snapshot("victims-snapshot", memory=False),
            "volume": Volume.create("victims-volume"),
            "template": Template.create("victims-template", pool_size=0),
            "webhook": Webhook.create("https://203.0.113.1/victims", states=["failed"]),
            "token": box.token(),
            "key": team.admin,
            "team": team.team,
        }
        SshKey.create("victims-ssh-key", public_key())
    with team.http() as http:
        names = {"upload": http.post("/v1/uploads", content=b"x").json()["id"]}
    names |= {kind: each.id for kind, each in things.items()}
    team.marks = ["victims", "VICTIMS", *names.values()]
    names |= {"name": "VICTIMS_SECRET", "definition": "victims-agent", "image": "victims:1"}
    names |= {
        "policy": "none",
        "states": ["failed"],
        "public_key": public_key(),
        "url": "https://203.0.113.1/",
        "path": "/",
    }
    names |= {"gestures": [{"type": "click"}], "action": {"action": "screenshot"}, "limits": {}}
    team.call = Caller(team.url, names | {"reference": "127.0.0.1:1/none"})
    return team


def test_only_the_routes_that_are_meant_to_be_are_open():
    assert {name for name, rule in RULES.items() if rule.needs == ANYONE} == OPEN
    assert {rule.action for rule in RULES.values()} - {None} == EVERY_ACTION
    assert len(GUARDED) > 150


def test_every_route_refuses_no_key_and_a_key_that_lacks_its_action(victim):
    with client(victim.url) as http:
        assert http.post("/mcp").status_code == 401
    lacking = {
        action: victim.key(role="operator", scopes=sorted(EVERY_ACTION - {action}))
        for action in EVERY_ACTION
    }
    for route in GUARDED:
        assert victim.call(route, None)[0] == victim.call(route, "wrong")[0] == 401, route.name
        if action := (rule := RULES[route.name]).action:
            status, said = victim.call(route, lacking[action].secret)
            assert (status, rule.is_local or action in said) == (
                401 if rule.is_local else 403,
                True,
            ), route.name


def test_every_route_takes_another_teams_things_for_none(victim, tenant):
    stranger, before = tenant().admin, victim.box.processes()[0]._info
    wrong = {}
    # Lists come first, before the stranger's own audit log has what it asked for.
    for route in sorted(GUARDED, key=lambda it: "{" in it.path or "GET" not in it.methods):
        status, said = victim.call(route, stranger.secret)
        if (RULES[route.name].action or "").startswith(("teams:", "hosts:", "metrics:")):
            is_right = status in (401, 403)
        elif "{" in route.path and route.name not in MAKE_THEIR_OWN:
            is_right = status == 404 and json.loads(said)["detail"].startswith("there is no")
            is_right &= "{sandbox}" not in route.path or "sandbox_not_found" in said
        else:
            is_right = "GET" not in route.methods or not any(it in said for it in victim.marks)
            is_right &= status < 500 and (
                status < 300 or "GET" not in route.methods or "authority" in route.path
            )
        wrong |= {} if is_right else {route.name: (status, said[:200])}
        if route.name in MAKE_THEIR_OWN:
            with client(victim.url, stranger.secret) as http:
                http.delete("/v1/secrets/VICTIMS_SECRET"), http.delete("/v1/agents/victims-agent")
    assert not wrong, str(wrong)
    with client(victim.url, stranger.secret) as http:
        assert [
            http.get(f"/v1/{it}").json()["items"] for it in ("sandboxes", "snapshots", "templates")
        ] == [[]] * 3
        assert (
            http.get("/v1/me", headers={"Cloche-Team": victim.name}).json()["code"]
            == "team_not_found"
        )
    assert [each._info for each in victim.box.processes()] == [before]
    with victim.using():
        assert [each.name for each in Secret.list()] == ["VICTIMS_SECRET"]
    # The same requests do find those things for their own team.
    for route in GUARDED:
        if getattr(route, "methods", None) == {"GET"} and re.fullmatch(
            r"/v1/(?!ssh|teams|hosts)\w+/\{\w+\}", route.path
        ):
            assert victim.call(route, victim.admin.secret)[0] == 200, route.name


def test_every_route_refuses_another_sandboxs_token_and_a_token_has_only_its_own(victim):
    others, own, wrong = victim.create().token(), victim.box.token(), {}
    for route in (each for each in GUARDED if each.path != "/v1/me"):
        status, said = victim.call(route, others.secret)
        if (
            "{sandbox}" in route.path
            and RULES[route.name].action in OF_A_TOKEN
            and route.name != "diff_sandbox"
        ):
            is_right = (status, json.loads(said)["code"]) == (404, "sandbox_not_found")
        else:
            is_right = {status, victim.call(route, own.secret)[0]} <= {401, 403}
        wrong |= {} if is_right else {route.name: (status, said[:200])}
    assert not wrong, str(wrong)
    with client(victim.url, own.secret) as http:
        assert http.post("/mcp").status_code == 403
        assert http.get("/v1/sandboxes/victims-box").json()["id"] == victim.box.id
