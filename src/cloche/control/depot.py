"""Where what is saved is kept beyond this host. A server that is alone has no such place."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from cloche.control.store import Row
from cloche.errors import ClocheError
from cloche.host.host import Host
from cloche.host.records import SandboxRecord
from cloche.host.sandbox import Sandbox
from cloche.host.setup import Need
from cloche.host.volumes import VolumeRecord
from cloche.images.settings import Settings


@dataclass(frozen=True)
class ImageFacts:
    size_bytes: int
    settings: Settings | None


class Depot:
    """After a `keep`, the thing outlasts this host. After a `fetch`, this host has it."""

    def __init__(self, host: Host) -> None:
        self._host = host

    async def check(self, region: str | None) -> None:
        """Raises if nothing could be kept now."""

    async def provide(self, need: Need) -> None:
        """What another host has set up."""

    async def keep_saved(self, key: str, region: str | None) -> None:
        """A snapshot or a template, with its image and its engine."""

    async def fetch_saved(self, key: str) -> None:
        pass

    async def time_of(self, snapshot: Row) -> float:
        with contextlib.suppress(ClocheError):
            return self._host.snapshots.manifest(snapshot.id).taken or float(snapshot.created)
        return float(snapshot.created)

    async def keep_image(self, digest: str) -> None:
        pass

    async def fetch_image(self, digest: str) -> None:
        pass

    async def has_image(self, digest: str) -> bool:
        return self._host.shelf.has(digest)

    async def image_facts(self, digest: str) -> ImageFacts:
        shelf = self._host.shelf
        with contextlib.suppress(ClocheError, OSError):
            return ImageFacts(shelf.size(digest), shelf.record(digest).settings)
        return ImageFacts(shelf.size(digest), None)

    async def keep_volume(self, key: str, writer: str | None = None) -> None:
        pass

    async def fetch_volume(self, key: str) -> None:
        pass

    async def volume_records(self, keys: Sequence[str]) -> dict[str, VolumeRecord]:
        """Of those that have been written."""
        return {key: found for key in keys if (found := self._host.volumes.record(key))}

    async def keep_sandbox(self, sandbox: Sandbox) -> None:
        """Precondition: this is its turn."""

    def is_kept(self, key: str, record: SandboxRecord) -> bool:
        """As it now is."""
        return False

    async def sizes(self) -> dict[str, int] | None:
        """By id or digest, if this and not the host's disk is what counts as storage."""
        return None

    async def drop(self, key: str, was_only_here: bool = False) -> None:
        """Of a thing that is being deleted. Other hosts free their copies soon after."""
