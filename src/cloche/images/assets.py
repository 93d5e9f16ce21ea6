"""What set-up has made, by digest. Nothing here changes, and a snapshot may need any of it."""

from __future__ import annotations

import hashlib
import shutil
from pathlib import Path

from cloche.errors import ClocheError, ConfigError
from cloche.system.storage import Record, dump_record, publish, read_record, sha256, write_file

RECIPE = Path(__file__).with_name("default")


class Installed(Record):
    """The digests of the runsc that set-up fetched, and of the default image that it built."""

    runsc: str
    image: str


class Assets:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.runsc_builds = root / "runsc"
        # A release with another recipe builds its own image, beside the old one.
        recipe = b"".join(path.read_bytes() for path in sorted(RECIPE.iterdir()))
        self._pointer = root / f"default-{hashlib.sha256(recipe).hexdigest()[:16]}.json"

    def image(self, digest: str) -> Path:
        return self.root / "images" / digest / "root.erofs"

    def installed(self) -> Installed | None:
        try:
            found = read_record(Installed, self._pointer)
        except (FileNotFoundError, ClocheError):
            return None
        parts = (self.image(found.image), self.runsc_builds / found.runsc / "runsc")
        return found if all(part.exists() for part in parts) else None

    def mark_installed(self, installed: Installed) -> None:
        write_file(self._pointer, dump_record(installed), durable=True)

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
        if not (self.runsc_builds / digest / "runsc").exists():
            draft = self.runsc_builds / f"{digest}.new"
            draft.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(program, draft / "runsc")
            (draft / "runsc").chmod(0o755)
            shutil.rmtree(self.runsc_builds / digest, ignore_errors=True)
            publish(draft, self.runsc_builds / digest)
        return digest
