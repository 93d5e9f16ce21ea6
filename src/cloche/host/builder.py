"""Runs an image's build script in a machine that exists for that alone."""

from __future__ import annotations

import asyncio
import os
from collections import deque

from cloche.engines.interface import Engine, MachineSpec, Size
from cloche.errors import SetupError
from cloche.host import agent_code
from cloche.host.guest import Guest, destroyed_after
from cloche.images.building import Build

_DEADLINE = 3 * 3600
_ROUTINE = ("Preparing ", "Selecting ", "Setting up ", "Unpacking ", "update-alternatives: ")


async def run_build(engine: Engine, engine_build: str, build: Build) -> None:
    size = Size(cpus=min(len(os.sched_getaffinity(0)), 4))
    spec = MachineSpec(engine_build, build.image, size, 1024, agent_code.argv())
    last_lines: deque[str] = deque(maxlen=20)
    partial = b""

    async def on_output(stream: int, data: bytes) -> None:
        nonlocal partial
        if stream == 1:
            await asyncio.to_thread(build.stdout.write, data)
            return
        *lines, partial = (partial[-4096:] + data).split(b"\n")
        for line in lines:
            build.on_stderr_line(text := line.decode(errors="replace"))
            if not text.startswith(_ROUTINE):
                last_lines.append(text)

    async with destroyed_after(await Guest.boot(engine, spec)) as guest:
        argv = ["/bin/sh", "-c", build.script]
        ending = await guest.run(argv, on_output, user="root", env=build.env, timeout=_DEADLINE)
    if ending.exit_code:
        said = "\n".join(last_lines)
        raise SetupError(f"the image's build ended with {ending.exit_code}:\n{said}")
