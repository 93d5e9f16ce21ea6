"""The steps of an E2B template, as a Dockerfile for Cloche's builder."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from cloche.api.e2b.context import Body
from cloche.control.options import SystemText
from cloche.errors import InvalidArgumentError

HOME = "/home/user"
# Each RUN is given all the variables.
_MOST_EXPORTED = 64 << 10
_WHO = r"[A-Za-z0-9_][A-Za-z0-9_.$-]{0,63}"
# A login shell, as E2B's is, whose profile does not lose the image's PATH.
_SHELL = r"""exec "$(command -v bash || echo sh)" -lc "PATH=\$1:\$PATH; shift; $0" sh "$PATH" """
_ADD_USER = r"""id "$0" >/dev/null 2>&1 || useradd -m -s /bin/bash "$0" 2>/dev/null || (
    set -e; n=1000
    while grep -qs ":$n:" /etc/passwd /etc/group; do n=$((n + 1)); done
    mkdir -p /etc "/home/$0"; chown $n:$n "/home/$0"
    echo "$0:*:$n:$n::/home/$0:/bin/sh" >> /etc/passwd; echo "$0:*:$n:" >> /etc/group
) || exit
[ "$1" != true ] || { mkdir -p /etc/sudoers.d &&
    echo "$0 ALL=(ALL:ALL) NOPASSWD: ALL" > "/etc/sudoers.d/e2b-$(id -u "$0")"; }"""


class Step(Body):
    type: Annotated[
        Literal["RUN", "COPY", "ENV", "WORKDIR", "USER"],
        BeforeValidator(lambda text: str(text).upper()),
    ]
    args: list[SystemText] = Field(min_length=1, max_length=2000)
    files_hash: str | None = Field(None, max_length=128)
    force: bool = False
    force_upload: bool = False

    def __str__(self) -> str:
        """An ENV shows no values, which may be secrets."""
        return " ".join([self.type, *(self.args[::2] if self.type == "ENV" else self.args)])[:500]


def _literal(path: str) -> str:
    """The builder then expands nothing in it."""
    if re.search("[\r\n]", path):
        raise InvalidArgumentError(f"{path[:200]!r} has a line break")
    return re.sub(r"""([\\$"'\s<\[])""", r"\\\1", path)


def _who(text: str) -> str:
    if not re.fullmatch(f"{_WHO}(:{_WHO})?", text):
        raise InvalidArgumentError(f"{text[:80]!r} is not a user's name")
    return _literal(text)


@dataclass
class Recipe:
    """E2B's variables are for the build and the start command alone, so they are not ENV."""

    user: str
    exports: str = ""
    hashes: list[str] = field(default_factory=list)
    """Those of the archives that the build's folder must have, as 0, 1, and so on."""
    _lines: list[tuple[str, str]] = field(default_factory=list)
    _step: str = "base"

    @classmethod
    def from_an_image(cls) -> Recipe:
        """It is given E2B's user and folder."""
        (recipe := cls("root"))._become("user", "true")
        recipe._add(f"WORKDIR {HOME}")
        return recipe

    def argv(self, command: str) -> list[str]:
        return ["/bin/sh", "-c", _SHELL, self.exports + command]

    def _add(self, *lines: str) -> None:
        self._lines += [(self._step, line) for line in lines]

    def _run(self, argv: list[str], user: str) -> None:
        self._add(f"USER {_who(user)}", f"RUN {json.dumps(argv)}", f"USER {_who(self.user)}")

    def _become(self, user: str, may_sudo: str = "false") -> None:
        name = user.partition(":")[0]
        if _who(user) and name != "root" and not name.isdecimal():
            self._run(["/bin/sh", "-c", _ADD_USER, name, may_sudo], "root")
        self.user = user
        self._add(f"USER {_who(user)}")

    def _copy(self, step: Step) -> None:
        """With a pattern, the archive has only what matches, and its folders are kept."""
        source, destination, owner, mode = [*step.args, "", "", ""][:4]
        if not (step.files_hash and destination and re.fullmatch("[0-7]{0,5}", mode)):
            raise InvalidArgumentError(
                "COPY needs a source, a destination, files and an octal mode"
            )
        if found := re.search(r"[*?\[{]", source):
            source = source[: found.start()].rpartition("/")[0] or "."
        flags = f"--from=files-{len(self.hashes)} --chown={_who(owner or self.user)}"
        flags += f" --chmod={mode}" * bool(mode)
        self._add(f"COPY {flags} {json.dumps([_literal(source), _literal(destination)])}")
        self.hashes.append(step.files_hash)

    def _export(self, pairs: list[str]) -> None:
        for name, value in zip(pairs[::2], [*pairs[1::2], ""], strict=False):
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise InvalidArgumentError(f"{name[:80]!r} is not a variable's name")
            # Other variables are expanded in it, and no commands.
            quoted = re.sub(r"""([\\"`]|\$(?!\w|\{\w+(:?[-+][^`$"\\}]*)?\}))""", r"\\\1", value)
            self.exports += f'export {name}="{quoted}"\n'
            if len(self.exports) > _MOST_EXPORTED:
                raise InvalidArgumentError(f"the variables take over {_MOST_EXPORTED >> 10} KiB")

    def take(self, number: int, step: Step, build_id: str) -> None:
        self._step = str(number)
        if step.force:
            self._add(f"ARG E2B_BUILD_ID={build_id}")
        if step.type == "RUN":
            self._run(self.argv(step.args[0]), "".join(step.args[1:2]) or self.user)
        elif step.type == "COPY":
            self._copy(step)
        elif step.type == "ENV":
            self._export(step.args)
        elif step.type == "WORKDIR":
            self._add(f"WORKDIR {_literal(step.args[0])}")
        else:
            self._become(*step.args[:2])

    def lines(self, image: str) -> list[tuple[str, str]]:
        """Each with the step that it comes of: `base`, a number from 1, or none."""
        stages = [
            ("", line)
            for number in range(len(self.hashes))
            for line in (f"FROM scratch AS files-{number}", f"ADD {number} /")
        ]
        return [*stages, ("base", f"FROM {_literal(image)}"), *self._lines]
