"""A Dockerfile's text, as stages of instructions."""

from __future__ import annotations

import difflib
import json
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from cloche.errors import BuildError

MAX_CHARACTERS, MAX_INSTRUCTIONS, MAX_STAGES = 1 << 20, 2000, 100
_MAX_INSTRUCTION = 1 << 17
_OF_FILES = ("chown", "chmod", "link", "exclude")
_FLAGS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("ARG", "CMD", "ENTRYPOINT", "ENV", "EXPOSE", "LABEL", "MAINTAINER"), ()),
    **dict.fromkeys(("ONBUILD", "SHELL", "STOPSIGNAL", "USER", "VOLUME", "WORKDIR"), ()),
    "ADD": (*_OF_FILES, "checksum", "unpack"),
    "COPY": (*_OF_FILES, "from", "parents"),
    "FROM": ("platform",),
    "HEALTHCHECK": ("interval", "timeout", "start-period", "start-interval", "retries"),
    "RUN": ("mount", "network", "security"),
}
_DIRECTIVE = re.compile(r"#\s*(syntax|escape|check)\s*=\s*(\S.*)", re.IGNORECASE)
_FLAG = re.compile(r"""--([\w-]*)(?:=((?:"[^"]*"|'[^']*'|\S)*))?\s*""")
_HEREDOC = re.compile(
    r"""\\.|'[^']*'|"[^"]*"|(?<!\S)\d?<<(?P<dash>-?)[ \t]?"""
    r"""(?P<word>"[^"]+"|'[^']+'|\\?[A-Za-z_][\w.-]*)(?=[\s;|&>]|$)"""
)


class Mistake(Exception):
    """In one instruction. Whoever catches it knows the line."""


def at_line(line: int, message: object) -> str:
    return f"Dockerfile line {line}: {message}"


@dataclass(frozen=True)
class Heredoc:
    marker: str
    name: str
    body: str
    expands: bool


@dataclass(frozen=True)
class Instruction:
    """`text` is what follows the flags. Variables are not yet expanded anywhere."""

    line: int
    keyword: str
    flags: tuple[tuple[str, str], ...]
    text: str
    heredocs: tuple[Heredoc, ...]

    def all_of(self, flag: str) -> list[str]:
        return [value for name, value in self.flags if name == flag]

    def as_list(self) -> list[str] | None:
        """If it is in the JSON form."""
        try:
            found = json.loads(self.text) if self.text.startswith("[") else None
        except (ValueError, RecursionError):
            return None
        if found is None or not all(isinstance(each, str) for each in found):
            return None
        if re.search("[\0\ud800-\udfff]", "".join(found)):
            raise Mistake("it holds a NUL character, or half of a surrogate pair")
        return list(found)

    def with_heredocs(self) -> str:
        return self.text + "".join(f"\n{each.body}{each.name}" for each in self.heredocs)

    def __str__(self) -> str:
        words = [self.keyword, *(f"--{name}={value}" for name, value in self.flags), self.text]
        return " ".join(" ".join(words).split())[:200]


@dataclass
class Stage:
    start: Instruction
    base: str
    name: str | None
    steps: list[Instruction] = field(default_factory=list)


