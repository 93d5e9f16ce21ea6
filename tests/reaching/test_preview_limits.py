import contextlib
import select

import httpx
import pytest

from cloche import Sandbox

from ..support.waiting import eventually
from .visiting import PORT, dial, get, program, refusal, start_app, until_the_end, websocket


def head(link, target="/", *lines):
    own = [f"GET {target} HTTP/1.1", "Host: localhost", f"Cloche-Token: {link.token}"]
    return "\r\n".join([*own, *lines, "", ""]).encode()


def test_malformed_and_huge_requests_are_refused(app):
    link = app.previews.link(PORT)
    for request in (
        b"\x16\x03\x01 not HTTP\r\n\r\n",
        head(link, "/", "X: " + "x" * 400_000),
        head(link, "/", "Content-Length: 3", "Transfer-Encoding: chunked"),
        head(link, "/", "Content-Length: 3", "Content-Length: 4"),
        head(link, "/", "Host: another"),
        head(link, "http://localhost/", "Connection: close"),
        head(link, "localhost:22", "Connection: close").replace(b"GET", b"CONNECT"),
    ):
        with dial(link.url) as peer:
            with contextlib.suppress(OSError):
                peer.sendall(request)
            assert until_the_end(peer).startswith(b"HTTP/1.1 400 "), request[:200]
    assert get(link.url).is_success


def test_malformed_and_huge_replies_are_not_passed_on(app):
    fine = "HTTP/1.1 200 OK\r\n"
    with program(app.previews.link(PORT)) as http:
        for text in ("nonsense\r\n\r\n", "|", f"{fine}X: |{'x' * 1000}", "HTTP/1.1 101 No\r\n\r\n"):
            answer = http.get("/raw", params={"text": text, "times": 1000})
            assert refusal(answer) == (502, "bad_answer")
        with pytest.raises(httpx.TransportError):
            http.get("/raw", params={"text": f"{fine}Content-Length: 9\r\n\r\nshort"})
        assert http.get("/raw", params={"text": "HTTP/1.0 200 OK\r\n\r\nold"}).text == "old"
        second = f"{fine}Content-Length: 1\r\n\r\n1{fine}Content-Length: 1\r\n\r\n2"
        assert http.get("/raw", params={"text": second}).text == "1"
        assert http.get("/").json()["path"] == "/"


@pytest.mark.slow
def test_slow_visitors_and_slow_apps_are_cut(install):
    install("pool.size = 0\npreviews.head_timeout = 1\npreviews.stall_timeout = 1")
    start_app(box := Sandbox.create())
    link = box.previews.link(PORT)
    with dial(link.url) as silent, dial(link.url) as dripping, dial(link.url) as deaf:
        deaf.sendall(head(link, "/big?mib=4000"))
        assert deaf.recv(12) == b"HTTP/1.1 200"
        dripping.sendall(b"GET / HTTP/1.1\r\nX: ")
        eventually(lambda: select.select([dripping], [], [], 0)[0] or not dripping.send(b"x"))
        assert until_the_end(silent) == until_the_end(dripping) == b""
        eventually(lambda: get(link.url).json()["streams"] == 0)
    with program(link) as http, websocket(box.url(PORT, path="/socket")) as quiet:
        with http.stream("GET", "/events") as events:
            assert next(lines := events.iter_lines()) == "data: 0"
            for _ in range(2):
                assert refusal(http.get("/hang")) == (504, "timed_out")
            http.get("/next")
            assert [next(lines), next(lines)] == ["", "data: 1"]
        quiet.send("still here")
        assert [quiet.recv(), quiet.recv()][1] == "still here"


@pytest.mark.slow
def test_one_sandboxs_crowd_leaves_another_alone(install):
    install("pool.size = 0\nnetwork.max_connections = 8")
    for box in (crowded := Sandbox.create(), other := Sandbox.create()):
        start_app(box)
    link = crowded.previews.link(PORT)
    with contextlib.ExitStack() as crowd:
        for _ in range(8):
            crowd.enter_context(dial(link.url)).sendall(head(link, "/hang"))
        for _ in range(300):
            crowd.enter_context(dial(link.url))
        eventually(lambda: refusal(get(link.url)) == (503, "limit_reached"))
        assert get(other.url(PORT)).is_success
    eventually(lambda: get(link.url).is_success)
