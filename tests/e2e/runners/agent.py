"""An ACP agent that answers each prompt by running the next of its turns. Usage: agent.py TURNS

TURNS is a JSON list of Python programs, which can use the functions below.
"""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

TURNS = json.loads(Path(sys.argv[1]).read_text())
HISTORY = Path.home() / "history"
session = {}
last_id = 0


class Stop(Exception):
    pass


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline()
    return json.loads(line) if line else sys.exit()


def update(kind, /, **fields):
    send(method="session/update", params={"update": {"sessionUpdate": kind, **fields}})


def say(text, kind="agent_message_chunk"):
    update(kind, content={"type": "text", "text": str(text)})


def sh(command):
    done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, capture_output=True)
    return (done.stdout + done.stderr).decode()


def use(kind, work, asks=True, **given):
    """Makes a tool call, and gives its output or "refused"."""
    global last_id
    last_id += 1
    call = {"toolCallId": f"{os.getpid()}-{last_id}", "kind": kind, "rawInput": given}
    call["locations"] = [{"path": os.path.abspath(given["path"])}] if "path" in given else []
    update("tool_call", status="pending", title="A call", **call)
    if asks:
        kinds = ["allow_always", "allow_once", "reject_once"]
        options = [{"optionId": it, "kind": it, "name": it} for it in kinds]
        params = {"toolCall": call, "options": options}
        send(id=last_id, method="session/request_permission", params=params)
        if receive()["result"]["outcome"]["optionId"] != "allow_once":
            update("tool_call_update", toolCallId=call["toolCallId"], status="failed")
            return "refused"
    update("tool_call_update", toolCallId=call["toolCallId"], status="in_progress")
    output = work()
    update("tool_call_update", toolCallId=call["toolCallId"], status="completed", rawOutput=output)
    return output


def bash(command, asks=True):
    return use("execute", lambda: sh(command), asks, command=command)


def post(url, body, headers):
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def model(path="/chat/completions", key=None, **body):
    body = {"model": "dearest", "stream": True, "tools": [{}], **body}
    bearer = f"Bearer {key or os.environ['MY_KEY']}"
    return post(os.environ["MY_URL"] + path, body, {"authorization": bearer})


def mcp(method, **params):
    [server] = session["mcpServers"]
    headers = {it["name"]: it["value"] for it in server["headers"]}
    _, body = post(server["url"], {"id": 1, "method": method, "params": params}, headers)
    return json.loads(body)["result"]


def answer(params):
    prompts = json.loads(HISTORY.read_text())
    prompts.append("".join(part.get("text", "<image>") for part in params["prompt"]))
    HISTORY.write_text(json.dumps(prompts))
    try:
        exec(TURNS[len(prompts) - 1], globals() | {"prompts": prompts})
    except Stop as stop:
        return {"stopReason": str(stop)}
    return {"stopReason": "end_turn", "usage": {"inputTokens": 7, "outputTokens": 3}}


while True:
    request = receive()
    method, params = request.get("method"), request.get("params")
    result = {}
    if method == "initialize":
        can = {"loadSession": True, "mcpCapabilities": {"http": True}}
        result = {"protocolVersion": 1, "agentCapabilities": can}
    elif method == "session/new":
        HISTORY.write_text("[]")
        session.update(params)
        result = {"sessionId": "only"}
    elif method == "session/load":
        session.update(params)
        say("This is replayed.")
    elif method == "session/prompt":
        result = answer(params)
    elif method == "session/set_model":
        session["model"] = params["modelId"]
    if "id" in request:
        send(id=request["id"], result=result)
