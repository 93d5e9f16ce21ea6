"""A scripted model, behind three makers' APIs, and Copilot's login. Their names lead only here.

Asked to `RUN <<COMMAND>>`, it calls the agent's shell tool. Once it has the result, it says so.
"""

import json
import re

MODEL_HOSTS = ("api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com")
MODEL_HOSTS += ("api.github.com", "api.githubcopilot.com")
SAID = ("I have ", "edited it.")
_SHELLS = {"bash": "command", "Bash": "command", "run_shell_command": "command"}
_SHELLS |= {"exec": "cmd"}
_RESULTS = ('"tool_result"', '"function_call_output"', '"functionResponse"', "call_output")


def _tool_call(conversation, tools):
    """A name and its arguments, or None."""
    text = json.dumps(conversation)
    asked = list(re.finditer(r"RUN <<(.*?)>>", text))
    if not asked or any(each in text[asked[-1].end() :] for each in _RESULTS):
        return None
    command, offered = json.loads(f'"{asked[-1][1]}"'), json.dumps(tools)
    for name, argument in _SHELLS.items():
        if f'"name": "{name}"' in offered:
            more = {"description": "Edit"} if name.lower() == "bash" else {}
            return name, {argument: command, **more}
    return None


def _anthropic(request):
    call, usage = _tool_call(request["messages"], request.get("tools")), {"output_tokens": 1}
    message = {"id": f"msg_{len(request['messages'])}", "type": "message", "role": "assistant"}
    message |= {"model": request["model"], "content": [], "usage": {"input_tokens": 1, **usage}}
    block, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in SAID]
    if call:
        block = {"type": "tool_use", "id": f"toolu_{message['id']}", "name": call[0], "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(call[1])}]
    yield {"type": "message_start", "message": message}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield from ({"type": "content_block_delta", "index": 0, "delta": each} for each in deltas)
    yield {"type": "content_block_stop", "index": 0}
    ending = {"stop_reason": "tool_use" if call else "end_turn"}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _openai(request):
    key, call = len(request["input"]), _tool_call(request["input"], request)
    item = {"type": "message", "id": f"msg_{key}", "role": "assistant", "content": []}
    done = {"content": [{"type": "output_text", "text": "".join(SAID), "annotations": []}]}
    if call and call[0] == "exec":
        item = {"type": "custom_tool_call", "id": f"ct_{key}", "call_id": f"call_{key}"}
        item |= {"name": "exec", "input": ""}
        done = {"input": f"text(await tools.exec_command({json.dumps(call[1])}))"}
    elif call:
        item = {"type": "function_call", "id": f"fc_{key}", "call_id": f"call_{key}"}
        item |= {"name": call[0], "arguments": ""}
        done = {"arguments": json.dumps(call[1])}
    response, place = {"id": f"resp_{key}"}, {"output_index": 0, "item_id": item["id"]}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.added", "item": item, **place}
    for text in () if call else SAID:
        yield {"type": "response.output_text.delta", "delta": text, "content_index": 0, **place}
    yield {"type": "response.output_item.done", "item": item | done, **place}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def _google(request):
    call = _tool_call(request["contents"], request.get("tools"))
    parts = (
        [{"functionCall": {"name": call[0], "args": call[1]}}]
        if call
        else [{"text": "".join(SAID)}]
    )
    yield {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


_LIMITS = {"max_prompt_tokens": 99_000, "max_context_window_tokens": 99_000}
_MODEL = {"id": "gpt-4.1", "name": "gpt-4.1", "model_picker_enabled": True, "is_chat_default": True}
_MODEL["capabilities"] = {"limits": _LIMITS, "supports": {"tool_calls": True, "streaming": True}}
_USER = {"login": "tests", "chat_enabled": True, "copilot_plan": "individual"}
_PAGES = {
    "/copilot_internal/user": _USER | {"endpoints": {"api": "https://api.githubcopilot.com"}},
    "/models": {"data": [_MODEL]},
}


async def converse(headers, receive, send, key):
    """OpenAI's API, on a WebSocket."""
    if headers.get("authorization") != f"Bearer {key}":
        await send({"type": "websocket.close"})
        return
    await send({"type": "websocket.accept"})
    known = {"input": []}
    while (message := await receive())["type"] == "websocket.receive":
        request = json.loads(message["text"])
        earlier = known["input"] if request.get("previous_response_id") else []
        known = request | {"input": earlier + request["input"]}
        events = list(_openai(known))
        for event in [events[0], events[-1]] if request.get("generate") is False else events:
            await send({"type": "websocket.send", "text": json.dumps(event)})


async def answer(call, key):
    path, headers = call.scope["path"], call.headers
    if key not in (call.bearer, headers.get("x-api-key"), headers.get("x-goog-api-key")):
        await call.answer('{"error": {"message": "wrong key"}}', 401)
        return
    ways = {"/v1/messages": _anthropic, "/v1/responses": _openai, "streamGenerateContent": _google}
    if path in _PAGES:
        await call.answer(json.dumps(_PAGES[path]), **{"content-type": "application/json"})
        return
    way = next((way for ending, way in ways.items() if path.endswith(ending)), None)
    if not (way and call.body):
        await call.answer('{"error": {"message": "not scripted"}}', 404)
        return
    await call.start(200, **{"content-type": "text/event-stream"})
    for event in way(json.loads(call.body)):
        name = f"event: {event['type']}\n" if "type" in event else ""
        await call.more(f"{name}data: {json.dumps(event)}\n\n")
    await call.more("", last=True)
