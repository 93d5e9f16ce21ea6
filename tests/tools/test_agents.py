import asyncio
import json

import pytest
from acp import schema

from cloche import (
    Agent,
    AgentFailedError,
    AgentNotFoundError,
    AsyncSandbox,
    InvalidArgumentError,
    ModelKeyError,
    NameTakenError,
    NotFoundError,
    PermissionRequest,
    Sandbox,
    Secret,
    ToolCall,
)

from ..support.teams import add_team
from ..support.waiting import eventually
from .conftest import SCRIPTED

pytestmark = pytest.mark.usefixtures("scripted")
REQUESTS = {
    "initialize": schema.InitializeRequest,
    "authenticate": schema.AuthenticateRequest,
    "session/new": schema.NewSessionRequest,
    "session/load": schema.LoadSessionRequest,
    "session/set_config_option": schema.SetSessionConfigOptionSelectRequest,
    "session/prompt": schema.PromptRequest,
    "session/cancel": schema.CancelNotification,
}


def first(turn, kind):
    return next(event for event in turn.events() if event.type == kind)


def test_a_turn_streams_typed_events_that_can_be_resumed_by_offset(box):
    agent = box.agent("scripted", cwd="/tmp")
    assert (agent.state, agent.program) == ("idle", "scripted 1")
    events = list((turn := agent.prompt("pwd | tee made")).events())
    assert [each.type for each in events if each.type != "message"] == [
        *("prompt", "thought", "plan", "tool_call", "permission_request", "permission_answer"),
        *("tool_call", "turn_end"),
    ]
    call = [each for each in events if isinstance(each, ToolCall)][-1]
    assert (call.title, call.status, call.output) == ("pwd | tee made", "completed", "/tmp\n")
    assert box.files.read_text("/tmp/made") == "/tmp\n"
    for place, event in enumerate(events):
        assert list(agent.events(event.offset, follow=False)) == events[place + 1 :]
    result = turn.wait()
    assert (result.text, result.stop_reason, result.events) == ("It is done.", "end_turn", events)

    failed, odd = agent.prompt("fail"), agent.prompt("nonsense")
    assert (failed.wait().stop_reason, failed.wait().error) == ("error", "the model is away")
    assert odd.wait().text == "-32601"
    box.pause()
    assert [each.prompt for each in box.agent("scripted").history()][1:] == ["fail", "nonsense"]
    box.refresh()
    assert box.state == "paused"
    with pytest.raises(NotFoundError):
        agent.turn("unknown").wait()
    with pytest.raises(NameTakenError):
        box.agent("scripted", cwd="/")


def test_permission_requests_wait_for_an_answer(box):
    agent = box.agent("scripted", permissions="ask")
    for option, is_made in ((False, False), ("always", True)):
        request = first(turn := agent.prompt("touch made"), "permission_request")
        agent.refresh()
        assert isinstance(request, PermissionRequest)
        assert (request.title, request.input) == ("touch made", {"cmd": "touch made"})
        assert (agent.state, agent.requests[0]["id"]) == ("waiting", request.id)
        with pytest.raises(InvalidArgumentError, match="It has always, once, no"):
            agent.answer(request, "perhaps")
        agent.answer(request, option)
        assert first(turn, "permission_answer").allowed == is_made
        turn.wait()
        assert (box.run("test -e made").exit_code == 0) == is_made
    with pytest.raises(InvalidArgumentError, match="no such request"):
        agent.answer(request, True)
    box.agent("scripted", name="second", permissions="deny").prompt("touch denied").wait()
    assert box.run("test -e denied").exit_code == 1
    assert [each.name for each in box.agents()] == ["scripted", "second"]


def test_an_agent_is_steered_and_cancelled_with_messages_that_fit_the_protocol_s_schema(box):
    Agent.register("scripted", SCRIPTED, auth_method="key")
    able = box.agent("scripted", name="able", env={"STEERS": "1"})
    first(turn := able.prompt("wait"), "message")
    assert able.steer("go left").id == turn.id
    assert turn.wait().text == "waiting\n\nadvised: go left"

    agent = box.agent("scripted", options={"model": "small"})
    first(turn := agent.prompt("wait"), "message")
    assert agent.steer("touch steered").wait().text == "It is done."
    assert turn.wait().stop_reason == "end_turn"
    assert agent.steer("true").id != turn.id
    first(turn := agent.prompt("wait"), "message")
    queued = agent.prompt("touch queued")
    agent.cancel()
    assert turn.wait().stop_reason == queued.wait().stop_reason == "cancelled"
    assert box.run("ls").stdout == "steered\n"
    agent.restart()

    heard = [json.loads(line) for line in box.files.read_text(".heard").splitlines()]
    assert {each.get("method") for each in heard} == {*REQUESTS, "_session/steering", None}
    for message in heard:
        if "result" in message:
            schema.RequestPermissionResponse.model_validate(message["result"])
        elif kind := REQUESTS.get(message["method"]):
            kind.model_validate(message["params"])


