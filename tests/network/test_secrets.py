"""The broker: a sandbox uses a key that it never has."""

import base64
import contextlib
import hashlib
import json
import os
import sqlite3
from pathlib import Path

import pytest
import websockets

import cloche
from cloche import Sandbox, Secret
from cloche.system.packs import read_packed
from cloche.system.storage import data_ranges

from ..support.waiting import eventually, read_until
from .clients import PROXY, curl, described, python, status
from .outside.site import AWS, KEY

BEARER = '-H "Authorization: Bearer $KEY"'
STARS = "*" * len(KEY)


@pytest.fixture
def keyed(make):
    def keyed(value=KEY, host=("api.test", "old.test"), **way):
        Secret.set("KEY", value, host=host, **way)
        return make("public", secrets=["KEY"])

    return keyed


NODE = """
const headers = {authorization: `Bearer ${process.env.KEY}`};
fetch("https://api.test/guarded", {headers}).then(r => r.text()).then(console.log)
"""
PYTHON = """
import os, urllib.request as u
request = u.Request("https://api.test/guarded", headers={"X-Api-Key": os.environ["KEY"]})
print(u.urlopen(request).read().decode())
"""
GIT = """
set -e; git init -q -b main work; cd work
git -c user.name=a -c user.email=a@b commit -qm one --allow-empty
git push -qf "https://me:$KEY@api.test/repo.git" main
git clone -q "https://me:$KEY@api.test/repo.git" ~/back
git -C ~/back log --format=%s
"""


def holding(text, folder):
    """The files that hold it. A microVM's are mostly holes, which are not read."""
    found = []
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        with contextlib.suppress(FileNotFoundError):
            if path.match("*.packed/index"):
                runs = (run for run in read_packed(path.parent) if isinstance(run, bytes))
                found += [str(path)] * (text.encode() in b"".join(runs))
            elif path.is_file() and (size := path.stat().st_size):
                with path.open("rb") as file:
                    ranges = list(data_ranges(file.fileno(), 0, size))
                    pieces = (os.pread(file.fileno(), end - start, start) for start, end in ranges)
                    found += [str(path)] * any(text.encode() in piece for piece in pieces)
    return found


@pytest.mark.always
def test_curl_git_python_and_node_use_a_key_that_is_nowhere_in_the_guest(keyed, enclosed):
    box = keyed()
    assert box.run("echo $KEY").stdout.strip() == Secret.get("KEY").placeholder
    assert curl(box, f"{BEARER} https://api.test/guarded").stdout == "welcome"
    assert box.run(GIT, check=True).stdout == "one\n"
    assert python(box, PYTHON) == box.run(["node", "-e", NODE]).stdout == "welcome\n"
    assert STARS in curl(box, f"{BEARER} https://api.test/echo | tee echoed").stdout
    box.files.write("canary", canary := "a text that the search must find")
    kept = box.start(["cat"], env={"CANARY": canary}, stdin=True)
    saved = enclosed.home.snapshots / box.snapshot().id

    assert kept.state == "running" and "/memory/" in str(holding(canary, saved))
    assert holding(base64.b64encode(f"me:{KEY}".encode()).decode(), saved) == []
    assert holding(KEY, enclosed.home.root) == []
    everything = box.run("cat /proc/[0-9]*/environ; tar -c /home /etc /tmp", user="root")
    assert canary in everything.stdout and KEY not in everything.stdout


@pytest.mark.parametrize(
    ("way", "words"),
    [
        ({}, "'https://api.test/guarded?a=b&key='$KEY"),
        ({}, "-u me:$KEY https://api.test:8443/guarded"),
        ({}, f"-x {PROXY} {BEARER} https://api.test/guarded"),
        ({"header": "X-Api-Key"}, "-H 'x-api-key: mine' https://api.test/guarded"),
        ({"header": "Authorization: Bearer {}"}, "https://old.test/guarded"),
        ({"basic": "me"}, "-u a:b https://api.test/guarded"),
        ({"query": "key"}, "'https://api.test/guarded?key=mine'"),
    ],
)
def test_each_way_of_putting_a_value_in(keyed, world, way, words):
    box = keyed(**way)
    assert curl(box, words).stdout == "welcome"
    assert "mine" not in str(world.last()) and box.network.log()[-1].secrets == ["KEY"]


