"""Takes a folder with certificates, in which it notes all that it sees."""

import asyncio
import base64
import contextlib
import json
import ssl
import sys
from pathlib import Path

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset
import hypercorn.asyncio

from .models import MODEL_HOSTS
from .site import Site

FOLDER = Path(sys.argv[1])
USUAL = "203.0.113.10"
ZONE = {
    "other.test": {"A": ["203.0.113.11"]},
    "untrusted.test": {"A": ["203.0.113.12"]},
    "old.test": {"A": ["203.0.113.13"]},
    "six.test": {"AAAA": ["2001:db8::10"]},
    "private.test": {"A": ["10.1.0.10"]},
    "mirror.test": {"A": ["10.1.0.10"]},
    "metadata.test": {"A": ["169.254.169.254"]},
    "loopback.test": {"A": ["127.0.0.1"]},
    "own.test": {"A": ["203.0.113.2"]},
    "mapped.test": {"AAAA": ["::ffff:10.1.0.10"]},
    "nat64.test": {"AAAA": ["64:ff9b::a01:a"]},
    "mixed.test": {"A": ["10.1.0.10", USUAL]},
    "text.test": {"TXT": ['"hello"']},
    **{name: {"A": [USUAL]} for name in MODEL_HOSTS},
    "missing.test": None,
    "behind.test": None,
}


def note(kind, **fields):
    with (FOLDER / "seen").open("a") as file:
        print(json.dumps({"kind": kind, **fields}), file=file)


class Datagrams(asyncio.DatagramProtocol):
    def __init__(self, answer):
        self.answer = answer

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, address):
        self.transport.sendto(self.answer(data), address)


def resolve(data):
    response = dns.message.make_response(query := dns.message.from_wire(data), True)
    name, kind = query.question[0].name, dns.rdatatype.to_text(query.question[0].rdtype)
    note("dns", name=(text := name.to_text(True)))
    if (records := ZONE.get(text, {"A": [USUAL]} if text.endswith(".test") else None)) is None:
        response.set_rcode(dns.rcode.NXDOMAIN)
    elif kind in records:
        response.answer.append(dns.rrset.from_text(name, 0, "IN", kind, *records[kind]))
    return response.to_wire()


async def pour(reader, writer):
    with contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()


async def echo(reader, writer):
    note("tcp", at=writer.get_extra_info("sockname")[0])
    await pour(reader, writer)
    writer.close()


async def banner(reader, writer):
    writer.write(b"welcome %s\n" % writer.get_extra_info("peername")[0].encode())
    writer.write(b"got %d\n" % len(await reader.read()))
    writer.close()


async def proxy(reader, writer):
    """As strict as a company's: it wants a password, and tunnels to no port 80."""
    head = await reader.readuntil(b"\r\n\r\n")
    method, target = head.decode().split()[:2]
    note("proxy", method=method, target=target)
    if base64.b64encode(b"me:p@ss") not in head or target.endswith(":80"):
        writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
    else:
        port = int(target.rpartition(":")[2]) if method == "CONNECT" else 80
        far_reader, far_writer = await asyncio.open_connection(USUAL, port)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            far_writer.write(head.replace(target.encode(), b"/" + target.split("/", 3)[3].encode()))
        await asyncio.gather(pour(reader, far_writer), pour(far_reader, writer))
    writer.close()


def web(site, secure, plain, certificate, protocols=("h2", "http/1.1")):
    config = hypercorn.Config()
    config.certfile = config.keyfile = str(FOLDER / certificate)
    config.bind, config.insecure_bind, config.alpn_protocols = secure, plain, list(protocols)
    config.loglevel, config.backlog, config.keep_alive_timeout = "CRITICAL", 2048, 60
    config.include_date_header = False
    return hypercorn.asyncio.serve(site, config, shutdown_trigger=asyncio.Event().wait)


async def main():
    loop, site = asyncio.get_running_loop(), Site(FOLDER, note)
    loop.set_exception_handler(lambda *_: None)
    await loop.create_datagram_endpoint(lambda: Datagrams(resolve), ("203.0.113.53", 53))
    for address in (USUAL, "2001:db8::10"):
        await loop.create_datagram_endpoint(lambda: Datagrams(bytes.upper), (address, 7002))
    for port, serve in ((7000, echo), (7001, banner), (3128, proxy)):
        await asyncio.start_server(serve, None, port, backlog=2048)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(FOLDER / "trusted.pem")
    await asyncio.start_server(proxy, USUAL, 3129, ssl=context)
    places = (USUAL, "203.0.113.11", "10.1.0.10", "169.254.169.254", "[2001:db8::10]")
    secure, plain = (
        [f"{a}:{p}" for a in places for p in pair] for pair in ((443, 8443), (80, 8080))
    )
    servers = asyncio.gather(
        web(site, secure, plain, "trusted.pem"),
        web(site, ["203.0.113.12:443"], [], "untrusted.pem"),
        web(site, ["203.0.113.13:443"], [], "trusted.pem", ["http/1.1"]),
    )
    await asyncio.sleep(0.2)
    print("ready", flush=True)
    await asyncio.wait_for(servers, 4 * 3600)


asyncio.run(main())