def test_a_crashed_agent_is_reported_with_its_last_output_and_can_be_restarted(box):
    agent = box.agent("scripted")
    crashed = agent.prompt("crash").wait()
    assert crashed.stop_reason == "crashed"
    assert crashed.error == "it exited with code 1. Its last output:\nout of cheese"
    last = list(agent.events())[-1]
    assert (last.type, box.agent("scripted").state) == ("ended", "ended")
    assert agent.prompt("true").wait().text == "It is done."
    ready, prompt, *_ = agent.events(last.offset, follow=False)
    assert (ready.type, ready.resumed, prompt.type) == ("ready", True, "prompt")
    assert [each.stop_reason for each in agent.history()] == ["crashed", "end_turn"]
    agent.delete()
    assert box.agents() == []

    Agent.register("broken", ["sh", "-c", "echo no licence >&2; exit 3"])
    Agent.register("absent", ["absent-program"])
    for name, options, why in (
        ("broken", None, r"(?s)code 3.*no licence"),
        ("absent", None, "'absent-program' is not on the sandbox's PATH"),
        ("scripted", {"colour": "red"}, "no option 'colour'. It has model"),
    ):
        with pytest.raises(AgentFailedError, match=why):
            box.agent(name, options=options)
    with pytest.raises(AgentNotFoundError, match="claude-code, codex"):
        box.agent("claude")
    assert box.agents() == []


@pytest.mark.slow
def test_an_endless_turn_is_cut(box):
    result = (agent := box.agent("scripted")).prompt("flood").wait()
    assert 30 << 20 < len(result.text) < 32 << 20
    assert [each.type for each in result.events[-2:]] == ["cut", "turn_end"]
    assert agent.prompt("true").wait().text == "It is done."


@pytest.mark.slow
def test_a_turn_goes_on_with_no_client_and_no_server_and_in_a_fork(private):
    Agent.register("scripted", SCRIPTED)
    agent = (box := Sandbox.create()).agent("scripted")
    turn = agent.prompt("until [ -e go ]; do sleep 0.02; done; hostname")
    events = turn.events()
    assert next(events).type == "prompt"
    private.kill_server()
    (child,) = box.fork()
    for each in (box, child):
        each.files.write("go", "")
    assert [each.type for each in events].count("tool_call") == 2

    async def in_the_fork():
        theirs = await (await AsyncSandbox.get(child.id)).agent("scripted")
        return await theirs.turn(turn.id).wait()

    assert asyncio.run(in_the_fork()).stop_reason == "end_turn"
    eventually(lambda: box.agent("scripted").state == "idle")


def test_a_missing_model_key_says_which_secret_to_set():
    with pytest.raises(ModelKeyError, match=r"secret set OPENAI_API_KEY --host api\.openai\.com"):
        Sandbox.create(agent="codex")
    Agent.register("keyed", SCRIPTED, keys={"FIRST": ["a.test"], "SECOND": ["b.test"]})
    with pytest.raises(ModelKeyError, match="in the secret FIRST or SECOND"):
        (box := Sandbox.create()).agent("keyed")
    secret = Secret.set("SECOND", "the-real-key", host="models.test")
    with pytest.raises(ModelKeyError, match=f"cloche secret grant {box.id} SECOND"):
        box.agent("keyed")
    box.secrets.add("SECOND")
    with pytest.raises(ModelKeyError, match=f"cloche net allow {box.id} models.test"):
        box.agent("keyed")

    box = Sandbox.create(agent="keyed", network="none")
    assert box._info["network"] == {"allow": ["models.test"], "deny": []}
    events = box.agent("keyed").prompt("echo $SECOND").wait().events
    assert [it.output for it in events if it.type == "tool_call"][-1] == f"{secret.placeholder}\n"


@pytest.mark.slow
def test_agents_are_registered_for_one_team(private, monkeypatch):
    private.cli("agent", "register", "pi", "--key=K=a.test", "--terminal", "own 'a b'", "own", "-x")
    own = Agent.definition("pi")
    assert (own.command, own.terminal, own.built_in) == (["own", "-x"], ["own", "a b"], False)
    with add_team(private, monkeypatch)():
        assert Agent.definition("pi").built_in
    private.cli("agent", "unregister", "pi")
    assert "built in" in private.cli("agent", "unregister", "pi", code=125).stderr
    with pytest.raises(InvalidArgumentError, match="command"):
        Agent.register("empty", [])
