"""Many servers that act as one."""

import contextlib
import itertools
import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import cloche
from cloche import Audit, Events, Host, Key, Sandbox, Secret, Team, Template, Usage, Volume

from ..reaching.conftest import _openssh  # noqa: F401
from ..reaching.openssh import OpenSsh, wait_for
from ..reaching.visiting import ECHO, PORT, echoed, get, start_app, websocket
from ..support.counter import count, start_counter
from ..support.waiting import eventually, state_of
from ..test_docs import programs, run_python, run_shell

pytestmark = [pytest.mark.slow, pytest.mark.always]


def at_every_replica(fleet, method, path, bodies, key=None):
    """All at once, by turns. Gives the statuses."""

    def ask(url, body):
        headers = {"Authorization": f"Bearer {key or fleet.api_key}"}
        return httpx.request(
            method, url + path, json=body, headers=headers, trust_env=False, timeout=120
        ).status_code

    def all_of_them():
        # Threads begin in the network of the one that starts them.
        with ThreadPoolExecutor(len(bodies)) as threads:
            return sorted(threads.map(ask, itertools.cycle(fleet.replicas()), bodies))

    return fleet.inside(all_of_them)


def test_status_lists_the_hosts_and_the_replicas(fleet):
    listed = json.loads(fleet.cli("fleet", "status", "--json").stdout)
    assert [(it["name"], it["region"]) for it in listed if it["role"] == "host"] == [
        *(("host-1", None), ("host-2", None), ("host-3", "eu"))
    ]
    assert [it["state"] for it in listed] == ["ready"] * 5
    assert "host-3" in fleet.cli("fleet", "status").stdout
    member = Key.create("member")
    assert (
        "hosts:read"
        in fleet.cli("fleet", "status", code=125, env={"CLOCHE_API_KEY": member.secret}).stderr
    )
    member.revoke()


@pytest.mark.parametrize(("language", "run"), [("sh", run_shell), ("python", run_python)])
def test_the_docs_examples_run(fleet, tmp_path, language, run):
    (page,) = programs(language, ["fleet.md"])
    run(page.values[0], tmp_path)


def test_a_fork_spreads_with_its_memory(fleet):
    start_counter(box := Sandbox.create())
    # Hosts that have used the image are preferred, by their reports. Each server reads those anew
    # when its own copy is a second old.
    for number in (1, 2, 3):
        box.fork(labels={"host": f"host-{number}"})[0].delete()
    ((deleted,),) = fleet.sql("SELECT extract(epoch FROM clock_timestamp())::float")
    eventually(
        lambda: not fleet.sql("SELECT 1 FROM hosts WHERE role = 'host' AND seen < %s", deleted + 1)
    )
    time.sleep(1)
    children = box.fork(6)
    assert len({each.host_id for each in children}) == 3
    assert [count(each) for each in (*children, box)] == [1] * 7
    with fleet.http() as http:
        assert len(http.get("/v1/stats").json()["items"]) == 7


def test_names_and_quotas_hold_across_replicas(fleet, monkeypatch):
    assert at_every_replica(fleet, "POST", "/v1/sandboxes", [{"name": "one"}] * 6) == [
        201,
        *[409] * 5,
    ]
    assert at_every_replica(fleet, "POST", "/v1/keys", [{"name": "one"}] * 6) == [201, *[409] * 5]
    Team.create("small", limits={"running": 2})
    monkeypatch.setenv("CLOCHE_TEAM", "small")
    key = Key.create("theirs")
    assert (
        at_every_replica(fleet, "POST", "/v1/sandboxes", [{}] * 8, key.secret)
        == [201] * 2 + [409] * 6
    )
    first, second = Sandbox.list()
    first.update(lifetime=2)
    with Sandbox.create(queue_timeout=60), pytest.raises(cloche.QuotaError):
        second.fork()
    assert Usage.allowance().team["used"]["running"] == 1
    key.revoke()
    assert at_every_replica(fleet, "GET", "/v1/sandboxes", [None] * 2, key.secret) == [401] * 2
    second.delete()
    made = [(it.id, it.state) for it in Events.list()]
    assert made == sorted(made) and [state for _, state in made].count("running") == 3
    eventually(
        lambda: [it.operation for it in Audit.list(outcome="ok")].count("create_sandbox") == 3
    )
    assert Audit.verify().ok
    monkeypatch.delenv("CLOCHE_TEAM")


