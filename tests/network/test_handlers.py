"""A rule can give a host's requests to the user's own endpoint."""

import base64
import hashlib
import json
import shlex

import jwt

from cloche import Secret

from .clients import curl, described, status
from .outside.site import KEY


def test_a_handler_answers_and_can_tell_which_sandbox_asks(make, enclosed):
    handler = "https://handler.test/hook?a=b"
    box = make({"host": "missing.test", "handler": handler}, name="asker")
    got = described(box, "-H 'Cloche-Identity: forged' -d body 'https://missing.test/v1?q=1'")
    assert (got["method"], got["path"], got["query"]) == ("POST", "/hook", "a=b")
    assert got["sha256"] == hashlib.sha256(b"body").hexdigest()
    with enclosed.http() as http:
        (key,) = jwt.PyJWKSet.from_dict(http.get("/v1/network/keys").json()).keys
    claims = jwt.decode(got["headers"]["cloche-identity"], key, ["ES256"], audience=handler)
    assert (claims["sub"], claims["name"], claims["method"]) == (box.id, "asker", "POST")
    assert claims["url"] == got["headers"]["cloche-url"] == "https://missing.test/v1?q=1"
    assert box.network.explain("https://missing.test/").handler == handler
    box.network.set({"allow": ["api.test", {"host": "POST api.test/v1", "handler": handler}]})
    paths = [
        described(box, f"--path-as-is -d a https://api.test/{p}")["path"] for p in ("v2", "a/../v1")
    ]
    assert paths == ["/v2", "/hook"]


def test_a_handler_rewrites_within_the_policy(make, world):
    def asking(**rewrite):
        return f"-H {shlex.quote(f'X-Wanted: {json.dumps(rewrite)}')} -d body https://api.test/a"

    Secret.set("KEY", KEY, host="api.test", header="X-Api-Key")
    rule = {"host": "api.test", "handler": "http://private.test:8080/rewrite"}
    box = make(rule, "other.test", secrets=["KEY"])
    got = described(box, asking(headers={"X-Added": "1", "X-Wanted": None}))
    assert (got["path"], got["sha256"]) == ("/a", hashlib.sha256(b"body").hexdigest())
    assert got["headers"]["x-added"] == "1" and "x-wanted" not in got["headers"]
    to_handler, to_server = world.seen("http")
    assert KEY not in str(to_handler) and KEY in str(to_server)
    body = base64.b64encode(b"new").decode()
    got = described(box, asking(url="https://other.test/b", method="PUT", body=body))
    assert (got["at"], got["method"], got["path"]) == ("203.0.113.11", "PUT", "/b")
    assert got["sha256"] == hashlib.sha256(b"new").hexdigest() and KEY not in str(world.last())
    assert status(box, asking(url="https://old.test/")) == 403
    assert "rewrite is malformed: nonsense" in curl(box, asking(nonsense=1)).stdout


def test_a_handler_is_no_way_into_closed_ranges(make, world):
    box = make({"host": "api.test", "handler": "http://metadata.test/"})
    assert status(box, "https://api.test/") == 403 and world.seen("http") == []
    assert not box.network.explain("https://api.test/").allowed
