"""Copies an installation, while it runs, to a folder that can be used as CLOCHE_HOME."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from cloche.control.sandbox_rows import SandboxRows
from cloche.control.saving import Saving
from cloche.control.store import Store
from cloche.control.turns import Turns
from cloche.errors import ClocheError, SandboxEndedError, SandboxNotFoundError
from cloche.host import backup
from cloche.host.host import Host


async def back_up(
    store: Store, host: Host, rows: SandboxRows, turns: Turns, saving: Saving, target: Path
) -> list[str]:
    """Returns the running sandboxes that could not be saved, and are in it as they last were.

    What is made while this runs may be left out, and what is deleted may come back as lost.
    """
    unsaved = []

    async def add(stage: Path, key: str) -> None:
        sandbox = host.sandboxes.loaded.get(key)
        if sandbox and sandbox.record.state == "running":
            try:
                await host.resting.save(sandbox, await saving.earlier(key))
            except ClocheError:
                unsaved.append(key)
        await backup.stage_sandbox(host.home, stage, key)

    backup.check_target(host.home, target)
    async with host.saves.draft() as stage:
        await store.copy_to(stage / host.home.database.name)
        for row in await rows.on_this_host():
            try:
                if row.state not in ("creating", "deleting") and not row.throwaway:
                    await turns.take(row.id, partial(add, stage, row.id))
            except (SandboxNotFoundError, SandboxEndedError):
                continue
            except ClocheError as error:
                raise type(error)(f"{row.name or row.id}: {error.message}", error.hint) from None
        await backup.finish(host.home, stage, target)
    return unsaved
