import json
import subprocess
import time

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

import cloche
from cloche import Sandbox

from ..support.waiting import state_of
from .visiting import PORT, client, get, origin, program, refusal, websocket

NAVIGATING = {"Sec-Fetch-Mode": "navigate"}


def test_a_wrong_token_is_refused_and_wakes_nothing(app):
    other, link = Sandbox.create(engine="gvisor"), app.previews.link(PORT)
    expired, revoked = app.previews.link(PORT, expires_in=0.01), app.previews.link(PORT)
    app.previews.revoke(revoked)
    others, ours = other.previews.link(PORT).token, origin(link.url)
    name, end, nonce, signature = link.token.split(".")
    wrong = [expired.token, revoked.token, others, app.previews.link(9000).token, "", "x" * 9000]
    wrong += [others.replace(other.id, app.id), f"{name}.{int(end) + 1}.{nonce}.{signature}"]
    app.pause()
    time.sleep(max(expired.expires_at - time.time(), 0))
    for token in wrong:
        for way in (
            {"params": {"cloche_token": token}},
            {"headers": {"Cloche-Token": token}},
            {"headers": {"Cookie": f"cloche_token={token}"}},
        ):
            assert refusal(get(ours, **way)) == (401, "unauthenticated")
    with pytest.raises(InvalidStatus, match="401"):
        websocket(f"{ours}/socket")
    nowhere = get(ours.replace(app.id, "sb" + "0" * 18))
    assert (nowhere.status_code, nowhere.text) == (401, get(ours).text)
    assert refusal(get(f"{link.base_url}/v1/sandboxes")) == (404, "not_found")
    assert state_of(app) == "paused"
    assert get(link.url).status_code == 200


def test_the_app_never_sees_the_credential(app):
    link = app.previews.link(PORT, path="/page?a=1&b=%20#top")
    with client(headers={"Referer": link.url}) as browser:
        moved = browser.get(link.url, headers=NAVIGATING)
        assert moved.headers["Location"] == f"{origin(link.url)}/page?a=1&b=%20"
        assert "HttpOnly" in moved.headers["Set-Cookie"]
        crumbs = {"Cookie": f"a=1; cloche_token={link.token}; b=2"}
        answers = [browser.get(moved.headers["Location"]), browser.get(link.url)]
        answers += [browser.get(origin(link.url), headers=each) for each in (link.headers, crumbs)]
    for answer in answers:
        assert answer.status_code == 200
        assert link.token[-32:] not in answer.text and "cloche" not in answer.text.lower()
    assert dict(answers[-1].json()["headers"])["Cookie"] == "a=1; b=2"


def test_curl_opens_a_link(app, openssh):
    argv = ["curl", "--noproxy", "*", "--fail", "--silent", app.url(PORT, path="/here")]
    assert json.loads(subprocess.check_output(argv))["path"] == "/here"


def test_a_cookie_serves_only_its_own_origin_and_an_app_sets_none_for_others(app):
    link = app.previews.link(PORT)
    ours, cookie = origin(link.url), {"Cookie": f"cloche_token={link.token}"}
    sibling = ours.replace(str(PORT), "9000", 1)
    for said in ({"Origin": sibling}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert refusal(get(ours, headers=cookie | said)) == (403, "cross_origin")
    unsaying = cookie | {"User-Agent": "Mozilla/5.0"}
    for referer, status in (("", 403), (f"{sibling}/", 403), (f"{ours}/", 200)):
        assert get(ours, headers=unsaying | {"Referer": referer}).status_code == status
    with pytest.raises(InvalidStatus, match="403"):
        websocket(f"{ours}/socket", origin=sibling, additional_headers=cookie)
    assert get(ours, headers=cookie | NAVIGATING | {"Sec-Fetch-Site": "cross-site"}).is_success
    with program(link) as http:
        for given, kept in (
            ("a=1; DoMain=localhost; Path=/", ["a=1; Path=/"]),
            ("cloche_token=1", []),
        ):
            answer = http.get("/with", params={"Set_Cookie": given})
            assert answer.headers.get_list("Set-Cookie") == kept


@pytest.mark.slow
def test_what_is_open_is_cut_when_its_right_ends(app):
    def cut_by(url, change):
        with websocket(url) as socket:
            socket.recv()
            change(url)
            with pytest.raises(ConnectionClosed):
                socket.recv(30)
        assert get(url).status_code == 401

    def link(**options):
        return app.url(PORT, path="/socket", **options)

    with websocket(link()) as spared:
        cut_by(link(), app.previews.revoke)
        cut_by(link(expires_in=2), lambda _: None)
        cut_by(link(public=True), lambda _: app.previews.update(PORT, public=False))
        spared.send("still here")
        assert [spared.recv(), spared.recv()][1] == "still here"
    cut_by(link(), lambda _: app.previews.revoke(port=PORT))
    cut_by(link(), lambda _: app.previews.revoke())
    cut_by(link(public=True), lambda _: app.previews.close(PORT))
    with pytest.raises(cloche.InvalidArgumentError, match="not a link"):
        app.previews.revoke("")


def test_public_opens_one_port_of_one_sandbox(app):
    url, closed = app.url(PORT, public=True), origin(app.url(9000))
    assert (url, get(url).status_code, get(closed).status_code) == (origin(url) + "/", 200, 401)
    assert [(each.port, each.public) for each in app.previews.list()] == [
        (PORT, True),
        (9000, False),
    ]
    (fork,) = app.fork(1)
    assert get(url.replace(app.id, fork.id)).status_code == 401