def test_what_one_host_saves_another_can_use(fleet):
    Secret.set("TOKEN", "value", host="api.example.com", header="X-Token")
    volume, here, there = Volume.create("data"), {"host": "host-1"}, {"host": "host-2"}
    with Sandbox.create(labels=here, volumes={"/data": volume}, secrets=["TOKEN"]) as box:
        box.files.write("/data/a", data := os.urandom(1 << 20))
        assert box.run("echo $TOKEN").stdout.strip()
        snapshot = box.snapshot()
    volume.refresh()
    assert volume.stored_bytes > 1 << 20
    assert Sandbox.create(labels=there, volumes={"/data": volume}).files.read("/data/a") == data
    assert Sandbox.create(labels=there, snapshot=snapshot).files.read("/data/a") == data
    template = Template.create("warm", start="echo made > note", pool_size=1)
    eventually(lambda: Template.get("warm").pool_ready)
    for name in fleet.hosts:
        assert (
            Sandbox.create(template=template, labels={"host": name}).files.read("note") == b"made\n"
        )


def test_a_region_holds_a_sandbox_and_all_that_it_stores(fleet):
    box, volume = Sandbox.create(region="EU"), Volume.create("theirs", region="eu")
    snapshot = box.snapshot()
    kin = [
        box,
        *box.fork(2),
        Sandbox.create(snapshot=snapshot),
        Sandbox.create(volumes={"/v": volume}),
    ]
    assert {(each.region, fleet.host_of(each)) for each in kin} == {("eu", "host-3")}
    kin[-1].pause()
    owners = [snapshot.id, volume.id, kin[-1].id]
    assert fleet.sql("SELECT region FROM holdings WHERE owner = ANY(%s)", owners) == [("eu",)] * 3
    with pytest.raises(cloche.CapacityError, match="2 without the region 'eu'"):
        Sandbox.create(snapshot=snapshot, labels={"host": "host-1"})
    with pytest.raises(cloche.InvalidArgumentError, match="no region 'mars'"):
        Sandbox.create(region="mars")
    with pytest.raises(cloche.InvalidArgumentError, match="which has no region"):
        Sandbox.create(region="eu", volumes={"/v": Volume.create("anywhere")})
    with pytest.raises(cloche.InvalidArgumentError, match="bound to the region"):
        Sandbox.create().rewind(snapshot)


def test_a_template_binds_the_sandboxes_of_an_agent_that_names_it(fleet):
    Template.create("bound", region="eu", pool_size=0)
    with fleet.http() as http:
        http.put("/v1/agents/bound", json={"command": ["cat"], "image": "bound"}).raise_for_status()
    assert Sandbox.create(agent="bound").region == "eu"


def test_a_body_that_is_too_large_is_refused_on_its_way_to_a_host(fleet):
    with fleet.http() as http:
        path = f"/v1/sandboxes/{Sandbox.create().id}/run"
        assert http.post(path, json={"cmd": "#" * (9 << 20)}).status_code == 413


@pytest.mark.parametrize(
    ("options", "lacking"),
    [
        ({"cpus": 4096}, "3 without cpus=4096"),
        ({"labels": {"gpu": "yes"}}, "3 without the label gpu=yes"),
        ({"labels": {"arch": "s390x"}}, "3 without the label arch=s390x"),
    ],
)
def test_what_no_host_fits_says_what_is_lacking(fleet, options, lacking):
    with pytest.raises(cloche.CapacityError, match=lacking):
        Sandbox.create(**options)


