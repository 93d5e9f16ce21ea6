"""The network across forks, snapshots and the server's restarts."""

import hashlib
import os
import signal
import time

import pytest

from cloche import Sandbox, Secret

from ..support.waiting import eventually, read_until
from .clients import curl, hold_open, status
from .outside.site import KEY

GUARDED = '-H "X-Api-Key: $KEY" https://api.test/guarded'


@pytest.mark.core
def test_a_fork_has_the_policy_and_its_inherited_connections_fail_at_once(make):
    Secret.set("KEY", KEY, host="api.test:443")
    box = make("other.test")
    box.network.allow("api.test")
    box.secrets.add("KEY")
    read_until(talk := hold_open(box, "api.test"), b"open")
    (child,) = box.fork()
    assert "reset" in child.process(talk.id).wait(30).stderr
    talk.write("the parent's goes on\n")
    read_until(talk, b"goes on")
    assert status(child, GUARDED) == 200
    child.network.set("none")
    assert box.network.get()["allow"] == ["other.test", "api.test"]


def test_a_snapshot_keeps_the_policy_unless_another_is_given(make):
    Secret.set("KEY", KEY, host="api.test")
    snapshot = make("api.test", secrets=["KEY"]).snapshot()
    for memory in (True, False):
        assert status(Sandbox.create(snapshot=snapshot, memory=memory), GUARDED) == 200
    other = Sandbox.create(snapshot=snapshot, network="public", secrets=[])
    assert (status(other, GUARDED), status(other, "https://other.test/")) == (401, 200)


def test_files_from_the_other_engine_find_this_ones_network(microvm, world):
    saved = Sandbox.create(network="public").snapshot(memory=False)
    assert (
        status(copy := Sandbox.create(snapshot=saved, engine="gvisor"), "https://api.test") == 200
    )
    assert status(Sandbox.create(snapshot=copy.snapshot(memory=False)), "https://api.test") == 200


BUSY = """
import socket, threading, time
def churn():
    while True:
        try:
            with socket.create_connection(("api.test", 7000), 600) as peer:
                peer.sendall(b"x" * 5000)
                peer.recv(100)
            with socket.socket(type=socket.SOCK_DGRAM) as peer:
                peer.sendto(b"x", ("api.test", 7002))
            rounds[threading.get_ident()] = time.time()
        except OSError:
            pass
        time.sleep(0.01)
rounds = {}
for _ in range(3):
    threading.Thread(target=churn, daemon=True).start()
while input() == "?":
    asked = time.time()
    while len(rounds) < 3 or min(rounds.values()) < asked:
        time.sleep(0.05)
    print("all go on", flush=True)
"""


@pytest.mark.slow
def test_traffic_in_flight_never_spoils_a_snapshot(make, rounds):
    box = make("api.test", "udp://api.test:7002")
    busy = box.start(["python3", "-c", BUSY], stdin=True)
    download = box.start("curl -sS --limit-rate 4M https://api.test/bytes?mib=16 | sha256sum")
    eventually(lambda: len(box.network.log()) > 10)
    for turn in range(max(rounds // 2, 2)):
        with box.fork()[0] if turn else Sandbox.create(snapshot=box.snapshot()) as copy:
            copy.process(busy.id).write("?\nstop\n")
            assert copy.process(busy.id).wait(100).stdout == "all go on\n"
    whole = hashlib.sha256(bytes(range(256)) * (16 << 12)).hexdigest()
    assert download.wait().stdout.split()[0] == whole


def test_with_no_server_nothing_gets_out_and_the_next_one_keeps_all(engine, world, another):
    home = another()
    with world.serving(home, code=-signal.SIGKILL):
        Secret.set("KEY", KEY, host="api.test")
        box = Sandbox.create(network="none", secrets=["KEY"])
        box.network.set({"allow": ["api.test"]})
        read_until(talk := hold_open(box, "api.test"), b"open")
        trying = box.start("while sleep 0.1; do curl -sm 20 http://api.test/ && echo through; done")
        read_until(trying, b"through")
        os.kill(home.server()["pid"], signal.SIGKILL)
    time.sleep(0.3)
    world.forget()
    time.sleep(1)
    assert world.seen() == []
    with world.serving(home):
        assert "reset" in talk.wait(30).stderr
        assert curl(box, GUARDED).stdout == "welcome"
        assert (box.network.log()[0].port, box.network.log()[0].open) == (7000, False)
        box.delete()
