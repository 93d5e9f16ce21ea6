"""The --mount of a RUN."""

from __future__ import annotations

import csv
import posixpath
from dataclasses import dataclass

from cloche.images.dockerfile.copying import mode_in
from cloche.images.dockerfile.parser import Mistake
from cloche.images.dockerfile.scope import Scope

_SAME_AS = {"dst": "target", "destination": "target", "src": "source"}
_SAME_AS |= {"readwrite": "rw", "readonly": "ro"}
_KEYS = {
    "bind": {"target", "source", "from", "rw", "ro"},
    "cache": {"target", "id", "sharing", "mode", "uid", "gid", "rw", "ro"},
    "secret": {"target", "id", "source", "env", "required", "mode", "uid", "gid"},
    "tmpfs": {"target", "size"},
}
_MODES = {"bind": "755", "cache": "755", "secret": "400", "tmpfs": "1777"}


@dataclass(frozen=True)
class Mount:
    """A secret that goes to a `variable` need have no `target`."""

    kind: str
    target: str | None
    id: str
    source: str
    origin: str | None
    variable: str | None
    is_required: bool
    mode: int
    owner: tuple[int, int]

    @classmethod
    def parse(cls, text: str, scope: Scope) -> Mount:
        try:
            pairs = [each.partition("=") for each in next(csv.reader([text]))]
        except (csv.Error, StopIteration):
            raise Mistake(f"the mount {text[:80]!r} is not KEY=VALUE,...") from None
        keys = (key.strip().lower() for key, _, _ in pairs)
        values = (scope.expand(value) if equals else "true" for _, equals, value in pairs)
        given = {_SAME_AS.get(key, key): value for key, value in zip(keys, values, strict=True)}
        if (kind := given.pop("type", "bind").lower()) not in _KEYS:
            raise Mistake(f"a mount of type {kind[:40]!r} is not supported: use {', '.join(_KEYS)}")
        if unknown := given.keys() - _KEYS[kind]:
            raise Mistake(f"a {kind} mount has no {min(unknown)[:40]!r} that Cloche can honour")
        target, name = given.get("target"), given.get("id") or given.get("source", "")
        if kind == "secret":
            if not (name := name or posixpath.basename(target or "")):
                raise Mistake("a secret mount needs an id")
            target = target or (None if "env" in given else f"/run/secrets/{name}")
        elif not target:
            raise Mistake(f"a {kind} mount needs a target")
        if (target := target and scope.absolute(target)) == "/":
            raise Mistake("nothing can be mounted on /")
        ids = [given.get(key, "0") for key in ("uid", "gid")]
        if not all(each.isascii() and each.isdigit() and len(each) < 10 for each in ids):
            raise Mistake("a mount's uid and gid are numbers")
        return cls(
            kind,
            target,
            name or target or "",
            given.get("source", "/"),
            given.get("from"),
            given.get("env"),
            given.get("required", "").lower() == "true",
            mode_in(given.get("mode", _MODES[kind])),
            (int(ids[0]), int(ids[1])),
        )
