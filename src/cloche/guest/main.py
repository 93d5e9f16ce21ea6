"""Puts the agent together, and routes each request to its handler."""

from __future__ import annotations

import gc
import os
import threading

from cloche.guest import aliases, files
from cloche.guest.children import UMASK, Children
from cloche.guest.commands import Commands
from cloche.guest.link import Link, Stream
from cloche.guest.loop import Loop
from cloche.guest.network import furnishing
from cloche.guest.network.carrier import Carrier
from cloche.guest.platform import Platform
from cloche.guest.refusal import Refusal, outcome_of
from cloche.guest.watch import Watch
from cloche.wire import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cloche.guest.building import Building
    from cloche.guest.link import Message

    Job = Callable[[Stream, Message], Message]


class Agent:
    def __init__(self, loop: Loop, platform: Platform) -> None:
        self._platform = platform
        self._building: Building | None = None
        self._children = Children(loop, platform.new_family)
        self._commands = commands = Commands(loop, self._children)
        platform.serve(self._children)
        self._carrier = Carrier(loop, link := Link(loop, self._on_open), platform.catcher)
        self._standstill = link.standstill
        self._in_loop: dict[str, Callable[[Stream, Message], object]] = {
            "settle": self._settle,
            "clock": lambda stream, request: stream.close(platform.set_clock(request)),
            "alias_user": lambda stream, it: stream.close(
                aliases.add(it["name"], it["home"], it["folders"])
            ),
            "start_init": self._start_init,
            **dict.fromkeys(("spawn", "serve"), commands.spawn),
            "long_request": self._gather,
            "converse": commands.converse,
            "attach": commands.attach,
            "probe": commands.probe,
            "input": commands.input,
            "signal": commands.signal,
            "resize": commands.resize,
            "kill": commands.kill,
            "kill_all": self._kill_all,
            "forget": commands.forget,
            "until_idle": lambda stream, _: self._children.when_none(
                lambda: stream.close({"idle": threading.active_count() == 1})
            ),
            **dict.fromkeys(("dial", "dial_path"), self._carrier.dial),
            "listen": self._carrier.listen,
            "accept": self._carrier.accept,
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
            "space": files.space,
            "confined": _confined,
            "furnish": lambda stream, request: furnishing.furnish(
                stream, request, platform.catcher
            ),
            **dict.fromkeys(("pack", "export_layer"), self._pack),
            **dict.fromkeys(("unpack", "apply_layer", "apply_step", "stage"), _unpack),
            **dict.fromkeys(("mark", "export_changes", "mount", "unmount_all"), self._build),
            **dict.fromkeys(("fill_volume", "export_volume", "place_mount"), _mount),
        }

    def _on_open(self, stream: Stream, request: Message) -> None:
        # A copy never hears the end of the hold that it was made in.
        self._standstill.forget() if request["op"] == "kill_all" else self._standstill.end()
        if request["op"] == "place_mount" and not (request["is_volume"] or request["read_only"]):
            self._standstill.is_needed = True
        if handler := self._in_loop.get(request["op"]):
            handler(stream, request)
        elif job := self._in_thread.get(request["op"]):
            threading.Thread(target=_work, args=(job, stream, request), daemon=True).start()
        else:
            raise Refusal("unsupported", f"this sandbox's agent is too old for {request['op']!r}")

    def _gather(self, stream: Stream, _: Message) -> None:
        """A request that was too long for a frame comes as the stream's data."""
        pieces = []

        def take() -> None:
            while stream.inbox:
                pieces.append(stream.take())
            if stream.ended and not stream.closed:
                stream.on_change = None
                try:
                    self._on_open(stream, frames.unpack(b"".join(pieces)))
                except Exception as error:
                    stream.close(outcome_of(error))

        stream.on_change = take

    def _settle(self, stream: Stream, request: Message) -> None:
        """The first request to a new machine."""
        self._commands.forget_ended(request["keep"])
        if not request.get("again"):
            self._carrier.after_restore()
        self._platform.settle(request, self._children)
        stream.close({})

    def _start_init(self, stream: Stream, request: Message) -> None:
        self._platform.start_init(request)
        stream.close({})

    def _kill_all(self, stream: Stream, request: Message) -> None:
        self._commands.kill_all()
        self._platform.stand_still()
        stream.close({})

    def _pack(self, stream: Stream, request: Message) -> Message:
        from cloche.guest import packing

        if request["op"] == "export_layer":
            return packing.export_layer(stream, self._platform.changes)
        return packing.pack(stream, request)

    def _build(self, stream: Stream, request: Message) -> Message:
        from cloche.guest.building import Building

        self._building = self._building or Building(self._platform)
        job: Job = getattr(self._building, request["op"])
        return job(stream, request)


def _unpack(stream: Stream, request: Message) -> Message:
    from cloche.guest import unpacking

    job: Job = getattr(unpacking, request["op"])
    return job(stream, request)


def _confined(stream: Stream, request: Message) -> Message:
    from cloche.guest.confined import confined

    return confined(stream, request)


def _mount(stream: Stream, request: Message) -> Message:
    from cloche.guest import mounts

    job: Job = getattr(mounts, request["op"])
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
    platform = __import__(f"cloche.guest.{arguments[0]}.platform", fromlist=["ThisPlatform"])
    Agent(loop := Loop(), platform.ThisPlatform(loop))
    gc.freeze()
    loop.run()
