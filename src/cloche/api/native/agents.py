"""Routes that drive the coding agents in a sandbox."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from cloche.api.native.context import (
    IdempotencyKey,
    Page,
    Reference,
    caller,
    plane,
    sandbox_as_it_is,
    sandbox_of,
    streams,
)
from cloche.api.responses import Streamed, answer, batched_lines, while_connected
from cloche.control import ids
from cloche.control.agent_definitions import Key, Options
from cloche.control.options import Environment, Name, Strict, SystemText
from cloche.errors import NameTakenError
from cloche.host.activity import AWAITING
from cloche.host.agents import AgentInfo, Agents, TurnInfo, describe
from cloche.host.process import Process, Service
from cloche.host.services import service_of

router = APIRouter(prefix="/v1/sandboxes/{sandbox}/agents", tags=["agents"])

MAX_PROMPT = 1 << 20
AgentName = Annotated[str, Path(description="Its name in the sandbox.")]
_EVENTS = streams("One JSON object to a line, by `type`, as docs/agents.md lists them.")


class AgentOptions(Strict):
    agent: str = Field(max_length=63, description="A definition's name.")
    name: Name | None = Field(None, description="For a second of a kind. By default, `agent`.")
    cwd: SystemText | None = None
    env: Environment = Field({})
    user: str | None = Field(None, max_length=256)
    permissions: Literal["allow", "ask", "deny"] = "allow"
    options: Options = Field({})

    def fit(self, agent: Service) -> bool:
        """Whether all that was given is as the agent has it."""
        had: dict[str, Any] = {**agent.model_dump(), **agent.settings, "agent": agent.variant}
        given = self.model_dump(exclude_unset=True, exclude_none=True, exclude={"name"})
        return all(
            value.items() <= had[key].items() if isinstance(value, dict) else value == had[key]
            for key, value in given.items()
        )


class Prompt(Strict):
    text: str = Field(min_length=1, max_length=MAX_PROMPT)


class Answer(Strict):
    option: str = Field(
        max_length=200, description="`allow` or `deny`, for once, or an option's id."
    )


async def _ready(request: Request, sandbox: str, agent: Service) -> tuple[Agents, Process]:
    box = await sandbox_of(request, sandbox, AWAITING)
    keys = {name: Key.model_validate(key) for name, key in agent.settings["keys"].items()}
    terms = plane(request).networks.terms_of(box.id)
    plane(request).agents.check_key(caller(request), agent.variant, keys, box.id, terms)
    return (agents := Agents(box)), await while_connected(request.receive, agents.ready(agent))


async def _started(request: Request, sandbox: str, name: str) -> Process:
    return Agents(await sandbox_as_it_is(request, sandbox)).find(name)


@router.post("", status_code=201, response_model=AgentInfo)
async def start_agent(request: Request, sandbox: Reference, options: AgentOptions) -> Response:
    """Returns when it takes prompts. One of that name, even an ended one, is left as it is."""
    name = options.name or options.agent
    if found := Agents(await sandbox_as_it_is(request, sandbox)).all().get(name):
        if not options.fit(agent := service_of(found)):
            hint = "Give no options to take it as it is, or give another name, or delete it."
            raise NameTakenError(f"the sandbox has an agent {name!r} with other options", hint)
        if (info := await describe(found)).state != "starting":
            return answer(info, 201)
    else:
        known = await plane(request).agents.find(caller(request), options.agent)
        settings = known.model_dump(include={"command", "keys", "auth_method"})
        settings |= {"permissions": options.permissions, "options": known.options | options.options}
        how = options.model_dump(include={"cwd", "user"}) | {"env": known.env | options.env}
        agent = Service(kind="agent", name=name, variant=options.agent, settings=settings, **how)
    return answer(await describe((await _ready(request, sandbox, agent))[1]), 201)


@router.get("", response_model=Page[AgentInfo])
async def list_agents(request: Request, sandbox: Reference) -> Response:
    found = Agents(await sandbox_as_it_is(request, sandbox)).all().values()
    return answer({"items": [await describe(each) for each in found], "next_cursor": None})


@router.get("/{agent}", response_model=AgentInfo)
async def get_agent(request: Request, sandbox: Reference, agent: AgentName) -> Response:
    return answer(await describe(await _started(request, sandbox, agent)))


async def _say(
    request: Request, sandbox: str, name: str, op: str, text: str, key: str | None
) -> Response:
    agents, process = await _ready(
        request, sandbox, service_of(await _started(request, sandbox, name))
    )
    return answer(await agents.ask(process, ids.turn_id(key), op, text=text), 201)


@router.post("/{agent}/prompt", status_code=201, response_model=TurnInfo)
async def prompt_agent(
    request: Request,
    sandbox: Reference,
    agent: AgentName,
    prompt: Prompt,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Returns at once. It waits behind earlier turns, and needs no client."""
    return await _say(request, sandbox, agent, "prompt", prompt.text, idempotency_key)


