"""Runs a stage's RUN steps, all in one sandbox, and takes what each has changed."""

from __future__ import annotations

import codecs
import contextlib
import itertools
import posixpath
import stat
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from cloche.errors import BuildError
from cloche.host import files
from cloche.host.channel import Channel
from cloche.host.imaging.library import Job
from cloche.host.imaging.stage import Stage
from cloche.host.imaging.uploads import save
from cloche.host.replies import printable
from cloche.host.sandbox import Sandbox
from cloche.images.dockerfile.actions import SCRIPT, Run
from cloche.images.dockerfile.mounts import Mount
from cloche.images.files import layers
from cloche.images.files.tree import Extent, Node, Tree, file, folder, walk
from cloche.images.settings import Settings
from cloche.images.step_cache import Cached, key_of
from cloche.network.dialer import Dialer
from cloche.system.threads import batches
from cloche.wire.layers import IN_MEMORY, ON_DISK

_SLOW_WORK, _TAIL = 3600, 2000


class Services(Protocol):
    """What a build needs that only its caller's team can give."""

    async def image(self, reference: str) -> str:
        """Its digest, held by the job."""

    async def dialer(self) -> Dialer:
        """Under the build's policy."""

    def sandbox(self, image: str) -> AbstractAsyncContextManager[Sandbox]: ...

    def offline(self, sandbox: Sandbox) -> AbstractAsyncContextManager[None]: ...


class Runner(contextlib.AsyncExitStack):
    def __init__(self, job: Job, services: Services, cache: Cached, stage: Stage) -> None:
        super().__init__()
        self._job, self._services, self._cache, self._stage = job, services, cache, stage
        self._sandbox: Sandbox | None = None
        self._in_sandbox = 0
        self._caches: set[str] = set()

    async def run(
        self, step: Run, bound: Mapping[Mount, Node], secrets: Mapping[Mount, bytes], layer: Path
    ) -> None:
        box = await self._caught_up()
        channel, env = box.guest.channel, box.gateway.variables() | step.env
        await channel.call("mkdir", path=step.workdir, user=step.user)
        if step.script:
            script = file(step.script.encode(errors="surrogateescape"), 0o755)
            await _mount(channel, f"{ON_DISK}/script", script, SCRIPT)
        for number, mount in enumerate(step.mounts):
            if mount.kind == "cache":
                await self._mount_a_cache(channel, mount)
            elif mount.kind != "secret":
                content = bound.get(mount) or folder(mount.mode, *mount.owner)
                await _mount(channel, f"{ON_DISK}/{number}", content, mount.target)
            elif mount in secrets:
                if mount.variable:
                    env[mount.variable] = secrets[mount].decode(errors="surrogateescape")
                content = Node(stat.S_IFREG, mount.mode, *mount.owner, content=secrets[mount])
                await _mount(channel, f"{IN_MEMORY}/{number}", content, mount.target)
        async with self._services.offline(box) if step.is_offline else contextlib.nullcontext():
            await self._to_its_end(box, step, env)
        await channel.call("unmount_all", _SLOW_WORK)
        for mount in (each for each in step.mounts if each.kind == "cache"):
            path = self._job.allowance.new_path()
            await self._receive(path, files.receive(channel, "pack", path=_place(mount), user="0"))
            await self._cache.keep(["mount", mount.id], path)
            path.unlink()
        await self._receive(layer, files.receive(channel, "export_changes"))
        self._job.allowance.spend(layer.stat().st_size)
        self._in_sandbox += 1

    async def _receive(self, path: Path, pieces: AsyncGenerator[bytes]) -> None:
        async with contextlib.aclosing(pieces):
            await save(pieces, path, self._job.allowance)

    async def _caught_up(self) -> Sandbox:
        stage = self._stage
        is_behind = not self._sandbox or self._in_sandbox < len(stage.layers)
        if not (box := self._sandbox):
            image = stage.image or await self._job.pack(Tree(), Settings())
            box = self._sandbox = await self.enter_async_context(self._services.sandbox(image))
        for layer in stage.layers[self._in_sandbox :]:
            await files.send(
                box.guest.channel, "apply_step", _in_batches(Extent.whole(layer).pieces())
            )
        if is_behind:
            await box.furnish_anew()
            await box.guest.channel.call("mark", _SLOW_WORK)
        self._in_sandbox = len(stage.layers)
        return box

    async def _mount_a_cache(self, channel: Channel, mount: Mount) -> None:
        source, path = _place(mount), self._job.allowance.new_path()
        if mount.id not in self._caches:
            self._caches.add(mount.id)
            pieces = layers.tar_pieces([(".", folder(mount.mode, *mount.owner))])
            if self._cache.fetch(["mount", mount.id], path):
                pieces = Extent.whole(path).pieces()
            await files.send(channel, "stage", _in_batches(pieces), path=source)
        await channel.call("mount", source=source, target=mount.target, keep=True)

    async def _to_its_end(self, box: Sandbox, step: Run, env: dict[str, str]) -> None:
        tail = ""
        decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in range(2)]

        async def on_output(stream: int, data: bytes) -> None:
            nonlocal tail
            if text := decoders[stream == 2].decode(data):
                tail = (tail + text)[-_TAIL:]
                await self._job.news.tell("log", text=text)

        ending = await box.guest.run(
            step.argv, on_output, env=env, user=step.user, cwd=step.workdir
        )
        if ending.exit_code:
            said = "".join(f"\n  {printable(line)}" for line in tail.splitlines()[-10:])
            why = "" if ending.end_reason == "exited" else f" ({ending.end_reason})"
            message = f"it ended with code {ending.exit_code}{why}{said}"
            raise BuildError(message, await _about_refusals(box))


def _place(cache: Mount) -> str:
    return f"{ON_DISK}/cache-{key_of(cache.id)}"


async def _mount(channel: Channel, source: str, content: Node, target: str | None) -> None:
    if target:
        above, name = posixpath.split(source)
        entries = itertools.chain([(name, content)], walk(content, f"{name}/"))
        await files.send(channel, "stage", _in_batches(layers.tar_pieces(entries)), path=above)
        await channel.call("mount", source=source, target=target, keep=False)


async def _about_refusals(box: Sandbox) -> str | None:
    entries = await box.gateway.scope.logbook.entries()
    hosts = [*dict.fromkeys(printable(each.host) for each in entries if each.verdict == "denied")]
    return f"The network refused {', '.join(hosts[-5:])}. --allow opens a host." if hosts else None


def _in_batches(pieces: Iterable[bytes]) -> AsyncIterator[bytes]:
    return batches(iter(pieces), is_saving=False)
