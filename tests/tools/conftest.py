from pathlib import Path

import pytest

from cloche import Agent, Secret

SCRIPTED = ["python3", "-c", Path(__file__).with_name("scripted_agent.py").read_text()]


@pytest.fixture
def scripted(shared, monkeypatch):
    """The agent `scripted` is registered. Other agents and secrets go afterwards too."""
    Agent.register("scripted", SCRIPTED)
    yield
    monkeypatch.setenv("CLOCHE_HOME", str(shared.home.root))
    for each in Agent.definitions():
        if not each.built_in:
            Agent.unregister(each.name)
    for secret in Secret.list():
        secret.delete()


@pytest.fixture
def anyio_backend():
    return "asyncio"
