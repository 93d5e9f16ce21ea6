"""The front doors that have ports of their own: previews and SSH."""

from __future__ import annotations

import asyncio
import importlib
from typing import TYPE_CHECKING

from cloche.api.doorways import Doorway
from cloche.api.previews.door import PreviewDoor
from cloche.control.plane import ControlPlane

if TYPE_CHECKING:
    from cloche.api.ssh.door import SshDoor


class Entrances:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane, folder = plane, plane.host.home.entrances
        self.previews = PreviewDoor(plane, folder)
        self._ssh_doorway = Doorway("ssh", plane.host.config.ssh, folder)
        self._ssh: SshDoor | None = None

    async def open(self) -> None:
        if self.previews.doorway.is_expected:
            self.previews.open()
        if self._ssh_doorway.is_expected:
            (await self.ssh()).open()

    async def ssh(self) -> SshDoor:
        """Its library is slow to load, and most servers never need it."""
        if not self._ssh:
            module = await asyncio.to_thread(importlib.import_module, "cloche.api.ssh.door")
            self._ssh = self._ssh or module.SshDoor(self._plane, self._ssh_doorway)
        return self._ssh

    async def close(self) -> None:
        await self.previews.close()
        if self._ssh:
            await self._ssh.close()
