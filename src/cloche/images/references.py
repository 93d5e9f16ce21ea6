"""Images' names, as Docker writes them: [REGISTRY/]PATH[:TAG][@DIGEST]."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from cloche.errors import InvalidArgumentError

_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_SHAPE = re.compile(
    r"(?:(?P<registry>localhost(?::\d{1,5})?|[a-z0-9.-]+:\d{1,5}|[a-z0-9-]+\.[a-z0-9.-]+"
    r"|\[[0-9a-f:]+\](?::\d{1,5})?)/)?"
    rf"(?P<path>{_PART}(?:/{_PART})*)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII | re.IGNORECASE,
)
_MAX_LENGTH = 512
_OFFICIAL = "library/"


def docker_hub() -> str:
    # Imported late: it brings an HTTP library of its own.
    from docker.auth import INDEX_URL

    return str(urlsplit(INDEX_URL).netloc)


def registry_in(address: str) -> str:
    """In one spelling, from any that Docker's credential file may have."""
    host = address.strip().lower().rpartition("://")[2].partition("/")[0]
    return docker_hub() if f"index.{host}" == docker_hub() else host


@dataclass(frozen=True)
class Reference:
    """With no `registry` it is of this installation, or else of the default registry."""

    registry: str | None
    path: str
    tag: str | None
    digest: str | None

    @classmethod
    def parse(cls, text: str) -> Reference:
        if len(text) > _MAX_LENGTH or not (found := _SHAPE.fullmatch(text.strip())):
            raise InvalidArgumentError(
                f"{text[:200]!r} is not an image's name",
                "Write [REGISTRY/]NAME[:TAG][@sha256:DIGEST], or an archive's path as ./PATH.",
            )
        registry, path, digest = (
            (found[part] or "").lower() for part in ("registry", "path", "digest")
        )
        if registry and registry_in(registry) == docker_hub():
            registry = ""
        if not registry and path.count("/") == 1:
            path = path.removeprefix(_OFFICIAL)
        tag = None if digest else found["tag"] or "latest"
        return cls(registry or None, path, tag, digest or None)

    def __str__(self) -> str:
        name = f"{self.registry}/{self.path}" if self.registry else self.path
        return f"{name}@{self.digest}" if self.digest else f"{name}:{self.tag}"

    @property
    def repository(self) -> str:
        """As its registry knows it."""
        return self.path if self.registry or "/" in self.path else _OFFICIAL + self.path

    @property
    def plain_name(self) -> str | None:
        """If it says no more than a name."""
        is_plain = not self.registry and self.tag == "latest" and "/" not in self.path
        return self.path if is_plain else None
