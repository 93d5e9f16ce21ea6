"""What reads a guest's bytes on the host. Each target takes any bytes, and raises only at a fault.

A target comes with whole examples, from which the fuzzer finds its own way.
"""

import asyncio
import contextlib
import gzip
import io
import json
import os
import shutil
import socket
import tarfile
from functools import cache, partial
from pathlib import Path

import dns.message

from cloche import ClocheError
from cloche.api.previews import rewriting
from cloche.api.responses import encode
from cloche.client.local_files import extract
from cloche.config import NetworkSettings
from cloche.engines.microvm import memory_file, monitor
from cloche.engines.microvm.events import Events
from cloche.host import agent_events, detailed_files, diffs, executions, replies
from cloche.host.channel import Channel, decoded
from cloche.host.desktop.exchange import exchange
from cloche.host.process import Process, ProcessInfo, Service
from cloche.images.files import layers
from cloche.images.files.tree import Extent, Tree, walk
from cloche.images.files.unpacking import Allowance, read_archive
from cloche.network.commons import Commons
from cloche.network.gateway import Gateway
from cloche.network.http.http1_client import Http1Client
from cloche.network.http.http1_server import serve_http1
from cloche.network.http.http2_server import serve_http2
from cloche.network.http.messages import Headers, Request, plain_response
from cloche.network.policy.openings import recognise
from cloche.network.scope import Grant
from cloche.network.sources import HostSources, OfAnImage
from cloche.wire import frames

from ..images import making
from ..support.pipes import HELLO, HTTP1, Closing, Scripted, http2_requests
from ..units.test_microvm_files import DATA, HEAD, PAGE, PAGES, write_at

TARGETS = {}
APART = b"\n--\n"


def target(*examples):
    def register(work):
        whole = [it if isinstance(it, bytes) else json.dumps(it).encode() for it in examples]
        TARGETS[work.__name__] = work, whole
        return work

    return register


def emptied(name):
    """The fuzzer runs in a folder of its own."""
    for folder, names, _ in os.walk(path := Path(name).absolute()):
        for each in names:
            if not os.path.islink(inner := f"{folder}/{each}"):
                os.chmod(inner, 0o700)
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    return path


async def others_have_ended():
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})


@target(APART.join([b"\3\1{}", b"\2\1out", b"\4\1", b"\6\3\0\0\0\0", b"\n\2{}", b"\5\1{}"]))
async def channel(data):
    """A piece is a frame's kind, its stream and its payload, or after a zero, bare bytes."""
    made, seen = Channel(socket_ends(), lambda reason: made.close(ClocheError(reason))), []
    made.on_connect = lambda stream, request: seen.append(request)
    streams, epoch = [made.open("spawn") for _ in range(2)], made.session.epoch
    made._on_data(frames.hello(epoch))
    for piece in (each for each in data.split(APART) if len(each) > 1):
        made._on_data(frames.encode(epoch, *piece[:2], piece[2:]) if piece[0] else piece[1:])
    made.close(ClocheError("it is over"))
    assert all(isinstance(each, dict) for each in seen)
    for stream in streams:
        with contextlib.suppress(ClocheError):
            while await stream.receive():
                pass
            stream.outcome()


def socket_ends():
    return tuple(each.detach() for each in socket.socketpair())


ENTRY = {"name": "a", "path": "/a", "kind": "file", "size": 1, "mode": 420, "modified": 1.5}
ENTRY |= {"target": None, "owner": "root", "labels": {"a": "b"}}
REPLIES = [replies.Exit, replies.Attached, replies.Listing, replies.FileEvent]
REPLIES += [detailed_files.DetailedEntry]


def sendable(content):
    """As JSON that any client can read."""

    def refuse(name):
        raise AssertionError(f"{name} is not JSON")

    json.loads(encode(content), parse_constant=refuse)


@target(
    ENTRY,
    {"entries": [ENTRY], "more": False},
    {"exit_code": 0, "signal": None, "end_reason": "exited", "pid": 1, "offset": 0},
    {"error": "file_error", "message": "\x1b[2J"},
)
async def reply(data):
    with contextlib.suppress(ClocheError):
        if "error" in (message := decoded(data)):
            assert replies.refusal(message).message.isprintable()
        for kind in REPLIES:
            with contextlib.suppress(ClocheError):
                sendable(replies.checked(kind, message))