def test_a_value_goes_only_to_its_host_over_verified_tls(keyed, world):
    box = keyed(host=["api.test/v1", "untrusted.test"])
    assert "unable to get local issuer" in curl(box, f"{BEARER} https://untrusted.test/").stdout
    for words in (
        "http://api.test/v1",
        "https://other.test/v1",
        "https://api.test/v2",
        "--path-as-is https://api.test/v1/../v2",
    ):
        assert status(box, f"{BEARER} {words}") == 200
    assert status(box, f"{BEARER} -H 'Host: other.test' https://api.test/v1") == 403
    assert status(box, '-A "$KEY" -d "$KEY" https://api.test/v1/$KEY') == 200
    assert (
        status(Sandbox.create(network="public", env={"KEY": "x"}), "https://api.test/guarded")
        == 401
    )
    assert KEY not in str(world.seen()) and len(world.seen("http")) == 6


def test_a_value_never_follows_a_redirect_elsewhere(keyed, world):
    box = keyed()
    url = "'https://api.test/redirect?to=https://other.test/&key='$KEY"
    assert status(box, f"--location-trusted {BEARER} {url}") == 200
    first, second = world.seen("http")
    assert KEY in str(first) and second["at"] == "203.0.113.11"
    assert "Zq81" not in str(second) and Secret.get("KEY").placeholder in second["query"]


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_an_echo_is_masked(keyed, version):
    box = keyed()
    said = curl(box, f"{version} {BEARER} -i https://api.test/dribble").stdout
    assert f"x-echo: {Secret.get('KEY').placeholder}" in said and said.endswith(f"<{STARS}>")
    said = curl(box, f"{version} {BEARER} --compressed https://api.test/gzip", check=True).stdout
    assert (said.count(STARS), said.count("Zq81")) == (2000, 0)
    assert status(box, f"{version} {BEARER} 'https://api.test/gzip?as=br'") == 502
    said = described(box, f"{version} -u me:$KEY 'https://api.test/?key='$KEY")
    assert set(said["headers"]["authorization"] + said["query"]) == set("Basic key=*")


def test_values_fail_over_with_the_same_body(keyed, world):
    box = keyed(["first-401", "second-402", "third-429", "fourth-200"])
    box.files.write("body", body := bytes(range(256)) * 8000)
    for version in ("--http1.1", "--http2"):
        said = curl(box, f"{version} {BEARER} --data-binary @body https://api.test/status").stdout
        assert said == hashlib.sha256(body).hexdigest()
    assert [each["headers"]["authorization"][-3:] for each in world.seen("http")] == [
        *("401", "402", "429", "200", "200")
    ]
    Secret.set("KEY", ["first-429", "second-429"])
    assert status(box, f"{BEARER} https://api.test/status") == 429
    Secret.set("KEY", ["first-500", "second-200"])
    assert status(box, f"{BEARER} https://api.test/status") == 500
    assert len(world.seen("http")) == 5 + 2 + 1


@pytest.mark.parametrize("service", ["s3", "sts"])
def test_aws_requests_are_signed_again(keyed, service):
    box = keyed(":".join(AWS), aws=True)
    as_an_sdk = (
        f"--aws-sigv4 aws:amz:eu-west-1:{service} -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"
    )
    url = "'https://api.test/aws/a%20b/c?z=1&a=x%2Fy&a-b='"
    for words in ("", "-d 'some body' -H 'X-Amz-Meta:  a   b'"):
        assert curl(box, f"{as_an_sdk} {words} {url}").stdout == "signed"
    Secret.set("KEY", ":".join(AWS), host="api.test", aws={"region": "r-1", "service": service})
    assert curl(box, f"-T /etc/passwd {url}").stdout == "signed"


PARKED = """
import http.client
(peer := http.client.HTTPSConnection("api.test")).putrequest("POST", "/aws")
peer.putheader("Content-Length", "4")
peer.endheaders()
input()
peer.send(b"late")
peer.getresponse()
"""


