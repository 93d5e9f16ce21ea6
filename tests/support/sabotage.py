"""Shell lines by which root harms a sandbox's agent. Linux shields process 1 from signals."""

import shlex
from dataclasses import dataclass

_WIPE_STACK = """
stack = next(line for line in open("/proc/1/maps") if "[stack]" in line)
first, last = (int(number, 16) for number in stack.split()[0].split("-"))
with open("/proc/1/mem", "r+b", 0) as memory:
    memory.seek(first)
    memory.write(bytes(last - first))
"""
# The port opens only once, so its descriptor is taken with pidfd_getfd.
_WRITE_TO_PORT = """
import ctypes, os
os.write(ctypes.CDLL(None).syscall(438, os.pidfd_open(1), 1, 0), os.urandom(1000))
"""
_FROZEN = "/sys/fs/cgroup/frozen"


@dataclass(frozen=True)
class Sabotage:
    kill: str
    stop: str
    go_on: str
    garbage: str


SABOTAGE = {
    "gvisor": Sabotage(
        "kill -9 1", "kill -STOP 1", "kill -CONT 1", "cat /dev/urandom > /proc/1/fd/1"
    ),
    "microvm": Sabotage(
        f"python3 -c {shlex.quote(_WIPE_STACK)}; echo",
        f"mkdir {_FROZEN}; echo 1 | tee {_FROZEN}/cgroup.procs > {_FROZEN}/cgroup.freeze",
        f"echo 0 > {_FROZEN}/cgroup.freeze",
        f"python3 -c {shlex.quote(_WRITE_TO_PORT)}; sleep 100",
    ),
}
