"""An image's ENTRYPOINT and CMD, as a command."""

from __future__ import annotations

from dataclasses import replace

from cloche.errors import InvalidArgumentError
from cloche.host.commands import CommandSpec
from cloche.images.settings import Settings

IN_THE_BACKGROUND = CommandSpec([], None, {}, None, False, None, None)


def through_entrypoint(settings: Settings, spec: CommandSpec) -> CommandSpec:
    """The spec's own words, if it has any, take the place of CMD."""
    if isinstance(spec.cmd, str) and spec.cmd:
        raise InvalidArgumentError("an entrypoint takes a list of arguments, not a shell line")
    if not (argv := [*settings.entrypoint, *(spec.cmd or settings.cmd)]):
        raise InvalidArgumentError("the image has neither ENTRYPOINT nor CMD", "Give a command.")
    return replace(spec, cmd=argv, cwd=spec.cwd or (None if settings.workdir else "/"))
