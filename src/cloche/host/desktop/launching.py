"""Starts a program on the screen, as an ordinary command, and waits for its window."""

from __future__ import annotations

import asyncio
import time
from dataclasses import replace

from cloche.errors import ProgramNotFoundError, ProgramNotRunnableError
from cloche.host.commands import CommandSpec
from cloche.host.desktop.replies import Items, Window
from cloche.host.desktop.service import Desktop
from cloche.host.process import Process
from cloche.host.sandbox import Sandbox
from cloche.host.services import how_it_ended

# One that ends well may have handed its work to a program that was running. The longer that took,
# the slower the machine, and the longer the window may take.
_POLL, _AFTER_ITS_END, _NOT_FOUND = 0.05, 1, 127


async def launch(
    sandbox: Sandbox, process_id: str, spec: CommandSpec, wait: float
) -> tuple[Process, Window | None]:
    async def windows() -> dict[tuple[int, str], Window]:
        """The id of one that has closed is soon given out again."""
        listed = await Desktop(sandbox).ask(Items[Window], "desktop.windows")
        return {(each.id, each.app): each for each in listed.items}

    known = await windows()
    spec = replace(spec, env={"DISPLAY": ":0"} | spec.env)
    process = await sandbox.commands.start(process_id, spec)
    give_up = (began := time.monotonic()) + wait
    while time.monotonic() < give_up:
        await asyncio.sleep(_POLL)
        before, known = known, await windows()
        for key in (each for each in known if each not in before):
            return process, known[key]
        if process.finished.is_set():
            if code := process.info().exit_code:
                kind = ProgramNotFoundError if code == _NOT_FOUND else ProgramNotRunnableError
                cause, last_words = await how_it_ended(process)
                message = f"the program opened no window: {cause}. {last_words}".strip()
                raise kind(message, "Check the command, and install what it lacks.")
            now = time.monotonic()
            give_up = min(give_up, now + max(_AFTER_ITS_END, 2 * (now - began)))
    return process, None
