"""What the agent does in its own way on each kernel: see gvisor/ and linux/."""

from __future__ import annotations

from cloche.guest.refusal import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.children import Children
    from cloche.guest.family import Family
    from cloche.guest.link import Message
    from cloche.guest.network.catcher import Catcher
    from cloche.guest.root import Changes


class Platform:
    """Making one assembles the root."""

    changes: Changes
    catcher: Catcher
    dates_every_change = True
    """Or else a write through a mapping leaves a file's times as they were."""

    def serve(self, children: Children) -> None:
        """Called once, before any request."""

    def new_family(self, name: str) -> Family:
        raise NotImplementedError

    def settle(self, request: Message, children: Children) -> None:
        """Give a machine that was booted or restored its own limits and identity."""
        raise NotImplementedError

    def set_clock(self, request: Message) -> Message:
        raise Refusal("unsupported", "this sandbox has the host's clock")

    def start_init(self, request: Message) -> None:
        raise Refusal("unsupported", "this sandbox can have no init")

    def stand_still(self) -> None:
        """Stop all that runs besides commands, for good."""
