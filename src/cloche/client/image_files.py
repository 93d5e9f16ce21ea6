"""What an import or a build sends from the caller's machine."""

from __future__ import annotations

import hashlib
import os
import re
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from cloche.client import local_files
from cloche.dockerignore import Patterns
from cloche.errors import BadImageError, BuildError, FileError, PathNotFoundError
from cloche.text import decode_text

_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.xz", ".tar.bz2")
_MAX_TEXT_BYTES = 4 << 20


def path_in(image: object) -> Path | None:
    """If `image=` is a path, and not a name."""
    if isinstance(image, os.PathLike):
        return Path(image)
    if not isinstance(image, str):
        return None
    looks_so = re.match(r"[/.~]|[A-Za-z]:[\\/]", image) or image.lower().endswith(_ARCHIVES)
    is_layout = "\0" not in image and os.path.isfile(os.path.join(image, "oci-layout"))
    return Path(image).expanduser() if looks_so or (image and is_layout) else None


def name_for(path: Path) -> str:
    """It changes when the archive or the layout does, and takes no reading of their layers."""
    with local_files.local_errors():
        status = (_index_of(path) if path.is_dir() else path).stat()
    facts = (socket.gethostname(), path.resolve(), status.st_ino, status.st_size)
    stamp = hashlib.sha256(ascii((*facts, status.st_mtime_ns, status.st_ctime_ns)).encode())
    words = re.findall("[a-z0-9]+", path.resolve().name.lower())
    return f"imported/{'-'.join(words)[:60].strip('-') or 'image'}:{stamp.hexdigest()[:16]}"


def _index_of(folder: Path) -> Path:
    for name in ("index.json", "manifest.json"):
        if (folder / name).is_file():
            return folder / name
    hint = "For a Dockerfile, use `cloche image build`."
    raise BadImageError(f"{folder} is no OCI layout: it has no index.json", hint)


def archive_pieces(path: Path) -> tuple[Iterator[bytes], int]:
    """With about how many bytes there are."""
    with local_files.local_errors():
        if not path.is_dir():
            return local_files.file_pieces(path), path.stat().st_size
        _index_of(path)
        return local_files.tar_pieces(path), sum(each.lstat().st_size for each in path.rglob("*"))


def read_text(path: Path) -> str:
    with local_files.local_errors(), path.open("rb") as file:
        return text_in(file, path)


def text_in(file: IO[bytes], path: object) -> str:
    if len(raw := file.read(_MAX_TEXT_BYTES + 1)) > _MAX_TEXT_BYTES:
        raise BuildError(f"{path} is over {_MAX_TEXT_BYTES >> 20} MiB", "Check the path.")
    try:
        return decode_text(raw)
    except UnicodeError:
        raise BuildError(f"{path} is not UTF-8 text", "Save it as UTF-8.") from None


def find_dockerfile(folder: Path) -> Path:
    check_folder(folder)
    for name in ("Dockerfile", "dockerfile", "Containerfile"):
        if (folder / name).is_file():
            return folder / name
    raise PathNotFoundError(f"{folder} has no Dockerfile", "Name it: -f FILE, or file=.")


def check_folder(folder: Path) -> None:
    if not folder.is_dir():
        kind = FileError if folder.exists() else PathNotFoundError
        raise kind(f"{folder} is not a folder", "Give the folder that COPY takes files from.")


def context_pieces(folder: Path, dockerfile: Path | None) -> Iterator[bytes]:
    """What .dockerignore leaves out never leaves this machine."""
    check_folder(folder)
    beside = [Path(f"{dockerfile}.dockerignore")] if dockerfile else []
    found = next(filter(Path.is_file, [*beside, folder / ".dockerignore"]), None)
    return local_files.tar_pieces(folder, Patterns(read_text(found).splitlines() if found else []))


def references_in(dockerfile: str) -> list[str]:
    """Every word that may name a registry."""
    before = r"^[ \t]*from[ \t]+(?:--\S+[ \t]+)?|from=|^[ \t]*arg[ \t]+\w+="
    return re.findall(rf"""(?im)(?:{before})["']?([^\s"',]+)""", dockerfile)