def ended_service(output):
    service = Service(kind="code", name="a", variant="a", settings={"base": 0})
    info = ProcessInfo(id="a", cmd="a", pty=False, started=0, state="ended", exit_code=1)
    process = Process(emptied("output"), info, service)
    for number, piece in enumerate(output.split(APART)):
        process.log.append(1 + (number % 3 == 2), piece) if piece else None
    process.finish(save=False)
    return process


def lines(subject, *events):
    return b"".join(b"%s %s\n" % (subject, json.dumps(each).encode()) for each in events)


@target(
    lines(
        b"x",
        {"type": "start", "restart_reason": None, "number": 1},
        {"type": "output", "stream": "stdout", "text": "a"},
        {"type": "result", "main": True, "data": {"application/json": [1.5e300, {"a": -1}]}},
        {"type": "cut", "size": 1, "results": False},
        {"type": "end", "end_reason": "finished", "error": None, "exit_code": None},
    )
)
async def code_events(data):
    with contextlib.suppress(ClocheError, executions.Repeated):
        async for batch in executions.events_of(ended_service(data), "x", 0):
            sendable([dict(each) for each in batch])


@target(
    lines(
        b"e",
        {"type": "message", "turn_id": "t", "text": "a"},
        {"type": "update", "turn_id": None, "kind": "a", "data": [1.5e300, {"a": float("inf")}]},
        {"type": "plan", "turn_id": None, "entries": [{"content": "a", "status": "b"}]},
    )
    + lines(b"=", {"turns": ["t"], "requests": [{"id": "a", "title": "b", "options": []}]})
)
async def coding_agents_events(data):
    with contextlib.suppress(ClocheError):
        async for batch in agent_events.events_of(ended_service(data), 0, True):
            sendable([dict(each) for each in batch])


@target({"a": [1.5e300, "\\"]}, {"error": "page_failed", "message": "a", "hint": "b"})
async def desktop(data):
    for sent in (b"\n%08x00000001%sp" % (len(data), data), data):
        with contextlib.suppress(ClocheError, ConnectionResetError):
            sendable((await exchange(Closing([sent]), {"op": "screenshot"}))[0])


