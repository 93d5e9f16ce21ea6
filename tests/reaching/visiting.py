"""Clients for previews and raw ports. All that they reach is on loopback."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from websockets.sync.client import connect

PORT, ECHO = 8000, 8001


def start_app(box, address="127.0.0.1", port=PORT):
    box.files.upload(Path(__file__).with_name("guest_app.py"), "/tmp/app.py")
    process = box.start(["python3", "/tmp/app.py", address, str(port)])
    box.wait_for_port(port)
    return process


class _ToLoopback(httpx.HTTPTransport):
    """As a browser treats names under localhost."""

    def handle_request(self, request):
        extensions = request.extensions | {"sni_hostname": request.url.host}
        url, rest = request.url.copy_with(host="127.0.0.1"), {"stream": request.stream}
        sent = httpx.Request(request.method, url, headers=request.headers, **rest)
        sent.extensions = extensions
        return super().handle_request(sent)


def client(verify=True, **options):
    return httpx.Client(transport=_ToLoopback(verify), timeout=120, **options)


def get(url, verify=True, **options):
    with client(verify) as http:
        return http.get(url, **options)


def program(link):
    """A client with no help in resolving names."""
    return httpx.Client(base_url=link.base_url, headers=link.headers, trust_env=False, timeout=120)


def origin(url):
    return "{0.scheme}://{0.netloc}".format(urlsplit(url))


def dial(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=60)


def websocket(url, **options):
    return connect("ws" + url.removeprefix("http"), sock=dial(url), open_timeout=120, **options)


def refusal(answer):
    return answer.status_code, answer.headers.get("cloche-error")


def until_the_end(peer):
    """What it says before it closes or is reset."""
    said = b""
    with contextlib.suppress(ConnectionResetError):
        while data := peer.recv(1 << 16):
            said += data
    return said


def echoed(place, data=b"hello"):
    def send():
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)

    with socket.create_connection(place, timeout=120) as peer, ThreadPoolExecutor() as threads:
        threads.submit(send)
        return until_the_end(peer)