@dataclass
class Dockerfile:
    escape: str = "\\"
    arguments: list[Instruction] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)

    @classmethod
    def parse(cls, text: str) -> Dockerfile:
        if len(text) > MAX_CHARACTERS:
            raise BuildError(f"the Dockerfile has over {MAX_CHARACTERS} characters")
        lines = _numbered(text)
        made = cls()
        while lines and (found := _DIRECTIVE.fullmatch(lines[0][1].strip())):
            if found[1].lower() == "escape":
                if found[2] not in ("\\", "`"):
                    raise BuildError(at_line(lines[0][0], "the escape must be \\ or `"))
                made.escape = found[2]
            lines.popleft()
        for count, each in enumerate(_instructions(lines, made.escape)):
            try:
                if count == MAX_INSTRUCTIONS:
                    raise Mistake(f"there are over {MAX_INSTRUCTIONS} instructions")
                made._add(each)
            except Mistake as mistake:
                raise BuildError(at_line(each.line, mistake)) from None
        if not made.stages:
            raise BuildError("the Dockerfile has no FROM", "Begin it with, say, FROM default.")
        return made

    def _add(self, step: Instruction) -> None:
        if step.keyword == "FROM":
            if not (found := re.fullmatch(r"(?i)(\S+)(?:\s+as\s+([a-z][\w.-]*))?", step.text)):
                raise Mistake("FROM takes an image, and then perhaps AS and a name")
            name = found[2].lower() if found[2] else None
            if name and name in (stage.name for stage in self.stages):
                raise Mistake(f"there is already a stage {name!r}")
            if len(self.stages) == MAX_STAGES:
                raise Mistake(f"there are over {MAX_STAGES} stages")
            self.stages.append(Stage(step, found[1], name))
        elif self.stages:
            if step.keyword == "ONBUILD":
                trigger(step.with_heredocs(), step.line)
            self.stages[-1].steps.append(step)
        elif step.keyword == "ARG":
            self.arguments.append(step)
        else:
            raise Mistake(f"{step.keyword} comes before any FROM")


def trigger(text: str, line: int) -> Instruction:
    """What an ONBUILD left, to be blamed on that line."""
    lines = deque((line, each) for _, each in _numbered(text))
    found = next(_instructions(lines, "\\"), None)
    if not found or found.keyword in ("ONBUILD", "FROM", "MAINTAINER"):
        raise Mistake(f"ONBUILD can't take {text[:40]!r}")
    return found


def _numbered(text: str) -> deque[tuple[int, str]]:
    return deque(enumerate(re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff")), 1))


def _instructions(lines: deque[tuple[int, str]], escape: str) -> Iterator[Instruction]:
    parts: list[str] = []
    first = 0
    while lines:
        number, line = lines.popleft()
        goes_on = bool(parts)
        if (bare := line.strip()) and not bare.startswith("#"):
            first = first if parts else number
            goes_on = bare.endswith(escape) and not bare.endswith(escape * 2)
            parts.append(line.rstrip()[:-1] if goes_on else line)
        if parts and not (goes_on and lines):
            try:
                yield _instruction(first, "".join(parts).strip(), lines)
            except Mistake as mistake:
                raise BuildError(at_line(first, mistake)) from None
            parts = []


def _instruction(line: int, whole: str, lines: deque[tuple[int, str]]) -> Instruction:
    if len(whole) > _MAX_INSTRUCTION or "\0" in whole:
        raise Mistake(f"it holds a NUL character, or over {_MAX_INSTRUCTION} characters")
    word, text = [*whole.split(None, 1), "", ""][:2]
    if (keyword := word.upper()) not in _FLAGS:
        near = difflib.get_close_matches(keyword[:40], _FLAGS, 1)
        raise Mistake(f"{word[:40]!r} is no instruction" + f": is it {''.join(near)}?" * len(near))
    flags, place = [], 0
    while found := _FLAG.match(text, place):
        if (name := found[1].lower()) not in _FLAGS[keyword]:
            raise Mistake(f"{keyword} has no flag --{name[:40]} that Cloche can honour")
        flags.append((name, "true" if found[2] is None else found[2]))
        place = found.end()
    if not (text := text[place:]):
        raise Mistake(f"{keyword} needs an argument")
    owner = text.split()[0].upper() if keyword == "ONBUILD" else keyword
    markers = _HEREDOC.finditer(text) if owner in ("RUN", "COPY", "ADD") else ()
    heredocs = tuple(_heredoc(each, lines) for each in markers if each["word"])
    return Instruction(line, keyword, tuple(flags), text, heredocs)


def _heredoc(marker: re.Match[str], lines: deque[tuple[int, str]]) -> Heredoc:
    name = marker["word"].strip("'\"\\")
    body: list[str] = []
    while lines:
        line = lines.popleft()[1].lstrip("\t" if marker["dash"] else "")
        if line.rstrip() == name:
            return Heredoc(marker[0], name, "".join(body), name == marker["word"])
        body.append(f"{line}\n")
    raise Mistake(f"the heredoc {name[:40]!r} never ends")
