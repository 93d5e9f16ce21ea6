"""Arguments and flags that several commands share."""

from __future__ import annotations

import contextlib
import os
from typing import Annotated, Any

from typer import Argument, BadParameter, Option
from typer.core import TyperCommand, TyperOption

from cloche import InvalidArgumentError
from cloche.cli.upkeep import seconds


def _finite_time(text: str) -> float:
    with contextlib.suppress(ValueError):
        return float(text)
    with contextlib.suppress(InvalidArgumentError):
        if found := seconds(text, "--expires-in"):
            return found
    raise BadParameter(f"{text!r} is no time. Give 90, 10m, 2h or 7d.")


def expiring(default: str) -> Any:
    return Option(metavar="TIME", parser=_finite_time, help=f"Such as 10m (default: {default}).")


Box = Annotated[str, Argument(help="A sandbox's id or name.")]
Port = Annotated[int, Argument(metavar="PORT", help="A port inside the sandbox.")]
Words = Annotated[list[str] | None, Argument(help="The program and its arguments, after --.")]
ExpiresIn = Annotated[float | None, expiring("a day")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

Image = Annotated[
    str | None, Option(help="The image: a name, a registry's reference or an archive's path.")
]
FromTemplate = Annotated[str | None, Option("--template", help="NAME or NAME:VERSION.")]
Entrypoint = Annotated[bool, Option("--entrypoint", help="Run the image's ENTRYPOINT and CMD.")]
FromSnapshot = Annotated[str | None, Option("--snapshot", help="A snapshot to start from.")]
FilesOnly = Annotated[bool, Option("--files-only", help="Files, but no memory or processes.")]
Engine = Annotated[str | None, Option(help="microvm or gvisor (default: microvm where KVM works).")]
Init = Annotated[str | None, Option(help="systemd, or none. Needs the engine microvm.")]
Nested = Annotated[bool | None, Option(help="Give the guest /dev/kvm. Needs a host with KVM.")]
Cpus = Annotated[int | None, Option(help="CPUs (default 2).")]
MemoryMib = Annotated[int | None, Option(help="Memory (default 2048).")]
DiskMib = Annotated[int | None, Option(help="Disk (default 10240).")]
Tags = Annotated[list[str] | None, Option("--tag", help="KEY=VALUE. Repeatable.")]
Region = Annotated[str | None, Option(help="In a fleet: where it and its stored data stay.")]
Labels = Annotated[
    list[str] | None, Option("--label", help="KEY=VALUE that its host must have. Repeatable.")
]
States = Annotated[list[str] | None, Option("--state", help="Only this state. Repeatable.")]

Env = Annotated[
    list[str] | None,
    Option("--env", "-e", help="NAME=VALUE, or NAME to pass yours on. Repeatable."),
]
Cwd = Annotated[str | None, Option("--cwd", "-w", help="The folder to run in.")]
User = Annotated[str | None, Option("--user", "-u", help="The guest user (default: the image's).")]
Timeout = Annotated[float | None, Option(help="Kill the command after this many seconds.")]
Tty = Annotated[bool, Option("--tty", "-t", help="Give the command a terminal.")]
NoStdin = Annotated[bool, Option("--no-stdin", "-n", help="Don't pass a piped standard input on.")]


class TakesACommand(TyperCommand):
    """Flags after the program's name are the program's, with or without a `--` before it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [each for each in self.params if isinstance(each, TyperOption)]
        valued = {name for each in options if not each.is_flag for name in each.opts}
        before_program, index = len(self.params) - len(options) - 1, 0
        while index < len(args) and (word := args[index]) != "--":
            if word.startswith("--"):
                index += word in valued
            elif word.startswith("-"):
                firsts = [place for place, c in enumerate(word) if f"-{c}" in valued][:1]
                index += firsts == [len(word) - 1]
            elif (before_program := before_program - 1) < 0:
                args = [*args[:index], "--", *args[index:]]
                break
            index += 1
        return super().parse_args(ctx, args)


def command_from(words: list[str] | None, entrypoint: bool) -> list[str]:
    if not (words or entrypoint):
        raise BadParameter("give a program to run, or --entrypoint", param_hint="COMMAND")
    return words or []


def tags_from(pairs: list[str] | None, noun: str = "tag") -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise InvalidArgumentError(f"the {noun} {pair!r} is not KEY=VALUE")
    return dict(pair.split("=", 1) for pair in pairs or ())


def labels_from(pairs: list[str] | None) -> dict[str, str] | None:
    return tags_from(pairs, "label") or None


def states_from(words: list[str] | None) -> list[str] | None:
    return [state.strip().lower() for word in words for state in word.split(",")] if words else None


def env_from(pairs: list[str] | None, flag: str = "--env") -> dict[str, str]:
    env = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals and name not in os.environ:
            raise InvalidArgumentError(
                f"{flag} {name}: no such variable is set", "Give NAME=VALUE."
            )
        env[name] = value if equals else os.environ[name]
    return env
