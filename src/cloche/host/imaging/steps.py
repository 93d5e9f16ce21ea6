"""For a RUN, COPY or ADD: the facts that its layer depends on, and how to make that."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from cloche.errors import DownloadError
from cloche.host.imaging.downloads import fetched
from cloche.host.imaging.library import Job
from cloche.host.imaging.running import Runner
from cloche.host.imaging.stage import Make, Stage
from cloche.images import oci
from cloche.images.dockerfile import copying
from cloche.images.dockerfile.actions import Copy, Run
from cloche.images.dockerfile.copying import Source
from cloche.images.dockerfile.mounts import Mount
from cloche.images.dockerfile.parser import Mistake
from cloche.images.files.tree import Entry, Extent, Node, Tree, file
from cloche.images.step_cache import Cached
from cloche.network.dialer import Dialer
from cloche.system.threads import in_thread

_CONTEXT = "the build's folder, or .dockerignore leaves it out"
Picked = Callable[[], Awaitable[list[Source]]]


@dataclass(frozen=True)
class Steps:
    """`origin` gives the stage or image that a --from names."""

    job: Job
    cache: Cached
    context: Tree
    secrets: Mapping[str, bytes]
    origin: Callable[[str], Awaitable[Stage]]
    dialer: Callable[[], Awaitable[Dialer]]

    async def _pick(
        self, origin: str | None, select: Callable[[Tree, str], list[Source]], selection: object
    ) -> tuple[str, Picked]:
        """The files' fingerprint, and how to get them. That of a stage's files is cached."""
        stage = await self.origin(origin) if origin else None

        async def sources() -> list[Source]:
            tree = await stage.files() if stage else self.context
            return await in_thread(lambda: select(tree, repr(origin) if stage else _CONTEXT))

        facts, path = ["picked", stage and stage.key, selection], self.job.allowance.new_path()
        if stage and self.cache.fetch(facts, path):
            return path.read_text(), sources
        found = await in_thread(partial(copying.fingerprint, await sources()))
        if stage:
            path.write_text(found)
            await self.cache.keep(facts, path)
        return found, sources

    async def copy(self, stage: Stage, step: Copy) -> tuple[object, Make]:
        flags = step.flags
        given = [await self._download(url, flags) for url in step.urls]
        downloaded = await in_thread(lambda: copying.fingerprint(given)) if given else None
        given += [
            Source(name, file(text.encode(errors="surrogateescape"))) for name, text in step.texts
        ]
        selection = [step.paths, step.excluded, flags.get("parents")]
        fingerprint, picked = await self._pick(flags.get("from"), step.select, selection)

        def change(sources: list[Source], tree: Tree) -> list[Entry]:
            owner = copying.owner_in(tree, chown) if (chown := flags.get("chown")) else None
            sources = [copying.unpacked(each, self.job.allowance) for each in sources]
            how = partial(copying.place, is_folder=step.is_folder, mode=flags.get("chmod"))
            return how(tree, sources, step.destination, owner=owner)

        async def make(layer: Path) -> None:
            await stage.changing(partial(change, [*await picked(), *given]))(layer)

        return [asdict(step), fingerprint, downloaded], make

    async def _download(self, url: str, flags: Mapping[str, str | None]) -> Source:
        path = self.job.allowance.new_path()
        async with fetched(await self.dialer(), url) as answer:
            if answer.status != 200:
                raise DownloadError(f"{answer.url.authority} answered {answer.status}")
            digest = await answer.save(path, self.job.allowance, lambda size: None)
        self.job.allowance.spend(path.stat().st_size)
        oci.verify(digest, (flags.get("checksum") or digest).lower(), "the download")
        name = posixpath.basename(unquote(re.split("[?#]", url)[0])).replace("\0", "")
        node = file(Extent.whole(path), 0o600)
        return Source(name if name.strip(".") else "download", node, flags.get("unpack") == "true")

    async def run(self, step: Run, runner: Runner) -> tuple[object, Make]:
        facts: list[object] = [asdict(step)]
        bound: dict[Mount, Picked] = {}
        secrets: dict[Mount, bytes] = {}
        for mount in step.mounts:
            if mount.kind == "bind":
                select = partial(_bound, mount.source)
                fingerprint, bound[mount] = await self._pick(mount.origin, select, mount.source)
                facts.append(fingerprint)
            elif mount.kind == "secret" and (value := self._secret(mount)) is not None:
                secrets[mount] = value
                facts.append(mount.id)

        async def make(layer: Path) -> None:
            contents: dict[Mount, Node] = {m: (await p())[0].node for m, p in bound.items()}
            await runner.run(step, contents, secrets, layer)

        return facts, make

    def _secret(self, mount: Mount) -> bytes | None:
        if (value := self.secrets.get(mount.id)) is None and mount.is_required:
            raise Mistake(f"the secret {mount.id!r} is required: give --secret id={mount.id}")
        if mount.variable and (b"\0" in (value or b"") or "=" in mount.variable):
            raise Mistake(f"the secret {mount.id!r} can't be put in the variable {mount.variable}")
        return value


def _bound(path: str, tree: Tree, where: str) -> list[Source]:
    if not (node := tree.find(path)):
        raise Mistake(f"{path[:200]!r} is not in {where}")
    return [Source("mount", node)]
