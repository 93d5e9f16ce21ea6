"""Guests that take all they can. Their policy is `none`, so nothing of theirs leaves the host."""

from __future__ import annotations

import contextlib
import random
import threading

from cloche import GuestError, SandboxEndedError
from cloche.bench.soak.lives import small

_CONNECTING = """
import socket, threading
def flood():
    while True:
        try:
            with socket.create_connection(("127.64.0.9", 80)) as peer:
                peer.sendall(b"GET / HTTP/1.1\\r\\nHost: a.invalid\\r\\n\\r\\n" * 200)
        except OSError:
            pass
for _ in range(16):
    threading.Thread(target=flood).start()
"""
FLOODS: dict[str, str | list[str]] = {
    "forks": "bash -c 'f() { f | f & }; f' & exec sleep 1000",
    "memory": "while true; do tail /dev/zero; done",
    "disk": "while true; do cat /dev/zero > all; rm all; done",
    "output": ["cat", "/dev/zero"],
    "connections": ["python3", "-c", _CONNECTING],
}
_LASTS, _RESTS = 3, 24
_NOT_BY_ITSELF = (None, "out_of_memory", "process_limit", "sandbox_ended")


def attack(kind: str, seed: int, is_over: threading.Event) -> int:
    """Again and again, each time in a new sandbox. All begin together. Returns how often."""
    chance, count = random.Random(f"{seed} {kind}"), 0
    while not (count and is_over.wait(chance.uniform(0, 2 * _RESTS))):
        # The host may end a sandbox that outruns its agent.
        with small(cpus=1) as box, contextlib.suppress(SandboxEndedError):
            flood = box.start(FLOODS[kind])
            is_over.wait(_LASTS)
            if (reason := box.process(flood.id).end_reason) not in _NOT_BY_ITSELF:
                raise GuestError(f"the flood of {kind} ended by itself: {reason}")
        count += 1
    return count
