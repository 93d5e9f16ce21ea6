"""`cloche`, with a fault on order. Its first argument is a folder that is not on the home's disk.

A step is a change to the home's files, a transaction, or the start or end of a program. The link
`order` there holds a label, a fault and the step to have it before. Steps are listed in the file
that the label names.
"""

import collections
import contextlib
import os
import re
import signal
import sys
import threading

from cloche.cli.main import main
from cloche.control.store import Store

FOLDER, HOME = sys.argv.pop(1), os.environ["CLOCHE_HOME"]
ON_FILES = {"os.mkdir": 0, "os.rename": 1, "os.link": 1, "shutil.rmtree": 0, "open": 0}
counts, lock, inside = collections.Counter(), threading.Lock(), threading.local()


def fill():
    fd, size, piece = os.open(f"{HOME}/filler", os.O_WRONLY | os.O_CREAT), 0, 1 << 28
    while piece >= 1024:
        try:
            os.posix_fallocate(fd, size, piece)
            size += piece
        except OSError:
            piece //= 2
    os.close(fd)


def step(name):
    with lock, contextlib.suppress(FileNotFoundError):
        label, fault, wanted = os.readlink(f"{FOLDER}/order").split(" ", 2)
        counts[label, name] += 1
        name = f"{name} #{counts[label, name]}"
        with open(f"{FOLDER}/{label}", "a") as file:
            print(name, file=file)
        if name == wanted:
            os.unlink(f"{FOLDER}/order")
            fill() if fault == "fill" else os.kill(os.getpid(), signal.SIGKILL)


def name_of(event, arguments):
    if event == "transaction":
        return f"{arguments[0]} a transaction"
    if event in ("os.kill", "subprocess.Popen", "os.posix_spawn"):
        return event
    is_change = event in ON_FILES and (event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if is_change and (path := str(arguments[ON_FILES[event]])).startswith(f"{HOME}/"):
        return f"{event} " + re.sub(r"[\w-]{16,}|\d+", "*", path.removeprefix(HOME))
    return None


def hook(event, arguments):
    if not getattr(inside, "hook", False) and (name := name_of(event, arguments)):
        inside.hook = True
        try:
            step(name)
        finally:
            inside.hook = False


async def write(self, work, *, plain=Store.write, **options):
    sys.audit("transaction", "before")
    result = await plain(self, work, **options)
    sys.audit("transaction", "after")
    return result


sys.addaudithook(hook)
Store.write = write
main()
