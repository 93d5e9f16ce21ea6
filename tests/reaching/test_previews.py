import hashlib
import json
import os

import pytest

import cloche
from cloche import Sandbox

from ..support.waiting import eventually, state_of
from .guest_app import BLOCK
from .visiting import PORT, client, get, origin, program, refusal, start_app, websocket

SLOW_TO_SAVE = 120


@pytest.mark.core
def test_requests_streams_and_websockets_pass_and_wake_the_sandbox(app):
    link, body = app.previews.link(PORT), os.urandom(3 << 20)
    with program(link) as http:
        own = {"Authorization": "Bearer the app's", "X-Odd-CASE": "a,  b", "Cookie": "a=1; b=2"}
        answer = http.put("/a%2Fb//c?x=1&x=%20", headers=own, content=body)
        seen = answer.json()
        assert (seen["method"], seen["path"]) == ("PUT", "/a%2Fb//c?x=1&x=%20")
        assert dict(seen["headers"]).items() >= own.items()
        assert (seen["sha256"], answer.headers["X-Own"]) == (_digest(body), "Kept As Is")
        assert http.post("/", content=iter([body, b"!"])).json()["sha256"] == _digest(body + b"!")
        assert http.get("/big?mib=8").content == BLOCK * 8
        with http.stream("GET", "/events") as events:
            for number, line in enumerate(filter(None, events.iter_lines())):
                assert line == f"data: {number}"
                http.get("/next")
        assert number == 2
        app.pause()
        assert http.get("/").json()["born"] == seen["born"]
    with websocket(app.url(PORT, path="/socket")) as socket:
        assert "cloche_token" not in socket.recv()
        for message in ("text", body[:200_000]):
            socket.send(message)
            assert socket.recv() == message


def _digest(data):
    return hashlib.sha256(data).hexdigest()


def test_each_port_has_its_own_origin_and_a_fork_gets_new_ones(app):
    start_app(app, "::1", 9000)
    (fork,) = app.fork(1)
    assert fork.previews.list() == []
    urls = [app.url(PORT), app.url(9000), fork.url(PORT)]
    assert len({origin(each) for each in urls}) == 3
    assert origin(urls[0]).startswith(f"http://{PORT}-{app.id}.localhost:")
    born = [get(each).json()["born"] for each in urls]
    assert born[0] == born[2] != born[1]
    seen = dict(get(urls[0], headers={"X-Forwarded-For": "a lie"}).json()["headers"])
    assert f"{seen['X-Forwarded-Proto']}://{seen['Host']}" == origin(urls[0])
    assert seen["X-Forwarded-For"] == "127.0.0.1"


def test_a_page_says_so_until_something_listens(box):
    url = box.url(PORT)
    assert refusal(answer := get(url)) == (502, "not_listening")
    assert f"Nothing is listening on port {PORT} yet" in answer.text
    with client(headers={"Accept": "text/html"}, follow_redirects=True) as browser:
        page = browser.get(url)
        assert "<h1>Nothing is listening" in page.text and page.headers["Refresh"] == "2"
        with pytest.raises(cloche.WaitTimeoutError, match=f"port {PORT}"):
            box.wait_for_port(PORT, 0.2)
        start_app(box)
        assert browser.get(page.url).json()["path"] == "/"


def test_an_app_that_wants_localhost_can_be_given_it(app):
    app.previews.update(PORT, as_localhost=True)
    ours = origin(url := app.url(PORT))
    seen = dict(get(url, headers={"Origin": ours, "Referer": f"{ours}.evil/"}).json()["headers"])
    local = f"http://localhost:{PORT}"
    assert (seen["Host"], seen["Origin"]) == (f"localhost:{PORT}", local)
    assert seen["Referer"] == f"{ours}.evil/"
    moved = get(app.url(PORT, path=f"/with?status=302&Location={local}/in"))
    assert moved.headers["Location"] == f"{ours}/in"


@pytest.mark.slow
def test_a_silent_websocket_lets_the_sandbox_sleep_and_is_closed(app):
    with websocket(app.url(PORT, path="/socket"), ping_interval=None) as socket:
        assert json.loads(socket.recv())
        app.update(idle_timeout=1)
        eventually(lambda: state_of(app) == "paused", SLOW_TO_SAVE)
        with pytest.raises(Exception, match="no close frame"):
            socket.recv(30)


@pytest.mark.slow
def test_links_outlive_a_stop_and_the_server(engine, private):
    start_app(box := Sandbox.create())
    kept, revoked, public = box.url(PORT), box.url(PORT), box.url(9000, public=True)
    box.previews.revoke(revoked)
    born = get(kept).json()["born"]
    private.kill_server()
    private.server()
    assert get(kept).json()["born"] == born
    assert [get(each).status_code for each in (revoked, public)] == [401, 502]
    box.stop()
    assert refusal(get(kept)) == (502, "not_listening")
    box.delete()
    assert [get(each).status_code for each in (kept, public)] == [401, 401]


def test_ports_that_cannot_be_are_refused_by_name(shared):
    box = Sandbox.create()
    for port in (0, 65536, -1, "80/../x", 1.5, True, None):
        for call in (box.url, box.wait_for_port, box.ports.connect, box.ports.publish):
            with pytest.raises(cloche.InvalidArgumentError, match="port"):
                call(port)
    for seconds in (0, 400 * 86_400):
        with pytest.raises(cloche.InvalidArgumentError, match="expires_in"):
            box.url(PORT, expires_in=seconds)
    assert box.previews.list() == []
