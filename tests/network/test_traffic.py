"""What is allowed arrives whole, in every protocol, and within the sandbox's limits."""

import hashlib
import time

import pytest

from cloche import Sandbox

from ..support.waiting import eventually, read_until
from .clients import curl, exchange, hold_open, python, status

PATTERN = bytes(range(256)) * 4096


def test_bytes_and_half_closes_pass_both_ways_and_a_server_may_speak_first(make):
    box = make("api.test")
    assert exchange(box, "api.test", 7001, b"12345") == "welcome 203.0.113.1\ngot 5\n"
    assert box.run("head -1 </dev/tcp/api.test/7001").stdout == "welcome 203.0.113.1\n"
    both_ways = """
import os, socket, threading
peer, data = socket.create_connection(("api.test", 7000)), b"x" + os.urandom(8 << 20)
threading.Thread(target=lambda: (peer.sendall(data), peer.shutdown(1))).start()
print(peer.makefile("rb").read() == data)
"""
    assert python(box, both_ways) == "True\n"
    assert exchange(box, "api.test", 7999, b"anyone?") == "reset"
    assert "Connection refused" in box.network.log()[-1].error


UDP = """
import socket
def ask(host, port):
    peer = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    peer.settimeout(20)
    peer.connect((host, port))
    try:
        return [(peer.send(d), peer.recv(65536))[1] == d.upper() for d in (b"a", b"b" * 9000)]
    except ConnectionRefusedError:
        return "refused"
"""


def test_udp_is_refused_at_once_unless_a_rule_allows_it(make, engine):
    box = make("public", "udp://api.test:7002", "udp://six.test", "udp://[2001:db8::10]:7002")
    calls = 'ask("api.test", 7002), ask("six.test", 7002), ask("api.test", 443)'
    assert python(box, f"{UDP}print({calls})") == "[True, True] [True, True] refused\n"
    if engine == "microvm":
        calls = 'ask("2001:db8::10", 7002), ask("2001:db8::10", 7), ask("203.0.113.10", 7002)'
        assert python(box, f"{UDP}print({calls})") == "[True, True] refused refused\n"
    assert {(e.protocol, e.verdict) for e in box.network.log()} == {
        ("udp", "allowed"),
        ("udp", "denied"),
    }


PING = """
import socket, sys
peer = socket.socket(socket.AF_INET, socket.SOCK_DGRAM, 1)
peer.settimeout(3)
peer.connect((sys.argv[1], 0))
peer.send(b"\\x08\\0\\0\\0\\0\\0\\0\\x07ping")
print(peer.recv(100)[6:])
"""


def test_pings_go_only_where_a_rule_allows_them(make, engine):
    box = make("public", "icmp://api.test")
    assert box.run(["python3", "-c", PING, "api.test"]).stdout == "b'\\x00\\x07ping'\n"
    failure = {"gvisor": "timed out", "microvm": "Connection refused"}[engine]
    assert failure in box.run(["python3", "-c", PING, "other.test"]).stderr


MALFORMED = [
    (443, b"\x16\x03\x01\x00\x05\x01\x00\x00\x01\x00"),
    (443, b"\x16\x03\x01\xff\xff"),
    (80, b"GET / HTTP/1.1\r\nHost: api.test\r\nBad Header\r\n\r\n"),
    (
        80,
        b"POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 5\r\n"
        b"Transfer-Encoding: chunked\r\n\r\n",
    ),
    (80, b"GET / HTTP/1.1\r\nHost: api.test\r\nA: " + b"a" * 70_000),
    (80, b"\0\1\2\3\r\n\r\n"),
    (53, b"\0\3abc"),
]


def test_malformed_dns_tls_or_http_closes_that_connection_alone(make, world):
    box = make("api.test")
    read_until(bystander := hold_open(box, "api.test"), b"open")
    for port, data in MALFORMED:
        said = exchange(box, "api.test", port, data)
        assert said in ("", "reset") or said.startswith("HTTP/1.1 400"), (port, said)
    assert world.seen("http") == []
    bystander.write("unharmed\n")
    read_until(bystander, b"unharmed")


MANY = """
import socket, sys
address, peers = socket.gethostbyname("api.test"), []
def works(peer):
    try:
        peer.sendall(b"x")
        return peer.recv(1) == b"x"
    except OSError:
        return False
for _ in range(int(sys.argv[1])):
    works(peer := socket.create_connection((address, 7000), 60))
    peers.append(peer)
print(sum(map(works, peers)))
"""


@pytest.mark.slow
def test_a_thousand_connections_hold(make):
    box = make("api.test")
    assert box.run(["python3", "-c", MANY, "1000"], check=True).stdout == "1000\n"
    eventually(lambda: not any(each.open for each in box.network.log()))


def test_connections_and_bandwidth_are_limited(engine, world):
    box = Sandbox.create(network={"allow": ["api.test"], "max_connections": 5, "max_mb_per_s": 1})
    assert box.run(["python3", "-c", MANY, "9"], check=True).stdout == "5\n"
    assert "limit of 5 connections" in box.network.log()[-1].reason
    eventually(lambda: not any(each.open for each in box.network.log()))
    started = time.monotonic()
    got = curl(box, "-Z https://api.test/bytes?mib=1 http://api.test/bytes?mib=1 | wc -c").stdout
    assert int(got) == 2 << 20 and time.monotonic() - started > 1.9


FLOOD = """
import socket, threading
def flood(host, data):
    while True:
        try:
            with socket.create_connection((host, 80)) as peer:
                peer.sendall(data)
        except OSError:
            pass
for host in ("api.test", "other.test") * 8:
    data = b"GET / HTTP/1.1\\r\\nHost: no.test\\r\\n\\r\\n" * 2000
    threading.Thread(target=flood, args=(host, data)).start()
print("flooding", flush=True)
"""


def test_one_sandboxs_flood_does_not_starve_another(make):
    flooder, other = make("api.test", cpus=1), make("api.test")
    read_until(flooder.start(["python3", "-c", FLOOD]), b"flooding")
    eventually(lambda: len(flooder.network.log()) > 200, deadline=120)
    got = curl(other, "https://api.test/bytes?mib=2", check=True).stdout_bytes
    assert hashlib.sha256(got).digest() == hashlib.sha256(PATTERN * 2).digest()
    assert [status(other, "http://api.test/") for _ in range(3)] == [200] * 3
    flooder.delete()


@pytest.mark.unsampled
@pytest.mark.timeout(3600)
def test_a_container_has_its_sandboxs_network(microvm, shared, enclosed):
    shared.cli("run", "--image=docker", "--", "true", timeout=3000)
    box = Sandbox.create("docker", network={"allow": ["api.test", "203.0.113.11"]})
    programs = "/bin/bash /bin/head $(ldd /bin/bash | grep -o '/[^ ]*')"
    box.run(f"tar -ch {programs} | docker import - base", check=True)
    for host, wanted in (("api.test", 1), ("203.0.113.11", 1), ("other.test", 0)):
        said = box.run(f"docker run --rm base bash -c 'head -1 </dev/tcp/{host}/7001'").stdout
        assert said.count("welcome") == wanted
