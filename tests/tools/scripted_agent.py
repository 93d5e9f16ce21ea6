"""An agent that runs in the guest, and does what its prompt says: a shell line, or a named act.

It notes all that it is sent in ~/.heard. With STEERS it takes advice while it works.
"""

import json
import os
import subprocess
import sys

OPTIONS = [
    {"optionId": "always", "name": "Always", "kind": "allow_always"},
    {"optionId": "once", "name": "Once", "kind": "allow_once"},
    {"optionId": "no", "name": "No", "kind": "reject_once"},
]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline() or sys.exit()
    with open(os.path.expanduser("~/.heard"), "a") as file:
        file.write(line)
    return json.loads(line)


def update(name, **fields):
    change = {"sessionUpdate": name, **fields}
    send(method="session/update", params={"sessionId": "s1", "update": change})


def say(text, name="agent_message_chunk"):
    update(name, content={"type": "text", "text": text})


def wait():
    say("waiting")
    if (message := receive())["method"] == "session/cancel":
        return "cancelled"
    send(id=message["id"], result={"outcome": "injected"})
    say(f"advised: {message['params']['prompt'][0]['text']}")
    return "end_turn"


def run(command):
    say("hm", "agent_thought_chunk")
    update("plan", entries=[{"content": "run it", "status": "pending", "priority": "high"}])
    update("tool_call", toolCallId="t1", title=command, kind="execute", rawInput={"cmd": command})
    asking = {"sessionId": "s1", "toolCall": {"toolCallId": "t1"}, "options": OPTIONS}
    send(id="p1", method="session/request_permission", params=asking)
    while "result" not in (answer := receive()):
        pass
    if (option := answer["result"]["outcome"].get("optionId")) in (None, "no"):
        update("tool_call_update", toolCallId="t1", status="failed")
        return "end_turn" if option else "cancelled"
    done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, capture_output=True)
    content = [{"type": "content", "content": {"type": "text", "text": done.stdout.decode()}}]
    update("tool_call_update", toolCallId="t1", status="completed", content=content)
    say("It is ")
    say("done.")
    return "end_turn"


def act(text):
    if text == "crash":
        sys.exit("out of cheese")
    if text == "flood":
        for _ in range(40):
            say("x" * 1_000_000)
        return "end_turn"
    if text == "nonsense":
        print('not JSON\n[]\n{"id": [], "result": 1}\n{"method": "session/update", "params": 1}')
        update("tool_call", toolCallId={}, locations=[1, {}], content=[None, {"type": []}])
        send(id=7, method="fs/read_text_file", params={})
        say(str(receive()["error"]["code"]))
        return "end_turn"
    return wait() if text == "wait" else run(text)


while True:
    request = receive()
    method, params = request["method"], request["params"]
    result = {"sessionId": "s1", "configOptions": [{"id": "model"}]}
    if method == "initialize":
        result = {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
        result["agentInfo"] = {"name": "scripted", "version": "1"}
        result["_meta"] = {"steering": {"supported": "STEERS" in os.environ}}
    elif method == "session/load":
        say("all that was said before")
    elif method == "session/prompt" and params["prompt"][0]["text"] == "fail":
        send(id=request["id"], error={"code": -32603, "message": "the model is away"})
        continue
    elif method == "session/prompt":
        result = {"stopReason": act(params["prompt"][0]["text"])}
    if "id" in request:
        send(id=request["id"], result=result)
