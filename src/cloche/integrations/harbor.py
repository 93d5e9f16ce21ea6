"""An environment for Harbor: `--env cloche.integrations.harbor:ClocheEnvironment`."""

from __future__ import annotations

import codecs
import contextlib
import os
import sys
from pathlib import Path
from typing import Any

from cloche.integrations.frameworks.extras import require
from cloche.launching import own_command

require("harbor", extra="harbor", python="3.12")

from harbor.environments import definition
from harbor.environments.base import BaseEnvironment, ExecResult, SandboxBuildFailedError
from harbor.environments.capabilities import (
    EnvironmentCapabilities,
    EnvironmentResourceCapabilities,
)
from harbor.environments.options import EnvironmentOptions
from harbor.models.task.config import NetworkMode, NetworkPolicy
from pydantic import Field

from cloche import (
    AsyncImage,
    AsyncSandbox,
    BuildError,
    Chunk,
    FileError,
    ImageNotFoundError,
    UnsupportedError,
    WrongStateError,
)
from cloche.client.runners import AsyncRunner
from cloche.integrations.frameworks import commands, sandboxes

__all__ = ["ClocheEnvironment", "ClocheOptions"]

_MAX_OUTPUT = 64 << 20


class ClocheOptions(EnvironmentOptions):
    """What `--ek NAME=VALUE` takes."""

    engine: str | None = Field(None, description="microvm or gvisor")
    secrets: list[str] | None = Field(None, description="Names of Cloche's secrets")
    lifetime: float | None = Field(None, description="Seconds until a sandbox is deleted")
    queue_timeout: float | None = Field(None, description="Seconds to wait for room")
    build_network: str | dict[str, Any] = Field(
        sandboxes.OPEN_NETWORK, description="The network policy of a Dockerfile's steps"
    )


