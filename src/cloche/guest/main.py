"""Puts the agent together, and routes each request to its handler."""

from __future__ import annotations

import gc
import os
import threading

from cloche.guest import files, root, sudo_server
from cloche.guest.children import UMASK, Children
from cloche.guest.commands import Commands
from cloche.guest.guard import Guard
from cloche.guest.link import Link, Stream
from cloche.guest.loop import READ, Loop
from cloche.guest.refusal import Refusal, outcome_of
from cloche.guest.watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cloche.guest.link import Message

    Job = Callable[[Stream, Message], Message]


class Agent:
    def __init__(self) -> None:
        self._changes = root.assemble()
        self.loop = loop = Loop()
        children = Children(loop)
        self._guard = Guard(loop, children)
        self._commands = commands = Commands(loop, children, self._guard)
        sudo_server.listen(loop, children)
        loop.watch(0, READ, Link(self._on_open).on_readable)
        self._in_loop: dict[str, Callable[[Stream, Message], object]] = {
            "settle": self._settle,
            "spawn": commands.spawn,
            "attach": commands.attach,
            "probe": commands.probe,
            "input": commands.input,
            "signal": commands.signal,
            "resize": commands.resize,
            "kill": commands.kill,
            "kill_all": commands.kill_all,
            "forget": commands.forget,
            "watch": lambda stream, request: Watch(loop, stream, request),
        }
        self._in_thread: dict[str, Job] = {
            "read": files.read,
            "write": files.write,
            "list": files.list_folder,
            "stat": files.describe,
            "mkdir": files.mkdir,
            "move": files.move,
            "remove": files.remove,
            **dict.fromkeys(("pack", "unpack", "export_layer", "apply_layer"), self._archive),
        }

    def _on_open(self, stream: Stream, request: Message) -> None:
        if handler := self._in_loop.get(request["op"]):
            handler(stream, request)
        elif job := self._in_thread.get(request["op"]):
            threading.Thread(target=_work, args=(job, stream, request), daemon=True).start()
        else:
            raise Refusal("unsupported", f"this sandbox's agent is too old for {request['op']!r}")

    def _settle(self, stream: Stream, request: Message) -> None:
        """The first request to a new machine."""
        self._guard.limit_tasks(request["max_tasks"])
        self._commands.forget_ended(request["keep"])
        root.take_identity(request["hostname"])
        stream.close({})

    def _archive(self, stream: Stream, request: Message) -> Message:
        from cloche.guest import archive

        if request["op"] == "export_layer":
            return archive.pack_tree(stream, self._changes, as_layer=True)
        job: Job = getattr(archive, request["op"])
        return job(stream, request)


def _work(job: Job, stream: Stream, request: Message) -> None:
    try:
        stream.close(job(stream, request))
    except Exception as error:
        # An archive's failure names its member; a single file's would name a draft.
        subject = request.get("path", "") if request["op"] == "write" else ""
        stream.close(outcome_of(error, subject))


def main(arguments: list[str]) -> None:
    os.umask(UMASK)
    os.set_blocking(2, False)
    threading.stack_size(512 << 10)
    agent = Agent()
    gc.freeze()
    agent.loop.run()
