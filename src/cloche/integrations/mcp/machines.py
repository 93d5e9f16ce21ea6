"""Tools that make, copy, rewind and delete sandboxes. Their docstrings are what the model reads."""

import json
from typing import Annotated

from mcp.server.mcpserver import Context
from pydantic import Field

from cloche.integrations.mcp.replies import FOLDER, Box, Offset, page_of
from cloche.integrations.mcp.workspace import current, sandbox_named

Saved = Annotated[str, Field(description="What `snapshot` returned for it, or for its parent.")]


async def create_sandbox(ctx: Context, environment: str = "") -> str:
    """Make a new Linux sandbox, and get its id. It lasts until you delete it.

    `default` is Debian with Python, Node, git and compilers. `datascience` has numpy, pandas and
    matplotlib imported in run_code, as np, pd and plt. `browser` has a screen with Chromium on it,
    and `desktop` has a panel with other programs too. Each may take minutes the first time.
    """
    steps: list[str] = []

    async def on_step(step: str) -> None:
        steps.append(step)
        await ctx.report_progress(len(steps), None, step)

    box = await current.get().create(environment, on_step)
    return json.dumps({"sandbox": box.id, "network": box._info["network"]})


async def list_sandboxes() -> str:
    """List your sandboxes, those from earlier conversations too. A paused one wakes when used."""
    keys = ("name", "state", "image", "parent_id")
    boxes = await current.get().all()
    return json.dumps([{"sandbox": it.id, **{key: it._info[key] for key in keys}} for it in boxes])


async def snapshot(sandbox: Box) -> str:
    """Save the sandbox's files, processes and variables, for `diff` and `rewind`."""
    saved = await current.get().save(await sandbox_named(sandbox))
    return json.dumps({"snapshot": saved.name})


async def fork(sandbox: Box, count: Annotated[int, Field(ge=1, le=256)] = 1) -> str:
    """Copy the sandbox with its files, running processes and variables, to try several things."""
    box = await sandbox_named(sandbox)
    async with current.get().room_for(count):
        return json.dumps({"sandboxes": [child.id for child in await box.fork(count)]})


async def diff(
    sandbox: Box,
    snapshot: Saved,
    path: Annotated[str, Field(description="Only under this absolute path.")] = "/",
    patch: Annotated[bool, Field(description="Show the changed lines too.")] = False,
    offset: Offset = 0,
) -> str:
    """List the files that were added, changed and removed since a snapshot."""
    box = await sandbox_named(sandbox)
    changes = await box.diff(await current.get().saved(box, snapshot), path, patch=patch)
    shown = (each for each in changes if not each.path.startswith(FOLDER))
    text = "".join(each.patch or f"{each.change} {each.path}\n" for each in shown)
    return page_of(text, offset) or "[Nothing has changed.]"


async def rewind(sandbox: Box, snapshot: Saved) -> str:
    """Put the sandbox back as it was in a snapshot, variables too. All later work in it is lost."""
    box = await sandbox_named(sandbox)
    await box.rewind(await current.get().saved(box, snapshot))
    return "It is back as it was."


async def delete_sandbox(sandbox: Box) -> str:
    """Delete the sandbox for good, with its snapshots. Forks stay, but can't rewind to those."""
    await current.get().delete(await sandbox_named(sandbox))
    return "It is deleted."
