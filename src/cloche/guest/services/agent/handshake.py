"""From an agent that has just started to a session that takes prompts."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator

from cloche.guest.services.agent.rpc import Peer, as_object, objects_in
from cloche.guest.services.child import Failure
from cloche.guest.services.lines import Message

_VERSION = 1
# The agent is in the sandbox, and reaches its files and shells by itself.
_ABILITIES = {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False}
Steps = Generator[tuple[str, Message], tuple[Message, str | None], Message]


def shake_hands(
    peer: Peer,
    settings: Message,
    on_done: Callable[[Message], None],
    on_failure: Callable[[str], None],
) -> None:
    steps = _steps(settings)

    def go_on(result: Message, complaint: str | None) -> None:
        try:
            peer.ask(*steps.send((result, complaint)), go_on)
        except StopIteration as end:
            on_done(end.value)
        except Failure as failure:
            on_failure(str(failure))

    peer.ask(*next(steps), go_on)


def _must(method: str, params: Message) -> Steps:
    result, complaint = yield method, params
    if complaint:
        raise Failure(f"it refused {method}: {complaint}")
    return result


def _steps(settings: Message) -> Steps:
    client = {"clientCapabilities": _ABILITIES, "clientInfo": {"name": "cloche", "version": "1"}}
    greeting = yield from _must("initialize", {"protocolVersion": _VERSION, **client})
    if (version := greeting.get("protocolVersion")) != _VERSION:
        raise Failure(f"it speaks version {version!r} of the Agent Client Protocol, not {_VERSION}")
    if method := settings["auth_method"]:
        yield from _must("authenticate", {"methodId": method})

    place, key = {"cwd": os.getcwd(), "mcpServers": []}, settings.get("session_id")
    able, is_resumed = as_object(greeting.get("agentCapabilities")), False
    can_resume = as_object(able.get("sessionCapabilities")).get("resume") is not None
    if key and (can_resume or able.get("loadSession")):
        way = "session/resume" if can_resume else "session/load"
        session, complaint = yield way, {"sessionId": key, **place}
        is_resumed = not complaint
    if not is_resumed:
        key = (session := (yield from _must("session/new", place))).get("sessionId")

    offered = [str(each.get("id")) for each in objects_in(session.get("configOptions"))]
    for name, value in settings["options"].items():
        if name not in offered:
            raise Failure(f"it has no option {name!r}. It has {', '.join(offered) or 'none'}")
        choice = {"sessionId": key, "configId": name, "value": value}
        yield from _must("session/set_config_option", choice)
    own = as_object(greeting.get("agentInfo"))
    return {
        "session_id": str(key)[:1000],
        "program": f"{own.get('name', '')} {own.get('version', '')}".strip()[:1000],
        "resumed": is_resumed,
        "can_steer": bool(
            as_object(as_object(greeting.get("_meta")).get("steering")).get("supported")
        ),
    }
