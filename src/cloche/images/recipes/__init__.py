"""The built-in images. Each is in folders here: packages and a script, or a Dockerfile."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Recipe:
    """`init` is what the image needs in order to be of use."""

    name: str
    parts: tuple[str, ...]
    init: str | None = None

    @cached_property
    def packages(self) -> list[str]:
        lists = ((_HERE / part / "packages.txt").read_text() for part in self.parts)
        return "\n".join(lists).split()

    @cached_property
    def script(self) -> str:
        paths = [*(_HERE / part / "install.sh" for part in self.parts), _HERE / "pack.sh"]
        return "".join(path.read_text() for path in paths)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.packages} {self.script}".encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Layer:
    """What is added to the default image. Its template runs any `warm_up`, in Python."""

    name: str

    @cached_property
    def dockerfile(self) -> str:
        """A line `# include NAME` stands for that file, beside this one."""
        text = (_HERE / self.name / "Dockerfile").read_text()
        return re.sub(r"(?m)^# include (\S+)\n", lambda line: (_HERE / line[1]).read_text(), text)

    @cached_property
    def warm_up(self) -> str | None:
        return path.read_text() if (path := _HERE / self.name / "warm-up.txt").exists() else None

    @cached_property
    def digest(self) -> str:
        parts = f"{DEFAULT.digest} {self.dockerfile} {self.warm_up}"
        return hashlib.sha256(parts.encode()).hexdigest()[:16]


_LAYERS = ("datascience", "agents", "desktop", "e2b-interpreter", "e2b-desktop")
LAYERS = {name: Layer(name) for name in _LAYERS}
DEFAULT = Recipe("default", ("default",))
RECIPES = {
    each.name: each for each in (DEFAULT, Recipe("docker", ("default", "docker"), "systemd"))
}
