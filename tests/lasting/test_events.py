import http.server
import itertools
import json
import threading

import pytest
import standardwebhooks

import cloche
from cloche import Events, Sandbox, Webhook

from ..support.waiting import eventually

OPEN = "pool.size = 0\nnetwork.allow_private = ['127.0.0.1/32']"


class Receiver(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url, self.status, self.got = f"http://127.0.0.1:{self.server_port}/in?a=b", 204, []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
            self.server.got.append((status, self.path, dict(self.headers), body))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", "0")
            self.end_headers()


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def test_the_stream_has_every_change_once_though_the_server_is_killed(private):
    box = Sandbox.create(name="watched")
    stream = Events.follow("watched", after=0)
    seen = [next(stream), next(stream)]
    box.pause()
    private.kill_server()
    Sandbox.create().delete()
    box.stop()
    box.delete()
    seen += itertools.islice(stream, 4)
    assert [(event.state, event.reason) for event in seen] == [
        ("creating", "created"),
        ("running", "created"),
        *((state, "requested") for state in ("paused", "stopped", "deleting", "deleted")),
    ]
    assert Events.list(box.id, after=seen[2].id) == seen[3:]
    with pytest.raises(cloche.InvalidArgumentError, match="no event"):
        next(Events.follow(after=1 << 40))


def test_a_webhook_is_signed_and_retried_in_order_across_a_restart(install, receiver):
    installation, receiver.status = install(OPEN), 307
    hook = Webhook.create(receiver.url, states=["running", "deleted"])
    Sandbox.create(name="told").delete()
    eventually(lambda: Webhook.get(hook.id).last_error == "it answered 307")
    installation.kill_server()
    receiver.status = 204
    eventually(lambda: Webhook.get(hook.id).delivered == Events.list()[-1].id)
    verifier = standardwebhooks.Webhook(hook.secret)
    sent = [(status, verifier.verify(body, headers)) for status, _, headers, body in receiver.got]
    taken = [(each["type"], each["data"]["name"]) for status, each in sent if status == 204]
    assert taken == [("sandbox.running", "told"), ("sandbox.deleted", "told")]
    assert {path for _, path, _, _ in receiver.got} == {"/in?a=b"}
    assert len({headers["webhook-id"] for _, _, headers, _ in receiver.got}) == 2
    listed = installation.cli("webhook", "ls", "--json").stdout
    assert hook.secret not in listed and json.loads(listed)[0]["failures"] == 0


def test_a_webhook_obeys_the_closed_ranges_when_it_is_made_and_when_it_is_sent(install, receiver):
    installation = install(OPEN)
    hook = Webhook.create(receiver.url)
    installation.cli("server", "stop")
    installation.configure("pool.size = 0")
    for url in (
        receiver.url,
        receiver.url.replace("127.0.0.1", "localhost"),
        "ftp://a/",
        "http://",
    ):
        with pytest.raises(cloche.InvalidArgumentError, match="webhook"):
            Webhook.create(url)
    Sandbox.create()
    assert "127.0.0.1" in eventually(lambda: Webhook.get(hook.id).last_error)
    hook.delete()
    assert receiver.got == Webhook.list() == []