def test_a_request_that_waits_for_its_body_is_cut_when_its_secret_goes(keyed, world):
    box = keyed(":".join(AWS), aws={"region": "r-1", "service": "sts"})
    parked = box.start(["python3", "-c", PARKED], stdin=True)
    eventually(lambda: any(each.method for each in box.network.log()), deadline=120)
    box.secrets.remove("KEY")
    parked.write("\n")
    assert parked.wait().exit_code and world.seen("http") == []


def oauth(life, **more):
    return {"token_url": f"https://auth.test/token?life={life}", "client_id": "me", **more}


def test_an_oauth_token_is_fetched_kept_and_fetched_again(keyed, world):
    def tokens():
        return {
            each["headers"]["authorization"]
            for each in world.seen("http")
            if each["path"] == "/oauth"
        }

    box = keyed(oauth=oauth(3600))
    said = curl(box, "-f https://api.test/oauth 'https://api.test/oauth?revoke=1'", check=True)
    assert (set(said.stdout), len(tokens())) == ({"*"}, 1)
    assert (status(box, "https://api.test/oauth"), len(tokens())) == (200, 2)
    Secret.set("KEY", "a wrong secret")
    said = curl(box, "https://api.test/oauth").stdout
    assert "401, invalid_client" in said and "wrong secret" not in said


@pytest.mark.slow
def test_a_refresh_token_that_is_good_once_is_stored_anew(world, another):
    home = another()
    with world.serving(home):
        Secret.set("KEY", "refresh-0", host="api.test", oauth=oauth(0, grant="refresh_token"))
        box = Sandbox.create(network="public", secrets=["KEY"])
        assert [status(box, "https://api.test/oauth") for _ in range(2)] == [200, 200]
    with world.serving(home):
        assert status(box, "https://api.test/oauth") == 200
        box.delete()


def test_a_secret_is_added_rotated_and_taken_away_while_the_sandbox_runs(make):
    box, url = make("api.test"), f"{BEARER} https://api.test/guarded"
    Secret.set("KEY", "an old value", host="api.test")
    assert box.secrets.add("KEY") == box.secrets.list() == ["KEY"]
    assert status(box, url) == 401
    read_until(events := box.start(f"curl -sSN {BEARER} https://api.test/events"), b"data: 1")
    Secret.set("KEY", KEY)
    assert status(box, url) == 200 and box.process(events.id).state == "running"
    assert box.network.explain("https://api.test/").secrets == ["KEY"]
    assert box.secrets.remove("KEY") == []
    assert events.wait(30).exit_code and box.run("echo $KEY").stdout == "\n"
    box.secrets.add("KEY")
    (secret := Secret.get("KEY")).delete()
    assert status(box, url.replace("$KEY", secret.placeholder)) == 401


WEBSOCKET = """
import os
from websockets.sync.client import connect
with connect("wss://api.test/", additional_headers={"X-Api-Key": os.environ["KEY"]}) as peer:
    for text in ("ends in s", "KEY", "x" * 300000):
        peer.send(text)
        print(peer.recv()[:40])
"""


@pytest.mark.slow
def test_all_else_passes_through_the_broker_unchanged(keyed, world):
    box = keyed()
    words = "-H 'X-Odd:  a,  b' -H 'Accept-Encoding: gzip' -b 'a=1; b=2' -X PATCH -d body"
    for version in ("--http1.1", "--http2"):
        ours, bare = (
            described(box, f"{version} {words} 'https://{host}/a%2Fb//c?x=%20&x'")
            for host in ("api.test", "other.test")
        )
        for each in (ours, bare):
            del each["at"], each["headers"]["host"]
        assert ours == bare
    box.run("head -c 40M /dev/urandom > large", check=True)
    digest = box.run("sha256sum large").stdout.split()[0]
    for words in (
        "--http1.1 -T large https://api.test/",
        "-T - https://old.test/ <large",
        "-T large https://api.test/",
    ):
        assert described(box, f"{BEARER} {words}")["sha256"] == digest
    assert curl(box, "-I https://api.test/ https://old.test/", check=True).stdout.count(" 200") == 2
    for host in ("api.test", "old.test"):
        assert curl(box, f"-Z 'https://{host}/bytes?mib=1&[1-8]' | wc -c").stdout == f"{8 << 20}\n"
    box.files.upload(websockets.__path__[0], "websockets")
    assert python(box, WEBSOCKET).split("\n")[:3] == ["ends in s", STARS, "x" * 40]
    assert world.last("websocket")["headers"]["x-api-key"] == KEY


