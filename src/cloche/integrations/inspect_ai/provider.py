"""Sandboxes' lives in an evaluation: an image for the task, and a sandbox for each sample."""

from __future__ import annotations

import hashlib
import logging
import os
import socket
from pathlib import Path
from typing import Any, TypeAlias

from inspect_ai.util import (
    ComposeConfig,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    is_dockerfile,
    sandboxenv,
)

from cloche import AsyncImage, AsyncSandbox, InvalidArgumentError, SandboxNotFoundError
from cloche.integrations.frameworks import sandboxes
from cloche.integrations.inspect_ai import compose
from cloche.integrations.inspect_ai.config import ClocheConfig
from cloche.integrations.inspect_ai.environment import SampleEnvironment

Given: TypeAlias = SandboxEnvironmentConfigType | None
log = logging.getLogger(__name__)
_built: set[str] = set()
_living: dict[str, tuple[Given, AsyncSandbox]] = {}


@sandboxenv(name="cloche")
class ClocheSandboxEnvironment(SampleEnvironment):
    @classmethod
    def config_files(cls) -> list[str]:
        names = [f"{a}compose.{b}" for a in ("", "docker-") for b in ("yaml", "yml")]
        return [*names, "Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> ClocheConfig:
        return ClocheConfig(**config)

    @classmethod
    async def task_init(cls, task_name: str, config: Given) -> None:
        """Build now, so that a fault shows once. What hangs on a sample's metadata must wait."""
        if not (_is_compose(config) and compose.METADATA in compose.text_of(Path(str(config)))):
            await _build(_resolve(config, {})[1])

    @classmethod
    async def sample_init(
        cls, task_name: str, config: Given, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        name, resolved = _resolve(config, metadata)
        options = resolved.create_options() | await _build(resolved)
        tags = {"task": task_name, "sample": str(metadata.get("__sample_id__", ""))}
        async with sandboxes.being_made("inspect", tags, **options) as box:
            if resolved.cwd:
                await box.files.mkdir(resolved.cwd, user=resolved.user)
            await _start_service(box, resolved)
        _living[box.id] = (config, box)
        return {name: cls(box, resolved)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: Given,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await (box := environment.as_type(cls).sandbox).delete()
            _living.pop(box.id, None)

    @classmethod
    async def task_cleanup(cls, task_name: str, config: Given, cleanup: bool) -> None:
        _built.clear()
        for box in [box for made_from, box in _living.values() if made_from == config]:
            if cleanup:
                await box.delete()
            else:
                print(f"Kept {box.id}. To delete it: inspect sandbox cleanup cloche {box.id}")
            _living.pop(box.id, None)

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        ours = await AsyncSandbox.list({"framework": "inspect"})
        if id is not None and not (ours := [box for box in ours if id in (box.id, box.name)]):
            raise SandboxNotFoundError(f"Inspect has made no sandbox {id!r}")
        for box in ours:
            await box.delete()
            print(f"Deleted {box.id}")


def _is_compose(config: Given) -> bool:
    return isinstance(config, str) and config.endswith((".yaml", ".yml"))


def _resolve(config: Given, metadata: dict[str, str]) -> tuple[str, ClocheConfig]:
    """The environment's name, and its configuration."""
    if config is None or isinstance(config, ClocheConfig):
        return "default", config or ClocheConfig()
    if isinstance(config, ComposeConfig):
        return compose.from_model(config, Path())
    if not isinstance(config, str):
        hint = "Give a ClocheConfig, an image's name, a Dockerfile or a Compose file."
        raise InvalidArgumentError(f"Cloche can't use a {type(config).__name__}", hint)
    if _is_compose(config):
        return compose.from_file(Path(config), metadata)
    if is_dockerfile(config):
        # As under Inspect's Docker, an ENTRYPOINT gets these words in place of CMD.
        return "default", ClocheConfig(dockerfile=config, command=["tail", "-f", "/dev/null"])
    return "default", ClocheConfig(image=config)


async def _build(config: ClocheConfig) -> dict[str, str]:
    """Once in a run. The image is named for its source's place, so an edit replaces it."""
    if not config.dockerfile:
        return {}
    file = Path(config.dockerfile).absolute()
    folder = Path(config.context or file.parent).absolute()
    place = os.fsencode(f"{socket.gethostname()}\0{file}\0{folder}")
    name = f"inspect/{hashlib.sha256(place).hexdigest()[:24]}"
    async with sandboxes.turn_to_build(name):
        if name not in _built:
            await AsyncImage.build(
                name,
                folder,
                file=file,
                engine=config.engine,
                network=config.build_network,
                on_log=lambda text: log.info("%s", text.rstrip()),
            )
            _built.add(name)
    return {"image": name}


async def _start_service(box: AsyncSandbox, config: ClocheConfig) -> None:
    if config.command is None and config.entrypoint is None:
        return
    words, the_images = (
        [*(config.entrypoint or []), *(config.command or [])],
        config.entrypoint is None,
    )
    if not words:
        settings = (await AsyncImage.get(box.image)).settings
        if not (the_images and (settings.get("entrypoint") or settings.get("cmd"))):
            return
    await box.start(words, entrypoint=the_images, user=config.user, cwd=config.cwd)
