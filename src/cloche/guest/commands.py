"""The requests that concern commands."""

from __future__ import annotations

from cloche.guest.children import Children
from cloche.guest.command import Command
from cloche.guest.link import Stream
from cloche.guest.loop import Loop
from cloche.guest.refusal import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message


class Commands:
    def __init__(self, loop: Loop, children: Children) -> None:
        self._loop, self._children = loop, children
        self._known: dict[str, Command] = {}
        self._conversing: dict[str, Command] = {}

    def _find(self, request: Message) -> Command:
        if command := self._known.get(request["id"]) or self._conversing.get(request["id"]):
            return command
        raise Refusal("process_not_found", f"the sandbox has no command {request['id']}")

    def spawn(self, stream: Stream, request: Message) -> None:
        """A repeated id is a retry, and attaches to the command that the first try started."""
        if request["id"] not in self._known:
            self._known[request["id"]] = Command(self._loop, self._children, request)
        self._known[request["id"]].attach(stream, 0, not request.get("is_followed"))

    def converse(self, stream: Stream, request: Message) -> None:
        from cloche.guest.conversation import Conversation

        self._conversing = {name: it for name, it in self._conversing.items() if not it.outcome}
        self._conversing[request["id"]] = Conversation(self._loop, self._children, request, stream)

    def attach(self, stream: Stream, request: Message) -> None:
        self._find(request).attach(stream, request["offset"])

    def probe(self, stream: Stream, request: Message) -> None:
        stream.close({"ended": self._find(request).outcome is not None})

    def input(self, stream: Stream, request: Message) -> None:
        feed = self._find(request).feed

        def deliver_when_whole() -> None:
            if stream.ended and not stream.closed:
                stream.on_change = None
                data = b"".join(stream.inbox)
                feed.write(stream.close, data, request.get("key"), request["close"])

        stream.on_change = deliver_when_whole

    def signal(self, stream: Stream, request: Message) -> None:
        self._find(request).signal(request["number"])
        stream.close({})

    def resize(self, stream: Stream, request: Message) -> None:
        self._find(request).resize(request["rows"], request["cols"])
        stream.close({})

    def kill(self, stream: Stream, request: Message) -> None:
        """Reaches the daemons of a command that has itself ended."""
        if family := self._children.families.get(request["id"]):
            family.kill("killed")
        stream.close({})

    def kill_all(self) -> None:
        for family in self._children.families.values():
            family.kill("killed")

    def forget(self, stream: Stream, request: Message) -> None:
        """The host has stored the end of this command, and of any more."""
        for name in (request["id"], *request.get("more", ())):
            if command := self._known.pop(name, None):
                command.release_output()
        stream.close({"more": True})

    def forget_ended(self, keep: list[str]) -> None:
        for name, command in list(self._known.items()):
            if command.outcome and name not in keep:
                self._known.pop(name).release_output()