def test_a_drain_keeps_ids_memory_commands_and_urls(fleet, on):
    box, resting, pinned = on("host-1"), on("host-1"), Sandbox.create(labels={"host": "host-1"})
    start_counter(box)
    start_app(box)
    resting.files.write("a", "b")
    resting.stop()
    url, terminal = box.url(PORT), box.terminal("cat")
    assert (count(box), get(url).status_code) == (1, 200)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(
            box.run, "echo before; touch began; until [ -e go ]; do sleep 0.1; done; echo after"
        )
        eventually(lambda: box.run("ls began").exit_code == 0)
        with pytest.raises(cloche.CapacityError, match=f"{pinned.id}.*the label host=host-1"):
            Host.get("host-1").drain()
        assert state_of(pinned) == "running"
        pinned.delete()
        eventually(lambda: Host.get("host-1").state == "drained")
        box.files.write("go", "")
        assert running.result().stdout == "before\nafter\n"
    assert fleet.host_of(box) in ("host-2", "host-3")
    assert (count(box), get(url).status_code) == (2, 200)
    terminal.write(b"still here\n")
    assert b"still here" in terminal.read(60)
    terminal.close()
    assert (state_of(resting), resting.host_id, resting.files.read("a")) == ("stopped", None, b"b")
    assert not [*fleet.home("host-1").sandboxes.iterdir()]
    assert fleet.host_of(Sandbox.create()) != "host-1"


def test_previews_tunnels_and_neighbours_reach_any_host(fleet, on):
    start_app(box := on("host-2", name="app"))
    private = box.url(PORT)
    assert get(private.partition("?")[0]).status_code == 401
    with websocket(box.url(PORT, path="/socket")) as peer:
        assert box.id in peer.recv()
        peer.send("hello")
        assert peer.recv() == "hello"
    with box.ports.forward(ECHO) as forward:
        assert echoed(("127.0.0.1", forward.port), data := os.urandom(4 << 20)) == data + b"bye"
    other = on("host-1", network={"allow": [f"sandbox://app:{PORT}"]})
    assert other.run(f"curl -fsS http://app.sandbox.internal:{PORT}/").exit_code == 0


@pytest.mark.usefixtures("_openssh")
def test_ssh_reaches_any_host_through_the_port(fleet, on, tmp_path, monkeypatch):
    start_app(box := on("host-3"))
    (ssh := OpenSsh(tmp_path, monkeypatch)).aim_at_the_port()
    (tmp_path / "key-cert.pub").write_text(box.ssh_certificate(ssh.new_key("key")).certificate)
    login, data = ["-i", "key", f"{box.id}@door"], os.urandom(8 << 20)
    done = ssh.run("ssh", *login, "cat; echo oops >&2; exit 7", input=data, code=7)
    assert (done.stdout == data, done.stderr) == (True, b"oops\n")
    (tmp_path / "file").write_bytes(data)
    ssh.run("scp", "-i", "key", "file", f"{box.id}@door:copy")
    assert box.files.read("copy") == data
    assert ssh.run("ssh", "-W", f"localhost:{ECHO}", *login, input=b"hi").stdout == b"hibye"
    with socket.create_server(("127.0.0.1", 0)) as ours:
        ours.settimeout(60)
        with ssh.started(
            "-tt", f"-R7001:127.0.0.1:{ours.getsockname()[1]}", *login, "tty; cat"
        ) as shell:
            wait_for(shell, b"/dev/pts")
            asking = box.start("until cat < /dev/tcp/127.0.0.1/7001; do sleep 0.1; done")
            with ours.accept()[0] as peer:
                peer.sendall(b"outside")
            assert asking.wait().stdout == "outside"


def test_a_server_takes_nothing_from_one_without_the_fleets_certificate(fleet):
    def try_it():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(
                f"https://{fleet.hosts['host-1'].address}:7430/v1/sandboxes",
                verify=False,
                trust_env=False,
            )

    assert fleet.inside(try_it) is None
    of_the_host = f"http://{fleet.hosts['host-1'].address}:7429"
    with fleet.http() as http:
        answers = fleet.inside(
            lambda: [http.get(of_the_host + it) for it in ("/metrics", "/v1/me")]
        )
    assert [each.status_code for each in answers] == [200, 403]
    claim = {
        "address": "a",
        "host": "b",
        "is_tls": True,
        "on_own_socket": True,
        "change": 0,
        "hops": 1,
        "is_placed": False,
    }
    answer = httpx.get(
        f"{fleet.url}/v1/sandboxes", headers={"Cloche-Fleet": json.dumps(claim)}, trust_env=False
    )
    assert answer.status_code == 401
