"""Every check that Inspect ships for sandbox providers."""

import pytest
from inspect_ai.util._sandbox.registry import registry_find_sandboxenv
from inspect_ai.util._sandbox.self_check import *  # noqa: F403


@pytest.fixture
async def sandbox_env():
    provider = registry_find_sandboxenv("cloche")
    environments = await provider.sample_init("self-check", None, {})
    yield environments["default"]
    await provider.sample_cleanup("self-check", None, environments, False)