@router.post("/{agent}/steer", status_code=201, response_model=TurnInfo)
async def steer_agent(
    request: Request,
    sandbox: Reference,
    agent: AgentName,
    prompt: Prompt,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Adds to the turn that runs. If none does, it begins one."""
    return await _say(request, sandbox, agent, "steer", prompt.text, idempotency_key)


@router.post("/{agent}/cancel", status_code=204)
async def cancel_agent(
    request: Request, sandbox: Reference, agent: AgentName, idempotency_key: IdempotencyKey = None
) -> Response:
    """Asks it to end the turn that runs, and drops those that wait."""
    agents = Agents(await sandbox_of(request, sandbox, AWAITING))
    if not (process := agents.find(agent)).finished.is_set():
        await agents.ask(process, ids.turn_id(idempotency_key), "cancel")
    return Response(status_code=204)


@router.post("/{agent}/requests/{request_id}", status_code=204)
async def answer_agent(
    request: Request,
    sandbox: Reference,
    agent: AgentName,
    request_id: str,
    given: Answer,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Answers a permission request."""
    agents, key = Agents(await sandbox_of(request, sandbox, AWAITING)), ids.turn_id(idempotency_key)
    await agents.ask(agents.find(agent), key, "answer", request_id=request_id, option=given.option)
    return Response(status_code=204)


@router.get("/{agent}/events", response_class=Response, responses=_EVENTS)
async def read_agent_events(
    request: Request,
    sandbox: Reference,
    agent: AgentName,
    offset: Annotated[int, Query(ge=0, description="The last event's that was read.")] = 0,
    follow: Annotated[bool, Query(description="Until the turn, or else the agent, ends.")] = True,
    turn: Annotated[str | None, Query(description="Only this turn's.")] = None,
) -> Response:
    """Only following a running agent wakes the sandbox."""
    agents = Agents(await sandbox_as_it_is(request, sandbox))
    if not agents.find(agent).finished.is_set() and follow:
        await sandbox_of(request, sandbox, AWAITING)
    return Streamed(batched_lines(agents.events(agent, offset, follow, turn), at_once=True))


@router.post("/{agent}/restart", response_model=AgentInfo)
async def restart_agent(request: Request, sandbox: Reference, agent: AgentName) -> Response:
    """Kills it, with all that it started. The new one takes up its session, if it can."""
    agents = Agents(await sandbox_of(request, sandbox, AWAITING))
    await agents.kill(agents.commands(agent))
    return answer(
        await describe((await _ready(request, sandbox, service_of(agents.find(agent))))[1])
    )


@router.delete("/{agent}", status_code=204)
async def delete_agent(request: Request, sandbox: Reference, agent: AgentName) -> Response:
    """Kills it, with all that it started, and forgets its events."""
    agents = Agents(await sandbox_of(request, sandbox))
    await agents.delete(agents.commands(agent))
    return Response(status_code=204)
