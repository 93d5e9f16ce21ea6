"""Other vendors' network settings. Their clients can't reach this server: these post JSON."""

from urllib.parse import quote

import pytest

from cloche import Sandbox, Team

from .clients import described, status
from .outside.site import KEY

pytestmark = [pytest.mark.slow, pytest.mark.always]
HEADERS = {"X-Api-Key": KEY}


@pytest.fixture
def call(enclosed):
    with enclosed.http() as http:
        key = http.post("/v1/server/loopback").json()["api_key"]

        def call(method, path, body=None):
            answer = http.request(
                method, path, json=body, headers={"Authorization": f"Bearer {key}"}
            )
            assert answer.is_success and KEY not in answer.text, answer.text
            return answer.content and answer.json()

        yield call


def reached(box):
    return [status(box, f"https://{name}.test/") == 200 for name in ("api", "other")]


def test_e2bs_rules(call, enclosed):
    def create(**body):
        return Sandbox.get(
            call("POST", "/e2b/v2/sandboxes", {"templateID": "base", **body})["sandboxID"]
        )

    assert reached(create()) == [True, True]
    assert reached(create(allow_internet_access=False)) == [False, False]
    rules = {"api.test": [{"transform": {"headers": HEADERS}}]}
    box = create(network={"allowOut": ["api.test"], "denyOut": ["0.0.0.0/0"], "rules": rules})
    assert reached(box) == [True, False] and status(box, "https://api.test/guarded") == 200
    assert "X-Api-Key" in str(call("GET", f"/e2b/sandboxes/{box.id}")["network"])
    assert not any(
        KEY.encode() in each.read_bytes() for each in enclosed.home.root.glob("control.db*")
    )
    call("PUT", f"/e2b/sandboxes/{box.id}/network", {})
    assert reached(box) == [True, True] and status(box, "https://api.test/guarded") != 200
    (box := create(network={"rules": rules})).network.set("public")
    assert status(box, "https://api.test/guarded") == 401


def test_vercels_rules_and_the_teams_ceiling(call):
    only = {"match": {"method": ["POST"], "path": {"startsWith": "/a"}}}
    policy = {"allow": {"api.test": [only | {"transform": [{"headers": HEADERS}]}]}}
    made = call("POST", "/vercel/v3/sandboxes", {"name": "box", "networkPolicy": policy})
    assert reached(box := Sandbox.get("box")) == [True, False]
    asked = ("-d 1 https://api.test/ab", "https://api.test/ab", "-d 1 https://api.test/b")
    assert ["x-api-key" in described(box, it)["headers"] for it in asked] == [True, False, False]
    session = f"/vercel/v2/sandboxes/sessions/{made['session']['id']}"
    call("POST", f"{session}/network-policy", {"mode": "allow-all"})
    assert reached(box) == [True, True]
    (team := Team.get("default")).update(network={"allow": ["api.test"]})
    try:
        call("POST", "/vercel/v3/sandboxes", {"name": "later"})
        of_e2b = call("POST", "/e2b/v2/sandboxes", {"templateID": "base"})["sandboxID"]
        for name in ("box", "later", of_e2b):
            assert reached(Sandbox.get(name)) == [True, False]
    finally:
        team.update(network=False)


def test_vercels_git_source_is_fetched_before_the_policy_holds(call, world):
    word = quote(KEY, safe="")
    push = "git init -q -b main a; cd a; echo text > a; git add a; git -c user.name=a"
    push += (
        f" -c user.email=a@b commit -qm a; git push -qf https://me:{word}@api.test/repo.git main"
    )
    Sandbox.create(network="public").run(push, check=True)
    source = {"type": "git", "url": "https://api.test/repo.git", "username": "me", "password": KEY}
    body = {"name": "box", "source": source, "networkPolicy": {"mode": "deny-all"}}
    call("POST", "/vercel/v3/sandboxes", body)
    assert (box := Sandbox.get("box")).files.read_text("/vercel/repo/a") == "text\n"
    assert box.run(["grep", "-r", KEY, "/vercel"]).exit_code == 1
    assert reached(box) == [False, False]
