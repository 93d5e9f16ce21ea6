"""The console's sessions, as another site or another port would try them."""

import pytest

from cloche import Key

from ..support.teams import client


def signed_in(team, key=None):
    ticket = team.http(key).post("/v1/console/tickets").json()["ticket"]
    answer = (browser := client(team.url)).post("/v1/console/sessions", json={"secret": ticket})
    assert browser.post("/v1/console/sessions", json={"secret": ticket}).status_code == 401
    assert {"HttpOnly", "SameSite=strict"} <= set(answer.headers["set-cookie"].split("; "))
    browser.headers["Cloche-Session"] = answer.json()["check"]
    return browser


def test_a_session_needs_both_its_halves_and_its_own_origin(tenant):
    browser = signed_in(team := tenant())
    check, (cookie,) = browser.headers["Cloche-Session"], browser.cookies.values()
    assert browser.get("/v1/me", headers={"Origin": team.url}).json()["role"] == "admin"
    assert browser.get("/v1/me", headers={"Cloche-Session": ""}).status_code == 401
    assert client(team.url).get("/v1/me", headers={"Cloche-Session": check}).status_code == 401
    assert client(team.url, cookie + check).get("/v1/me").status_code == 401
    for foreign in (
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert browser.post("/v1/sandboxes", headers=foreign).status_code == 403
    asked = {"Origin": "http://evil.test", "Access-Control-Request-Method": "POST"}
    allowed = browser.options("/v1/sandboxes/x/run", headers=asked).headers
    assert "session" not in allowed["access-control-allow-headers"]
    assert "access-control-allow-credentials" not in allowed


@pytest.mark.parametrize(
    "host", ["evil.test", "localhost.evil.test:80", "80-sb.localhost", "a@127.0.0.1"]
)
def test_a_rebound_name_gets_neither_the_console_nor_a_session(tenant, host):
    browser = signed_in(team := tenant())
    browser.headers["Host"] = host
    assert [browser.get(path).status_code for path in ("/console/", "/v1/me")] == [403, 403]
    assert browser.post("/v1/console/sessions", json={"secret": "x"}).status_code == 403
    assert team.http().get("/v1/me", headers={"Host": host}).status_code == 200


def test_a_session_has_its_keys_rights_and_ends_with_it(tenant):
    other, team = tenant(), tenant()
    browser = signed_in(team, key := team.key(scopes="files:read", expires_in=100))
    me = browser.get("/v1/me").json()
    assert (me["actions"], me["key"]["expires_at"]) == (["files:read"], key.expires_at)
    assert browser.post("/v1/console/tickets", json={"team": other.name}).status_code == 404
    assert browser.post("/v1/logins/approve", json={"code": "any"}).status_code == 403
    ticket = browser.post("/v1/console/tickets").json()["ticket"]
    Key.get(key.id, team=team.name).revoke()
    assert browser.get("/v1/me").status_code == 401
    assert browser.post("/v1/console/sessions", json={"secret": ticket}).status_code == 401


def test_a_sign_on_is_finished_only_by_the_browser_that_began_it(company):
    answer = client(company.url).get("/v1/sso/callback?code=stolen&state=theirs")
    assert answer.headers["location"] == "/console/#error=unauthenticated"
