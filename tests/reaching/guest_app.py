"""An app to preview, good and bad by turns. It runs in a sandbox. Its next port echoes TCP."""

import base64
import contextlib
import hashlib
import json
import os
import socket
import socketserver
import struct
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

BORN = os.urandom(8).hex()
BLOCK = bytes(range(256)) * 4096
going_on, open_streams = threading.Semaphore(0), set()


class App(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        route = getattr(self, "on_" + url.path.strip("/"), None)
        with contextlib.suppress(OSError):
            route(**dict(parse_qsl(url.query))) if route else self.describe()

    do_POST = do_PUT = do_DELETE = do_GET

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def reply(self, text, status=200, **headers):
        self.begin(status, Content_Length=len(data := text.encode()), **headers)
        self.wfile.write(data)

    def pieces(self):
        left = int(self.headers.get("Content-Length", 0))
        while left and (data := self.rfile.read(min(left, 1 << 20))):
            left -= len(data)
            yield data
        while "Transfer-Encoding" in self.headers:
            yield self.rfile.read(size := int(self.rfile.readline(), 16))
            self.rfile.readline()
            if not size:
                return

    def describe(self):
        digest = hashlib.sha256()
        for piece in self.pieces():
            digest.update(piece)
        seen = {"method": self.command, "path": self.path, "headers": self.headers.items()}
        seen |= {"sha256": digest.hexdigest(), "born": BORN, "streams": len(open_streams)}
        self.reply(json.dumps(seen), Content_Type="application/json", X_Own="Kept As Is")

    def on_with(self, status=200, text="", **headers):
        self.reply(text, int(status), **headers)

    def on_big(self, mib):
        self.begin(Content_Length=int(mib) << 20)
        open_streams.add(self)
        try:
            for _ in range(int(mib)):
                self.wfile.write(BLOCK)
        finally:
            open_streams.remove(self)

    def on_events(self):
        """Each after the first waits for /next."""
        self.begin(Content_Type="text/event-stream", Transfer_Encoding="chunked")
        for number in range(3):
            self.wfile.write(b"9\r\ndata: %d\n\n\r\n" % number)
            going_on.acquire()
        self.wfile.write(b"0\r\n\r\n")

    def on_next(self):
        going_on.release()
        self.reply("")

    def on_hang(self):
        time.sleep(600)

    def on_raw(self, text, times=1):
        self.close_connection = True
        head, _, tail = text.partition("|")
        self.wfile.write((head + tail * int(times)).encode())

    def on_socket(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        proof = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.begin(101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=proof)
        self.close_connection = True
        self.frame(0x81, json.dumps(self.headers.items()).encode())
        while head := self.rfile.read(2):
            if (size := head[1] & 127) > 125:
                size = int.from_bytes(self.rfile.read(2 if size == 126 else 8), "big")
            mask, data = self.rfile.read(4) * (size // 4 + 1), self.rfile.read(size)
            plain = int.from_bytes(data, "big") ^ int.from_bytes(mask[:size], "big")
            self.frame(head[0] + (head[0] == 0x89), plain.to_bytes(size, "big"))
            if head[0] == 0x88:
                return

    def frame(self, kind, data):
        size = len(data)
        head = bytes([kind, size]) if size < 126 else struct.pack("!BBH", kind, 126, size & 65535)
        self.wfile.write((head if size < 65536 else struct.pack("!BBQ", kind, 127, size)) + data)


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            while data := self.request.recv(1 << 16):
                self.request.sendall(data)
            self.request.sendall(b"bye")


if __name__ == "__main__":
    address, port = sys.argv[1], int(sys.argv[2])
    socketserver.TCPServer.request_queue_size = 256
    socketserver.TCPServer.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
    echo = socketserver.ThreadingTCPServer((address, port + 1), Echo)
    threading.Thread(target=echo.serve_forever, daemon=True).start()
    ThreadingHTTPServer((address, port), App).serve_forever()