@target(HELLO, HTTP1, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
async def opening(data):
    assert recognise(data[:-1]) in (None, recognise(data))


@cache
def commons():
    return Commons(emptied("gateway"), NetworkSettings(proxy=""), HostSources({}, {}, []))


def connection(host, sent, protocol="tcp"):
    request = {"op": "connect", "protocol": protocol, "host": host, "port": 80}
    return json.dumps(request).encode() + APART + sent


async def denied(request, pieces):
    """The policy is `none`, so nothing is looked up or dialled."""
    gateway, guest = Gateway(commons(), emptied("sandbox")), Closing(pieces)
    gateway.grant(Grant(), OfAnImage())
    gateway.accept(guest, request)
    await others_have_ended()
    await asyncio.sleep(0)
    assert guest.outcome and not guest.outcome.get("name")
    assert {each.verdict for each in await gateway.scope.logbook.entries()} <= {"denied"}
    await gateway.cut_all()


@target(
    connection("a.invalid", HTTP1),
    connection("a.invalid", HELLO),
    connection("a.invalid", b"a", "udp"),
    connection("proxy.cloche.internal", b"CONNECT a.invalid:1 HTTP/1.1\r\nHost: a\r\n\r\n"),
    connection("proxy.cloche.internal", b"GET http://a.invalid/a?b HTTP/1.1\r\nHost: a\r\n\r\n"),
)
async def gateway(data):
    request, *pieces = data.split(APART)
    with contextlib.suppress(frames.ProtocolError):
        await denied(frames.unpack(request), filter(None, pieces))


@target(*(dns.message.make_query("a.invalid", it, id=1).to_wire() for it in ("A", "TXT")))
async def lookup(data):
    await denied({"op": "resolve", "protocol": "udp", "query": data.hex()}, [])


class Slow(Scripted):
    async def read(self):
        for _ in range(20):
            await asyncio.sleep(0)
        return await super().read()


async def served(serve, data):
    failures = []

    @contextlib.asynccontextmanager
    async def answer(request):
        try:
            request.body and await request.body.read_all(1 << 20)
            yield plain_response(200, "OK", "fine")
        except Exception as error:
            failures.append(error)
            raise

    with contextlib.suppress(OSError):
        await serve(Slow(filter(None, data.split(APART))), answer)
    assert [each for each in failures if not isinstance(each, OSError)] == []


@target(HTTP1, b"GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
async def http1_request(data):
    await served(serve_http1, data)


@target(http2_requests())
async def http2_request(data):
    await served(partial(serve_http2, pause=partial(asyncio.sleep, 0)), data)


@target(
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 302 Found\r\nLocation: http://localhost:1/a\r\n"
    b"Set-Cookie: a=b; Domain=a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nA: b\r\n\r\n"
)
async def previews_reply(data):
    client = Http1Client(Closing(filter(None, data.split(APART))))
    with contextlib.suppress(OSError), contextlib.closing(client):
        response = await client.send(Request("GET", "/", Headers([(b"Host", b"a")])))
        rewriting.confine(response)
        rewriting.undisguise(response.headers, "http://a", 1)
        assert not any(b"\n" in name + value for name, value in response.headers.pairs)
        await response.body.read_all(1 << 20)


def with_checksums(data):
    """Or else nearly every change to a header would end the archive."""
    blocks = [bytearray(data[at : at + 512]) for at in range(0, len(data), 512)]
    for block in (each for each in blocks if each[257:262] == b"ustar" and len(each) == 512):
        block[148:156] = b"%06o\0 " % tarfile.calc_chksums(block)[0]
    return b"".join(blocks)


ARCHIVE = making.tar(
    making.link("d", "", tarfile.DIRTYPE),
    making.entry("d/" + "a" * 120, "data", uid=1 << 30),
    making.entry("f", "data"),
    making.link("b", "d"),
    making.link("c", "f", tarfile.LNKTYPE),
    making.entry("b/.wh.a", ""),
)[:6656]


@target(ARCHIVE, gzip.compress(ARCHIVE, mtime=0))
async def layer(data):
    allowance = Allowance(emptied("layers"), 16 << 20)
    (path := allowance.new_path()).write_bytes(with_checksums(data))
    for apply in (layers.apply, layers.apply_oci):
        with contextlib.suppress(ClocheError):
            apply(tree := Tree(), read_archive(Extent.whole(path), allowance, "it")[0])
            sendable(list(diffs._compare("", Tree().root, tree.root, True)))
            for name, node in walk(tree.root):
                assert not {"", ".", ".."} & {*name.split("/")}
                assert node.size <= 16 << 20
            sum(map(len, layers.tar_pieces(walk(tree.root))))


@target(ARCHIVE)
async def download(data):
    (folder := emptied("download") / "target").mkdir()
    with contextlib.suppress(ClocheError):
        extract(io.BytesIO(with_checksums(data)), folder)
    assert os.listdir(folder.parent) == ["target"]


@target(
    b'{"QMP": {}}\r\n{"event": "STOP", "timestamp": {"seconds": 1, "microseconds": 2}}\r\n'
    b'{"event": "RESUME", "timestamp": {"seconds": 2, "microseconds": 2}}\r\n'
    b'{"event": "MIGRATION", "data": {"status": "failed"}}\r\n'
    b'{"event": "SHUTDOWN", "data": {"reason": "guest-panic"}}\r\n'
    b'{"id": 0, "return": {}}\r\n{"id": 1, "error": {"desc": "a"}}\r\n'
)
async def qemus_monitor(data):
    with monitor.listen(folder := emptied("monitor")) as listener:
        client = monitor.Monitor(folder, Events().take)
        with listener.accept()[0] as qemu, contextlib.suppress(monitor.MonitorError):
            qemu.sendall(data)
            qemu.shutdown(socket.SHUT_WR)
            try:
                await client.call("query-status")
                await client.until(lambda: False)
            finally:
                client.close()


@target(HEAD)
async def qemus_memory(data):
    size = DATA + PAGE * PAGES
    path = write_at(Path("state"), size, [(memory_file.START, data)])
    with contextlib.suppress(ClocheError):
        memory_file.make_mappable(path, PAGE * PAGES)
    assert path.stat().st_size == size