class ClocheEnvironment(BaseEnvironment):
    options_model = ClocheOptions
    options: ClocheOptions
    _box: AsyncSandbox | None = None

    @staticmethod
    def type() -> str:
        return "cloche"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        """Harbor refuses a task that needs any other, such as GPUs."""
        return EnvironmentCapabilities(
            disable_internet=True,
            dynamic_network_policy=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            network_allowlist_ipv4_addresses=True,
            network_allowlist_ipv6_addresses=True,
            network_allowlist_ipv4_cidrs=True,
            network_allowlist_ipv6_cidrs=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(cpu_limit=True, memory_limit=True)

    @property
    def sandbox(self) -> AsyncSandbox:
        if self._box is None:
            raise WrongStateError("the environment is not running", "Call start() first.")
        return self._box

    def _validate_definition(self) -> None:
        if (compose := self.environment_dir / definition.COMPOSE_FILE_NAME).exists():
            hint = "Describe the task with a Dockerfile, or with docker_image."
            raise UnsupportedError(f"Cloche can't run {compose}", hint)
        if self._host_mounts:
            targets = ", ".join(mount["target"] for mount in self._host_mounts)
            raise UnsupportedError(f"Cloche takes no mounts from Harbor: {targets}")
        definition.require_agent_environment_definition(
            self.environment_dir, docker_image=self.task_env_config.docker_image
        )

    async def start(self, force_build: bool) -> None:
        if self._box is not None:
            return
        cpus = self._effective_cpus
        async with sandboxes.being_made(
            "harbor",
            {"task": self.environment_name, "trial": self.session_id},
            image=await self._image(force_build),
            cpus=None if cpus is None else int(cpus),
            memory_mib=self._effective_memory_mb,
            disk_mib=self._effective_storage_mb,
            env=self._startup_env(),
            network=_policy(self.network_policy),
            **self.options.model_dump(include={"engine", "secrets", "lifetime", "queue_timeout"}),
        ) as box:
            if workdir := self.task_env_config.workdir:
                await box.files.mkdir(workdir)
            for target in self._mount_targets(writable_only=True):
                await box.run(self._ensure_dirs_command([target]), user="root", check=True)
            # As under Docker, an ENTRYPOINT gets these words in place of CMD.
            await box.start(["sh", "-c", "sleep infinity"], entrypoint=True)
        # From here on it is for stop(), which Harbor calls after a failed start too.
        self._box = box
        await self._upload_environment_dir_after_start()

    async def _image(self, force_build: bool) -> str | None:
        named: str | None = self.task_env_config.docker_image
        if definition.should_use_prebuilt_docker_image(
            self.environment_dir, docker_image=named, force_build=force_build
        ):
            return named
        name = f"harbor/{await AsyncRunner.blocking(lambda: self.environment_id)}"
        async with sandboxes.turn_to_build(name):
            if not force_build:
                with contextlib.suppress(ImageNotFoundError):
                    await AsyncImage.get(name)
                    return name
            try:
                await AsyncImage.build(
                    name,
                    self.environment_dir,
                    engine=self.options.engine,
                    network=self.options.build_network,
                    on_log=lambda text: self.logger.debug("%s", text.rstrip()),
                )
            except BuildError as error:
                raise SandboxBuildFailedError(str(error)) from error
        return name

    async def stop(self, delete: bool) -> None:
        if self._box is None:
            return
        if delete:
            await self._box.delete()
        else:
            await self._box.stop()
            self.logger.info("The sandbox %s is kept: `cloche rm` deletes it", self._box.name)
        self._box = None

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        await self.sandbox.network.set(_policy(network_policy))

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        output, tell = commands.Tails(_MAX_OUTPUT), self._output_callback()
        decoder = codecs.getincrementaldecoder("utf-8")
        decoders = {"stdout": decoder("replace"), "stderr": decoder("replace")}

        async def take(chunk: Chunk) -> None:
            await output.add(chunk)
            if tell and (text := decoders[chunk.stream].decode(chunk.data)):
                await tell(text, chunk.stream)

        user = self._resolve_user(user)
        try:
            exit_code, end_reason = await commands.run(
                self.sandbox,
                command,
                take,
                cwd=cwd or self.task_env_config.workdir,
                env=self._merge_env(env),
                user=None if user is None else str(user),
                timeout=timeout_sec or None,
            )
        except commands.CANNOT_START as error:
            return ExecResult(stderr=error.message, return_code=commands.shell_status(error))
        if end_reason == "timeout":
            # Harbor's own environments say this, and its agents catch it.
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")
        stdout, stderr = output.stdout.text or None, output.stderr.text or None
        return ExecResult(stdout=stdout, stderr=stderr, return_code=exit_code)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await self.sandbox.files.upload(source_path, target_path, user="root")

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self.sandbox.files.upload(source_dir, target_dir, user="root")

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        if (await self.sandbox.files.stat(source_path, follow=True)).kind == "directory":
            raise FileError(f"{source_path} is a folder", "Use download_dir().")
        await self.sandbox.files.download(source_path, target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        """Harbor reads what arrives. Its own unpacking refuses links to this machine's files."""
        await self.download_dir_with_exclusions(
            source_dir=source_dir, target_dir=target_dir, exclude=[]
        )

    async def attach(self) -> None:
        os.execv(sys.executable, own_command("shell", self.sandbox.id))


def _policy(policy: NetworkPolicy) -> str | dict[str, list[str]]:
    if policy.network_mode == NetworkMode.PUBLIC:
        return sandboxes.OPEN_NETWORK
    rules = [_rule(host) for host in policy.allowed_hosts]
    return {"allow": rules} if rules else "none"


def _rule(host: str) -> str:
    """IPv6 goes in brackets. A host that is named as a preset must not stand for the preset."""
    address, slash, bits = host.partition("/")
    if ":" in address:
        return f"[{address}]{slash}{bits}"
    return f"{host}." if host in ("public", "packages", "none") else host
