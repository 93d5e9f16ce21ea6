import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import cloche
from cloche import Sandbox

from ..support.installation import CLOCHE
from ..support.serving import after, serving
from ..support.waiting import state_of
from .visiting import ECHO, PORT, echoed, start_app, until_the_end

RANGE = 'pool.size = 0\npublish.address = "127.7.0.1"\npublish.ports = "{}"'


@pytest.mark.core
def test_a_forward_carries_bytes_and_half_closes_and_wakes_the_sandbox(app):
    data = os.urandom(4 << 20)
    with app.ports.forward(ECHO) as forward:
        place = forward.address, forward.port
        with socket.create_connection(place, timeout=60) as before:
            before.sendall(b"x")
            assert before.recv(1) == b"x"
            app.pause()
            with pytest.raises(ConnectionResetError):
                before.recv(1)
        assert echoed(place, data) == data + b"bye"
    with pytest.raises(ConnectionRefusedError):
        echoed(place)


def test_a_tunnel_is_a_connection_and_a_closed_port_is_named(app):
    with app.ports.connect(ECHO) as tunnel:
        with pytest.raises(TimeoutError):
            tunnel.read(0.05)
        tunnel.write("hello")
        tunnel.end()
        assert b"".join(iter(tunnel.read, b"")) == b"hellobye"
    with pytest.raises(cloche.NotListeningError, match="port 9 "):
        app.ports.connect(9)


@pytest.mark.slow
def test_the_forward_command_serves_until_it_is_interrupted(app, shared):
    argv = [CLOCHE, "forward", "--json", app.id, f"0:{ECHO}", "127.0.0.2:0:9"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as cli:
        try:
            good, bad = (json.loads(cli.stdout.readline())["local_port"] for _ in range(2))
            assert echoed(("127.0.0.2", bad)) == b""
            assert "nothing listens on port 9" in cli.stderr.readline()
            assert echoed(("127.0.0.1", good)) == b"hellobye"
            assert "can't be used" in shared.cli("forward", app.id, f"{good}:1", code=125).stderr
        finally:
            cli.send_signal(signal.SIGINT)
    assert cli.returncode == 0
    assert "8080:3000" in shared.cli("forward", app.id, "a:b", code=125).stderr


@pytest.mark.slow
def test_a_published_port_wakes_its_sandbox_and_outlives_the_server(engine, install):
    made = install(RANGE.format("19000-19001"))
    start_app(box := Sandbox.create(network="none"))
    published = box.ports.publish(ECHO)
    place = published.host, published.host_port
    assert place in {("127.7.0.1", 19000), ("127.7.0.1", 19001)}
    assert box.ports.publish(ECHO, allow_from="192.0.2.0/24").host_port == place[1]
    box.pause()
    with socket.socket() as peer:
        peer.connect_ex(place)
        assert (until_the_end(peer), state_of(box)) == (b"", "paused")
    assert made.cli("port", "publish", box.id, str(ECHO)).stdout == "{}:{}\n".format(*place)
    made.kill_server()
    assert "127.7.0.1:" in made.cli("port", "ls", box.id).stdout
    assert echoed(place) == b"hellobye"
    (fork,) = box.fork(1)
    assert fork.ports.published() == []
    fork.ports.publish(ECHO)
    with pytest.raises(cloche.CapacityError, match="19000 to 19001"):
        box.ports.publish(PORT)
    fork.delete()
    box.ports.publish(PORT)
    with socket.create_connection(place, timeout=30) as held:
        held.sendall(b"x")
        assert held.recv(1) == b"x"
        box.ports.publish(ECHO, allow_from="192.0.2.1")
        assert until_the_end(held) == b""
    box.ports.publish(ECHO)
    with socket.create_connection(place, timeout=30) as held:
        made.cli("port", "rm", box.id, str(ECHO))
        assert until_the_end(held) == b""
    with pytest.raises(ConnectionRefusedError):
        echoed(place)
    made.home.config.write_text(RANGE.format("19002"))
    made.kill_server()
    assert "no longer offers" in box.ports.published()[0].error
    assert box.ports.publish(PORT).host_port == 19002


@pytest.mark.slow
def test_dedicated_addresses_come_from_the_operators_pool(engine, install):
    made = install('pool.size = 0\npublish.pool = ["203.0.113.8/31", "2001:db8::/64"]')
    steps = ["ip link set lo up", "ip route add local 203.0.113.8/31 dev lo"]
    steps += ["ip route add local 2001:db8::/64 dev lo"]
    with serving(made.env, within=after(*steps, namespaces=("--net",))):
        as_user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        within = ["nsenter", f"--target={made.server()['pid']}", "--net", *as_user]
        ask = "import socket, sys; print(socket.create_connection(sys.argv[1:], 60).recv(99))"
        boxes, seen = [Sandbox.create(network="none") for _ in range(2)], set()
        for box in boxes:
            serve = "import socket as s; a = s.create_server(('', 5432))\n"
            serve += f"while 1: a.accept()[0].send(b'{box.id}')"
            box.start(["python3", "-c", serve])
            box.wait_for_port(5432)
        for family in ("ipv4", "ipv6"):
            for box in boxes:
                given = box.ports.publish(5432, dedicated=family)
                assert given.host_port == 5432
                assert box.ports.publish(5433, dedicated=family).host == given.host
                argv = [*within, sys.executable, "-c", ask, given.host, "5432"]
                assert box.id in subprocess.check_output(argv, text=True)
                seen.add(given.host)
            if family == "ipv4":
                with pytest.raises(cloche.CapacityError, match="ipv4"):
                    Sandbox.create(engine="gvisor").ports.publish(1, dedicated=family)
        assert len(seen) == 4
        for box in Sandbox.list():
            box.delete()


def test_publishing_is_refused_by_name_until_the_operator_allows_it(shared):
    ports = Sandbox.create().ports
    for options, words in (({}, "publish.ports"), ({"dedicated": "ipv6"}, "publish.pool")):
        with pytest.raises(cloche.UnsupportedError, match=words):
            ports.publish(80, **options)
    with pytest.raises(cloche.InvalidArgumentError, match="allow_from"):
        ports.publish(80, allow_from="the office")


@pytest.mark.slow
def test_a_port_that_listens_is_never_taken_for_a_closed_one(app):
    with ThreadPoolExecutor(8) as threads:
        assert len(list(threads.map(lambda _: app.wait_for_port(ECHO, 0), range(600)))) == 600
