"""A server that holds its state in memory alone, to run in a sandbox."""

from .waiting import read_until

_SOURCE = """
import socket
listener, count = socket.create_server(("127.0.0.1", 7000)), 0
print("listening", flush=True)
while True:
    with listener.accept()[0] as peer:
        count += 1
        print("count", count, flush=True)
        peer.sendall(b"%d" % count)
"""


def start_counter(box):
    read_until(process := box.start(["python3", "-c", _SOURCE]), b"listening")
    return process


def count(box):
    return int(box.run("cat < /dev/tcp/127.0.0.1/7000", check=True).stdout)


def count_patiently(box):
    """Under gVisor a checkpoint interrupts a connect(). Python waits on, where bash gives up."""
    ask = "import _socket as s; (p := s.socket()).connect(('127.0.0.1', 7000))"
    ask += "; print(int(p.recv(9)))"
    return int(box.run(["python3", "-Sc", ask], check=True).stdout)
