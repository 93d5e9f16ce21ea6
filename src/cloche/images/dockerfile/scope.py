"""A stage's variables and settings, and the instructions that change nothing else."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping

from cloche.guest.accounts import SYSTEM_PATH
from cloche.images.dockerfile import words
from cloche.images.dockerfile.parser import Dockerfile, Instruction, Mistake
from cloche.images.oci import this_platform
from cloche.images.settings import Settings

_MAX_VARIABLES = 256 << 10


class Scope:
    """`given` holds the values for an ARG: the caller's, which beat its own default."""

    def __init__(
        self, escape: str, given: Mapping[str, str], outer: Mapping[str, str], settings: Settings
    ) -> None:
        self._escape, self._given, self._outer = escape, given, outer
        self.settings = settings.model_copy(deep=True, update={"on_build": []})
        self.env = dict(settings.env)
        """What a RUN has: of an ARG and an ENV with one name, the later."""
        self._has_own_cmd = False

    @classmethod
    def before_stages(cls, dockerfile: Dockerfile, given: Mapping[str, str]) -> Scope:
        scope = cls(dockerfile.escape, given, {}, Settings())
        system, architecture = (platform := this_platform()).split("/")
        parts = {"PLATFORM": platform, "OS": system, "ARCH": architecture, "VARIANT": ""}
        scope.env = {side + k: v for k, v in parts.items() for side in ("BUILD", "TARGET")}
        return scope

    def for_a_stage(self, settings: Settings) -> Scope:
        return Scope(self._escape, self._given, self.env, settings)

    @property
    def variables(self) -> dict[str, str]:
        return {"PATH": SYSTEM_PATH} | self.env

    def expand(self, text: str, *, quotes: bool = True) -> str:
        return words.expand(text, self.variables, self._escape if quotes else "\\", quotes=quotes)

    def split(self, text: str) -> list[str]:
        return words.raw_words(text, self._escape)

    def words_of(self, step: Instruction) -> list[str]:
        return [self.expand(each) for each in step.as_list() or self.split(step.text)]

    def flag(self, step: Instruction, name: str) -> str | None:
        return self.expand(found[-1]) if (found := step.all_of(name)) else None

    def absolute(self, path: str) -> str:
        joined = posixpath.join("/", self.settings.workdir, path)
        return "/" + posixpath.normpath(joined).lstrip("/")

    def in_a_shell(self, line: str) -> list[str]:
        return [*(self.settings.shell or ["/bin/sh", "-c"]), line]

    def argv(self, step: Instruction) -> list[str]:
        return self.in_a_shell(step.text) if (found := step.as_list()) is None else found

    def apply(self, step: Instruction) -> None:
        settings = self.settings
        match step.keyword:
            case "ARG":
                self._declare(step)
            case "ENV":
                settings.env |= (pairs := self._pairs(step))
                self.env |= pairs
            case "LABEL":
                settings.labels |= self._pairs(step)
            case "MAINTAINER":
                settings.labels["maintainer"] = step.text
            case "USER":
                settings.user = self.expand(step.text)
            case "WORKDIR":
                settings.workdir = self.absolute(self.expand(step.text))
            case "CMD":
                settings.cmd, self._has_own_cmd = self.argv(step), True
            case "ENTRYPOINT":
                settings.entrypoint = self.argv(step)
                settings.cmd = settings.cmd if self._has_own_cmd else []
            case "SHELL":
                if not (shell := step.as_list()):
                    raise Mistake('SHELL takes a JSON list, such as ["/bin/bash", "-c"]')
                settings.shell = shell
            case "EXPOSE":
                ports = map(_port, " ".join(self.words_of(step)).lower().split())
                settings.ports = sorted({*settings.ports, *ports})
            case "VOLUME":
                settings.volumes = sorted({*settings.volumes, *self.words_of(step)})
            case "STOPSIGNAL":
                settings.stop_signal = self.expand(step.text)
            case "HEALTHCHECK":
                settings.healthcheck = _health_check(step)
            case "ONBUILD":
                settings.on_build.append(step.with_heredocs())
        settings.check()

    def _declare(self, step: Instruction) -> None:
        for word in self.split(step.text):
            name, equals, default = word.partition("=")
            if not (name := self.expand(name)):
                raise Mistake("ARG needs a name")
            value = self.expand(default) if equals else self._outer.get(name)
            if (value := self._given.get(name, value)) is not None:
                self.env[name] = value
            if sum(len(k) + len(v) for k, v in self.env.items()) > _MAX_VARIABLES:
                raise Mistake(f"the variables are over {_MAX_VARIABLES >> 10} KiB")

    def _pairs(self, step: Instruction) -> dict[str, str]:
        """NAME=VALUE any number of times, or the older NAME and then all the rest."""
        first, *others = self.split(step.text)
        if "=" not in first and others and others[0] != "=":
            return {self.expand(first): self.expand(step.text.removeprefix(first).strip())}
        found, size = {}, 0
        for word in (first, *others):
            name, equals, value = word.partition("=")
            if not (equals and (name := self.expand(name))):
                raise Mistake(f"{word[:80]!r} is not NAME=VALUE")
            found[name] = self.expand(value)
            if (size := size + len(found[name])) > 1 << 20:
                raise Mistake("its values are over 1 MiB")
        return found


def _port(word: str) -> str:
    if not (found := re.fullmatch(r"(?:\d+:)?(\d{1,5}(?:-\d{1,5})?)(?:/(tcp|udp|sctp))?", word)):
        raise Mistake(f"{word[:40]!r} is not a port")
    return f"{found[1]}/{found[2] or 'tcp'}"


def _health_check(step: Instruction) -> list[str]:
    kind, text = [*step.text.split(None, 1), ""][:2]
    if (kind.upper(), bool(text)) not in (("NONE", False), ("CMD", True)):
        raise Mistake("HEALTHCHECK takes NONE, or CMD and a command")
    listed = Instruction(step.line, "CMD", (), text, ()).as_list()
    return ["CMD", *listed] if listed else ["CMD-SHELL", text] if text else ["NONE"]