@pytest.mark.slow
def test_the_trust_lasts_through_sudo_and_update_ca_certificates(keyed):
    box = keyed()
    box.run("sudo update-ca-certificates", check=True)
    vendored = (
        "from pip._vendor import requests; print(requests.get('https://api.test/').status_code)"
    )
    assert box.run(["sudo", "python3", "-c", vendored], check=True).stdout == "200\n"
    apt = "/usr/lib/apt/apt-helper download-file https://api.test/a /tmp/a"
    box.run(f"sudo {apt} && npm ping --registry https://api.test/", check=True)


def test_a_value_is_never_read_back(world, enclosed):
    enclosed.cli(
        "secret", "set", "KEY", "--host", "api.test", input=f"\ufeff{KEY}\r\n\r\nsecond\r\n"
    )
    assert [(each.name, each.hosts, each.value_count) for each in Secret.list()] == [
        ("KEY", ["api.test"], 2)
    ]
    with enclosed.http() as http:
        said = [http.get(f"/v1/secrets{end}").text for end in ("", "/KEY")]
        for body in ({"values": KEY}, {"values": [KEY + "\n1"]}, {"values": [KEY], "aws": {}}):
            said.append((answer := http.put("/v1/secrets/KEY", json=body)).text)
            assert answer.status_code == 422
    assert "Zq81" not in json.dumps([said, enclosed.cli("secret", "ls").stdout])
    box = Sandbox.create(network="public")
    enclosed.cli("secret", "grant", box.id, "KEY")
    assert status(box, f"{BEARER} https://api.test/guarded") == 200
    enclosed.cli("secret", "revoke", box.id, "KEY")
    enclosed.cli("secret", "rm", "KEY")
    assert Secret.list() == box.secrets.list() == []


@pytest.mark.parametrize(
    ("name", "options", "named"),
    [
        ("KEY", {}, "hosts"),
        ("1 KEY", {"host": "api.test"}, "variable's name"),
        ("KEY", {"host": "*"}, "too wide"),
        ("KEY", {"host": "http://api.test"}, "only over HTTPS"),
        ("KEY", {"host": "api.test", "header": "Host"}, "header"),
        ("KEY", {"host": "api.test", "header": "A", "query": "b"}, "only one"),
        ("KEY", {"host": "api.test", "aws": True}, "KEY_ID:SECRET"),
        (
            "KEY",
            {"host": "api.test", "oauth": {"token_url": "http://a.test", "client_id": ""}},
            "https",
        ),
    ],
)
def test_a_bad_secret_is_refused_with_its_cause(world, name, options, named):
    with pytest.raises(cloche.InvalidArgumentError, match=named):
        Secret.set(name, KEY, **options)
    with pytest.raises(cloche.SecretNotFoundError):
        Sandbox.create(secrets=["KEY"])


@pytest.mark.sqlite_only
def test_a_secret_that_does_not_open_says_why_and_can_be_set_again(private):
    for name in ("NEWER", "LOST"):
        Secret.set(name, KEY, host="api.test")
    private.cli("server", "stop")
    private.home.secrets_key.unlink()
    with contextlib.closing(sqlite3.connect(private.home.database)) as store, store:
        store.execute("UPDATE secrets SET sealed = x'0200' WHERE name = 'NEWER'")
    for name, cause in (("NEWER", "newer Cloche"), ("LOST", "secrets-key.json")):
        with pytest.raises(cloche.ConfigError, match=cause):
            Sandbox.create(secrets=[name])
        Secret.set(name, KEY, host="api.test")
    assert Sandbox.create(secrets=["NEWER", "LOST"]).secrets.list() == ["NEWER", "LOST"]
