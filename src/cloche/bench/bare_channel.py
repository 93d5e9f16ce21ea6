"""An agent's channel by itself, with no server: it carries a file in, and out again."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from cloche.bench.rows import timed
from cloche.engines.footprint import Footprints
from cloche.engines.interface import Isolation, MachineSpec, Size
from cloche.engines.roster import Roster
from cloche.host import agent_code, files
from cloche.host.guest import Guest
from cloche.images.assets import Assets
from cloche.system.cgroups import Cgroup
from cloche.system.processes_unsafe import adopt_orphans


class BareChannel(contextlib.ExitStack):
    """Times are in seconds."""

    def __init__(
        self, assets: Assets, build: str, image: Path, scratch: Path, isolation: Isolation
    ) -> None:
        super().__init__()
        adopt_orphans()
        self.callback((loop := asyncio.new_event_loop()).close)
        self._wait = loop.run_until_complete
        footprints = Footprints(scratch / "channel", Cgroup(1, {}))
        engine = Roster(footprints, assets.builds, scratch / "unused")[isolation]
        spec = MachineSpec(build, image, Size(), 1024, agent_code.argv())
        self._guest = guest = self._wait(Guest.boot(engine, spec))
        self.callback(lambda: self._wait(guest.destroy()))
        self._wait(guest.run_quietly(["true"]))

    def into_the_guest(self, mib: int) -> float:
        async def pieces() -> AsyncIterator[bytes]:
            for _ in range(mib):
                yield bytes(1 << 20)

        writing = files.send(self._guest.channel, "write", pieces(), path="/file")
        return timed(lambda: self._wait(writing))

    def out_of_the_guest(self) -> float:
        """The file that went in last."""

        async def read() -> None:
            async for _ in files.receive(self._guest.channel, "read", path="/file"):
                pass

        return timed(lambda: self._wait(read()))
