"""Pipes that say what they are given, and what real clients would say."""

import asyncio
import contextlib
import ssl

import h2.connection

from cloche.network.http.messages import Body


def client_hello(name):
    out, context = ssl.MemoryBIO(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    return out.read()


HELLO = client_hello("API.Example.test")


class Scripted(Body):
    """A pipe, or a body, that gives these pieces."""

    def __init__(self, pieces):
        super().__init__()
        self.pieces, self.written = list(pieces), b""

    async def read(self):
        await asyncio.sleep(0)
        return self.pieces.pop(0) if self.pieces else b""

    async def write(self, data):
        self.written += data

    async def end(self):
        pass


def http2_requests():
    (client := h2.connection.H2Connection()).initiate_connection()
    head = [(":method", "POST"), (":scheme", "https"), (":authority", "a"), (":path", "/")]
    for number in (1, 3):
        client.send_headers(number, head)
        client.send_data(number, b"body", end_stream=True)
    return client.data_to_send()


HTTP1 = (
    b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n" * 2
)


class Closing(Scripted):
    outcome = None

    def has_spoken(self):
        return bool(self.pieces)

    def reply(self, outcome):
        self.outcome = outcome

    def close(self, *, in_order):
        self.outcome = self.outcome or {"in_order": in_order}
