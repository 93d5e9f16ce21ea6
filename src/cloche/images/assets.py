"""What set-up has made, by digest. Nothing here changes, and a snapshot may need any of it."""

from __future__ import annotations

import hashlib
import shutil
from pathlib import Path

from cloche.errors import ClocheError, ConfigError
from cloche.images.recipes import Recipe
from cloche.system.storage import Record, dump_record, publish, read_record, sha256, write_file


class Pointer(Record):
    """Names what set-up made last. The first release named its runsc beside its image."""

    image: str | None = None
    build: str | None = None
    runsc: str | None = None


class Assets:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.packer, self.viewer = root / "erofs-utils", root / "novnc"
        self.terminal = root / "xterm"
        self.builds = {"gvisor": root / "runsc", "microvm": root / "microvm"}

    def image(self, digest: str) -> Path:
        return self.root / "images" / digest / "root.erofs"

    def images(self) -> list[str]:
        return [path.parent.name for path in self.root.glob("images/*/root.erofs")]

    def built(self, recipe: Recipe) -> str | None:
        """The image's digest. A release with another recipe builds its own, beside the old one."""
        digest = _read(self.root / f"{recipe.name}-{recipe.digest}.json").image
        return digest if digest and self.image(digest).exists() else None

    def fetched(self, engine: str) -> str | None:
        """The digest of the engine's build from Debian."""
        digests = [_read(self.root / f"{engine}.json").build]
        if engine == "gvisor":
            digests += [_read(path).runsc for path in self.root.glob("default-*.json")]
        return next((d for d in digests if d and (self.builds[engine] / d).exists()), None)

    def mark_built(self, recipe: Recipe, digest: str) -> None:
        self._point(f"{recipe.name}-{recipe.digest}", Pointer(image=digest))

    def mark_fetched(self, engine: str, digest: str) -> None:
        self._point(engine, Pointer(build=digest))

    def _point(self, name: str, pointer: Pointer) -> None:
        write_file(self.root / f"{name}.json", dump_record(pointer), durable=True)

    def keep_image(self, draft: Path) -> str:
        """Precondition: the file is alone in its folder, and is named root.erofs."""
        digest = sha256(draft)
        if not self.image(digest).exists():
            shutil.rmtree(self.image(digest).parent, ignore_errors=True)
            publish(draft.parent, self.image(digest).parent)
        return digest

    def keep_runsc(self, program: Path) -> str:
        """Copied, because checkpoints need this very build after its owner has replaced it."""
        try:
            digest = sha256(program)
        except OSError as error:
            raise ConfigError(f"runsc at {program} can't be read: {error.strerror}") from None
        if not ((target := self.builds["gvisor"] / digest) / "runsc").exists():
            (draft := target.with_suffix(".new")).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(program, draft / "runsc")
            (draft / "runsc").chmod(0o755)
            shutil.rmtree(target, ignore_errors=True)
            publish(draft, target)
        return digest

    def keep_microvm(self, draft: Path) -> str:
        """QEMU runs as another user, so all may read the folder. Its parents stay private."""
        listing = hashlib.sha256()
        for path in (draft, *sorted(draft.rglob("*"))):
            path.chmod(0o755)
            if path.is_file():
                listing.update(f"{path.relative_to(draft)} {sha256(path)}\n".encode())
        if not (target := self.builds["microvm"] / listing.hexdigest()).exists():
            publish(draft, target)
        return target.name


def _read(path: Path) -> Pointer:
    try:
        return read_record(Pointer, path)
    except (FileNotFoundError, ClocheError):
        return Pointer()
