"""An image in an archive: an OCI layout, or what `docker save` writes."""

from __future__ import annotations

import json
import re

from pydantic import BaseModel, Field, RootModel

from cloche.errors import BadImageError, ImageNotFoundError, InvalidArgumentError
from cloche.images import oci
from cloche.images.files.tree import Extent, Tree
from cloche.images.files.unpacking import digest_of
from cloche.images.oci import Descriptor, Manifest
from cloche.system.threads import in_thread

_NAMES = ("io.containerd.image.name", "org.opencontainers.image.ref.name")


class _Listed(BaseModel):
    config: str = Field(alias="Config")
    layers: list[str] | None = Field(None, alias="Layers", max_length=oci.MAX_LAYERS)
    names: list[str] | None = Field(None, alias="RepoTags")


class Saved:
    def __init__(self, files: Tree) -> None:
        self._files = files
        self._verified: dict[str, Extent] = {}

    def choose(self, wanted: str | None) -> tuple[Manifest, str | None]:
        """With the name that the archive has for it. Slow: for a thread."""
        if self._files.find("manifest.json"):
            raw = self._read("manifest.json")
            listed = oci.parsed(RootModel[list[_Listed]], raw, "manifest.json").root
            # One with no name goes by its id.
            names = [each.names or re.findall("[0-9a-f]{12}", each.config)[:1] for each in listed]
            chosen, name = _pick(names, wanted)
            name = name if listed[chosen[0]].names else None
            return self._as_manifest(listed[chosen[0]]), name
        if not self._files.find("index.json"):
            raise BadImageError(
                "this is no image: it has neither index.json nor manifest.json",
                "Give an OCI layout, or what `docker save` writes (not `docker export`).",
            )
        entries = oci.parsed(Manifest, self._read("index.json"), "index.json").manifests or []
        notes = [each.annotations or {} for each in entries]
        chosen, name = _pick([[n[key] for key in _NAMES if key in n] for n in notes], wanted)
        # OCI's own annotation is usually a tag alone.
        is_whole = name and re.search("[/:]", name)
        return Manifest(manifests=[entries[n] for n in chosen]), name if is_whole else None

    def _as_manifest(self, listed: _Listed) -> Manifest:
        """Docker's older form has no digests but those in the config, and the config's name."""
        config = self._described(listed.config)
        if named := re.search(r"[0-9a-f]{64}", listed.config):
            oci.verify(config.digest, f"sha256:{named[0]}", "the config")
        return Manifest(config=config, layers=[*map(self._described, listed.layers or [])])

    def _described(self, path: str) -> Descriptor:
        extent = self._extent(path)
        self._verified[digest := digest_of(extent)] = extent
        return Descriptor(digest=digest, size=extent.size)

    def _extent(self, path: str) -> Extent:
        if (node := self._files.find(path)) and isinstance(node.content, Extent):
            return node.content
        raise BadImageError(f"the archive lacks {path[:200]!r}")

    def _read(self, path: str) -> bytes:
        return _whole(self._extent(path))

    async def document(self, wanted: Descriptor, *, is_manifest: bool) -> bytes:
        return _whole(await self.layer(wanted))

    async def layer(self, wanted: Descriptor) -> Extent:
        if not (extent := self._verified.get(wanted.digest)):
            found = self._extent(path := f"blobs/{wanted.digest.replace(':', '/')}")
            oci.verify(await in_thread(lambda: digest_of(found)), wanted.digest, path[:25])
            extent = self._verified[wanted.digest] = found
        return extent


def _whole(extent: Extent) -> bytes:
    if extent.size > oci.MAX_DOCUMENT:
        raise BadImageError(f"a manifest or config is over {oci.MAX_DOCUMENT >> 20} MiB")
    return b"".join(extent.pieces())


def _pick(names: list[list[str]], wanted: str | None) -> tuple[list[int], str | None]:
    """Entries that have the same name, or none, are one image for several platforms."""
    known = list(dict.fromkeys(name[:200] for each in names for name in each))
    if wanted:
        forms = (f"/{wanted}", f":{wanted}", f"/{wanted}:latest")
        names = [[name for name in each if f"/{name}".endswith(forms)] for each in names]
    if not (chosen := [n for n, each in enumerate(names) if each or not wanted]):
        message = f"the archive has no image {wanted!r}" if wanted else "the archive has no image"
        raise ImageNotFoundError(message, f"It has {json.dumps(known[:20])}.")
    if len({tuple(names[n]) for n in chosen if names[n]}) > 1:
        raise InvalidArgumentError(
            f"the archive has several images: {json.dumps(known[:20])}",
            "Choose one, with `cloche image import --pick NAME`, or Image.load(pick=).",
        )
    return chosen, next(iter(names[chosen[0]]), None)
