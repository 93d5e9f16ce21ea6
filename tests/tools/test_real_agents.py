"""The makers' own programs, with the scripted model of tests/network as their only network."""

import pytest

from cloche import Agent, Sandbox, Secret

from ..network.outside.models import SAID
from ..network.outside.site import KEY
from ..network.world import World
from ..support.installation import Installation, delete_all
from ..support.waiting import read_until
from ..test_docs import programs, run_python, run_shell

pytestmark = [pytest.mark.slow, pytest.mark.whole_runs_only, pytest.mark.timeout(3600)]
EDITORS = ["claude-code", "codex", "gemini", "opencode", "pi"]


@pytest.fixture(scope="module")
def _served(_shared, tmp_path_factory):
    """The image is built first, by a server that can reach packages."""
    installation = Installation(tmp_path_factory.mktemp("agents"))
    installation.cli("run", "--engine=gvisor", "--image=agents", "true", timeout=3600)
    installation.cli("server", "stop")
    with World(tmp_path_factory.mktemp("world")) as world:
        installation.home.assets.unlink()
        with world.serving(world.installation(installation.home.root)):
            yield installation, world
    installation.close()


@pytest.fixture
def world(_served, shared, monkeypatch):
    monkeypatch.setenv("CLOCHE_HOME", str(_served[0].home.root))
    for definition in Agent.definitions():
        for name, key in definition.keys.items():
            Secret.set(name, KEY, host=key["hosts"], header=key["header"])
    _served[1].forget()
    yield _served[1]
    delete_all()


@pytest.mark.parametrize("name", EDITORS)
def test_a_real_agent_edits_a_file_through_the_broker(world, name):
    box = Sandbox.create(agent=name)
    box.files.write("project/notes.txt", "a draft\n")
    agent = box.agent(name, cwd="project")
    waits = "until [ -e /tmp/go ]; do sleep 0.1; done"
    turn = agent.prompt(f"RUN <<{waits}; sed -i s/draft/poem/ notes.txt; env > /tmp/env>>")
    assert any(event.type == "tool_call" for event in turn.events())
    box.files.write("/tmp/go", "")
    result = turn.wait()
    assert (result.stop_reason, result.text) == ("end_turn", "".join(SAID))
    assert box.files.read_text("project/notes.txt") == "a poem\n"
    assert any(each.secrets for each in box.network.log())
    search = ["grep", "-rlsF", KEY, "/tmp/env", "/home/user"]
    assert box.run(search, user="root").stdout == ""

    agent.restart()
    assert [each.resumed for each in agent.events(follow=False) if each.type == "ready"][-1]
    turn = agent.prompt("RUN <<touch /tmp/begun; sleep 600>>")
    box.run("until [ -e /tmp/begun ]; do sleep 0.1; done", timeout=120, check=True)
    agent.cancel()
    assert turn.wait().stop_reason == "cancelled"


def test_copilot_completes_the_handshake_through_the_broker(world):
    agent = Sandbox.create(agent="copilot").agent("copilot")
    assert (agent.state, agent.program.split()[0]) == ("idle", "Copilot")
    assert {each["headers"]["authorization"] for each in world.seen("http")} == {f"Bearer {KEY}"}


@pytest.mark.parametrize("name", [*EDITORS, "copilot"])
def test_a_real_agent_s_own_terminal_opens(world, name):
    own = Agent.definition(name)
    process = Sandbox.create(agent=name).start(own.terminal, env=own.env, pty=True, timeout=120)
    shown = {"claude-code": b"Claude", "codex": b"Codex", "gemini": b"Gemini", "pi": b"ctrl+c"}
    assert read_until(process, (shown | {"opencode": b"Ask anything", "copilot": b"Copilot"})[name])


@pytest.mark.parametrize(("language", "run"), [("python", run_python), ("sh", run_shell)])
def test_the_docs_examples_run(world, tmp_path, language, run):
    run(programs(language, ["agents.md"])[0].values[0], tmp_path)
