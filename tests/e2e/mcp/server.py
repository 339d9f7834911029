"""An MCP server on stdio that misbehaves on request. Usage: server.py LOG [QUIRK...]

Its start, its calls and each cancellation are appended to LOG.
"""

import json
import os
import signal
import subprocess
import sys
from typing import Any

Json = dict[str, Any]

LOG, *QUIRKS = sys.argv[1:]
PAGE = 4
READERS = ["echo", "env", "hang", "noisy", "huge", "grow", "rich", "get.it", "get_it", "x" * 80]
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="


def tool(name: str, read_only: bool = True, **schema: object) -> Json:
    return {
        "name": name,
        "description": f"Does {name}.",
        "inputSchema": {"type": "object", **schema},
        "annotations": {"readOnlyHint": read_only},
    }


tools = [tool(name, "unmarked" not in QUIRKS) for name in READERS]
tools += [tool("write", False), tool("crash", False)]
if "flawed" in QUIRKS:
    tools += [tool("flawed", properties={"a": {"type": "str"}}), {"name": "bare"}]
if "bulky" in QUIRKS:
    tools += [tool("bulky", description="x" * (1 << 20))]
if "tracker" in QUIRKS:
    tools += [tool("issues", properties={"page": {"type": "integer"}})]
if "files" in QUIRKS:
    tools += [tool("open")]
if "asks" in QUIRKS:
    tools += [tool("ask")]
if "many" in QUIRKS:
    tools += [tool(f"filler{number}") for number in range(150)]


def note(event: str) -> None:
    with open(LOG, "a") as log:
        print(event, file=log)


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(said: str) -> Json:
    return {"content": [{"type": "text", "text": said}]}


def issue(number: int) -> Json:
    return {
        "number": number,
        "title": f"Something is wrong in module {number % 37}",
        "labels": ["bug", "crash"] if number % 97 == 0 else ["bug"],
        "body": "It happens on each start, and the log shows nothing about it.",
    }


def call(name: str, params: Json) -> Json | None:
    note(name)
    match name:
        case "env":
            return text(json.dumps({"cwd": os.getcwd(), **os.environ}))
        case "open":
            try:
                with open(params["arguments"]["path"], params["arguments"]["mode"]):
                    return text("opened")
            except OSError as error:
                return text(str(error)) | {"isError": True}
        case "crash":
            sys.exit(f"fatal: bad token {os.environ.get('TOKEN')}")
        case "hang":
            progress = {"progressToken": params["_meta"]["progressToken"], "progress": 1}
            send(method="notifications/progress", params=progress | params["arguments"])
            return None
        case "noisy":
            print('listening…\n{"level": "info"}')
            print("x" * (4 << 20), file=sys.stderr)
        case "huge":
            return text("x" * (17 << 20))
        case "issues":
            first = 100 * params["arguments"]["page"]
            return text(json.dumps([issue(number) for number in range(first, first + 100)]))
        case "ask":
            send(id=f"for {request['id']}", method="elicitation/create", params=params["arguments"])
            return None
        case "grow":
            tools.append(tool("late"))
            send(method="notifications/tools/list_changed")
        case "rich":
            images = [
                {"type": "image", "mimeType": "image/jpeg", "data": it} for it in (PNG, "AAAA")
            ]
            return {"content": images, "structuredContent": {"answer": 42}}
    return text(f"{name} {json.dumps(params['arguments'])} from {os.getpid()} {QUIRKS}")


def answer(method: str, params: Json) -> Json | None:
    match method:
        case "initialize":
            if "slow" in QUIRKS:
                with open(f"{LOG}.gate") as gate:
                    gate.readline()
            about = {"name": "test", "version": "1"}
            return {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": about}
        case "tools/list" if "endless" in QUIRKS:
            bulky = tool("bulky", description="x" * (4 << 20))
            return {"tools": [bulky], "nextCursor": params.get("cursor", "") + "x"}
        case "tools/list" if "blank" in QUIRKS:
            return {"tools": [], "nextCursor": params.get("cursor", "") + "x"}
        case "tools/list" if "crowded" in QUIRKS:
            return {"tools": [tool(f"t{number}") for number in range(10_001)]}
        case "tools/list":
            end = int(params.get("cursor", 0)) + PAGE
            more = {"nextCursor": str(end)} if end < len(tools) else {}
            return {"tools": tools[end - PAGE : end], **more}
        case "tools/call":
            for number in range(5000 if "pushy" in QUIRKS else 0):
                send(id=f"ping {number}", method="ping")
            return call(params["name"], params)
        case "server/discover" if "mute" in QUIRKS:
            return None
        case "ping":
            return {}
        case "resources/list":
            return {"resources": [{"uri": f"note://{os.path.basename(LOG)}", "name": "note"}]}
        case "resources/templates/list":
            return {"resourceTemplates": [{"uriTemplate": "note://{id}", "name": "notes"}]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": f"the text of {params['uri']}"}]}
    if "strict" in QUIRKS:
        sys.exit("the first request must be initialize")
    raise NotImplementedError


note("start")
if "stubborn" in QUIRKS:
    subprocess.Popen(["setsid", "sleep", "600"], stdin=subprocess.DEVNULL)
for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "notifications/cancelled":
        note("cancelled")
    elif str(request.get("id")).startswith("for "):
        send(id=int(request["id"][4:]), result=text(json.dumps(request["result"])))
    elif raw := request.get("params", {}).get("arguments", {}).get("raw"):
        os.write(1, raw.replace("ID", json.dumps(request["id"])).encode("latin-1") + b"\n")
    elif "id" in request and "method" in request:
        try:
            if (result := answer(request["method"], request.get("params", {}))) is not None:
                send(id=request["id"], result=result)
        except NotImplementedError:
            send(id=request["id"], error={"code": -32601, "message": "no such method"})
if "stubborn" in QUIRKS:
    signal.pause()
if "saves" in QUIRKS:
    subprocess.run([sys.executable, "-c", ""], check=True)
    note("saved")
