"""OCI's and Docker's documents: from an index to this host's manifest, and on to its files."""

from __future__ import annotations

import asyncio
import hashlib
import json
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Protocol, TypeVar

from pydantic import BaseModel, Field, ValidationError

from cloche.errors import BadImageError
from cloche.images.files import layers
from cloche.images.files.tree import Extent, Tree
from cloche.images.files.unpacking import Allowance, digest_of, read_archive
from cloche.images.settings import Settings
from cloche.images.workshop import Report
from cloche.system.architectures import native
from cloche.system.tasks import Tasks
from cloche.system.threads import in_thread

M = TypeVar("M", bound=BaseModel)
MAX_DOCUMENT, MAX_LAYERS = 4 << 20, 512
MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_MAX_NESTING, _FETCHED_AT_ONCE, _MAX_VALUES = 4, 3, 50_000
Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]


class Platform(BaseModel):
    os: str = ""
    architecture: str = ""
    variant: str | None = None

    def __str__(self) -> str:
        return f"{self.os[:32]}/{self.architecture[:32]}"


def this_platform() -> str:
    return f"linux/{native().debian}"


class Descriptor(BaseModel):
    digest: Digest
    size: int = Field(ge=0)
    platform: Platform | None = None
    annotations: dict[str, str] | None = None


class Manifest(BaseModel):
    """Or an index of them."""

    manifests: list[Descriptor] | None = Field(None, max_length=1024)
    config: Descriptor | None = None
    layers: list[Descriptor] | None = Field(None, max_length=MAX_LAYERS)


class _RootFs(BaseModel):
    diff_ids: list[Digest] | None = None


class _Config(Platform):
    config: Settings = Settings()
    rootfs: _RootFs


class Source(Protocol):
    """It checks all that it gives against the digest."""

    async def document(self, wanted: Descriptor, *, is_manifest: bool) -> bytes: ...

    async def layer(self, wanted: Descriptor) -> Extent: ...


@dataclass(frozen=True)
class Described:
    """`key` is the digest of its config, which stands for all of its content."""

    key: str
    settings: Settings
    layers: list[tuple[Descriptor, str]]


def parsed(kind: type[M], raw: bytes, what: str) -> M:
    try:
        # Each value that is wrong costs pydantic far more than its few bytes.
        if _count(found := json.loads(raw)) > _MAX_VALUES:
            raise BadImageError(f"{what} holds more than {_MAX_VALUES} values")
        return kind.model_validate(found)
    except ValidationError as error:
        first = error.errors()[0]
        why = f"{'.'.join(map(str, first['loc']))[:100]}: {first['msg']}"
    except (ValueError, RecursionError):
        why = "it is not JSON"
    raise BadImageError(f"{what} is not that of a container image: {why}")


def _count(document: object) -> int:
    """It stops soon after the limit."""
    values = [document]
    for each in values:
        if len(values) > _MAX_VALUES:
            break
        values += (
            each.values() if isinstance(each, dict) else each if isinstance(each, list) else ()
        )
    return len(values)


def digest_in(raw: bytes) -> str:
    return f"sha256:{hashlib.sha256(raw).hexdigest()}"


def verify(found: str, wanted: str, what: str) -> None:
    if found != wanted:
        hint = "It was damaged or changed at its source, or on the way. Nothing of it was kept."
        raise BadImageError(f"{what} has the digest {found}, and should have {wanted}", hint)


def _wrong_platform(offered: list[str]) -> BadImageError:
    listed = ", ".join(sorted(set(offered) - {"unknown/unknown"})[:20]) or "nothing"
    hint = f"Build it with --platform {this_platform()}."
    return BadImageError(f"the image is for {listed}, and this host is {this_platform()}", hint)


async def describe(source: Source, manifest: Manifest) -> Described:
    for _ in range(_MAX_NESTING):
        if (entries := manifest.manifests) is not None:
            fitting = [e for e in entries if not e.platform or str(e.platform) == this_platform()]
            if not fitting:
                raise _wrong_platform([str(each.platform) for each in entries])
            # A variant, such as amd64/v3, may need more of the CPU.
            chosen = min(fitting, key=lambda e: (e.platform.variant or "") if e.platform else "~")
            raw = await source.document(chosen, is_manifest=True)
            manifest = parsed(Manifest, raw, "the manifest")
    if not manifest.config:
        raise BadImageError("the manifest names no config: it is of schema 1, or not an image's")
    config = parsed(
        _Config, await source.document(manifest.config, is_manifest=False), "the config"
    )
    if str(config) != this_platform():
        raise _wrong_platform([str(config)])
    stack, contents = manifest.layers or [], config.rootfs.diff_ids or []
    if len(stack) != len(contents):
        raise BadImageError(f"the manifest has {len(stack)} layers, and the config {len(contents)}")
    return Described(manifest.config.digest, config.config, [*zip(stack, contents, strict=True)])


async def flatten(source: Source, image: Described, allowance: Allowance, report: Report) -> Tree:
    """Later layers are fetched while earlier ones are read."""
    allowance.check(sum(layer.size for layer, _ in image.layers))
    tree, turns, tasks = Tree(), asyncio.Semaphore(_FETCHED_AT_ONCE), Tasks()

    async def fetch(layer: Descriptor) -> Extent:
        async with turns:
            return await source.layer(layer)

    def lay(extent: Extent, number: int) -> None:
        layer, content = image.layers[number]
        what = f"layer {number + 1} of {len(image.layers)}"
        members, plain = read_archive(extent, allowance, what, partial(report, f"Reading {what}"))
        is_verified = plain is extent and layer.digest == content
        verify(content if is_verified else digest_of(plain), content, f"the content of {what}")
        layers.apply_oci(tree, members)

    fetches = [tasks.own(fetch(layer)) for layer, _ in image.layers]
    try:
        for number, fetching in enumerate(fetches):
            await in_thread(partial(lay, await fetching, number))
    finally:
        await tasks.drain(0)
        await asyncio.gather(*fetches, return_exceptions=True)
    return tree
