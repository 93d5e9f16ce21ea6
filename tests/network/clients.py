"""Programs to run in a sandbox."""

import json
import shlex

PROXY = "http://proxy.cloche.internal:3128"


def curl(box, words, **options):
    return box.run(f"curl -sS -m 100 {words}", **options)


def status(box, words):
    """0, if there was no answer."""
    return int(curl(box, f"-o /dev/null -w '%{{http_code}}' {words}").stdout)


def described(box, words):
    """The request, as the site says that it came."""
    return json.loads(curl(box, f"-f {words}", check=True).stdout)


def python(box, source, **options):
    return box.run(["python3", "-c", source], check=True, **options).stdout


def exchange(box, host, port, data):
    """What comes back for these bytes, and then `reset` if it ends so."""
    return python(
        box,
        f"""
import socket, sys
got = b""
try:
    peer = socket.create_connection(({host!r}, {port}), 60)
    peer.sendall({data!r})
    peer.shutdown(socket.SHUT_WR)
    while piece := peer.recv(65536):
        got += piece
except TimeoutError:
    raise
except OSError:
    got += b"reset"
sys.stdout.buffer.write(got)
""",
    )


def hold_open(box, host, port=7000):
    """A command that echoes lines by way of the server, and ends if the connection does."""
    script = (
        f"exec 3<>/dev/tcp/{shlex.quote(host)}/{port}; echo open >&3; cat <&0 >&3 2>&- & cat <&3"
    )
    return box.start(script, stdin=True)
