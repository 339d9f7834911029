"""A stdio MCP server with one tool. Usage: mcp_server.py polite|stubborn

A polite one exits at the end of its input. A stubborn one stays until it gets a signal.
"""

import json
import sys
import time
from contextlib import suppress

NAME = sys.argv[1]
TOOL = {
    "name": "ping",
    "description": "Answers pong.",
    "annotations": {"readOnlyHint": True},
    "inputSchema": {"type": "object", "properties": {}},
}
RESULTS: dict[str, object] = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": NAME, "version": "1"},
    },
    "tools/list": {"tools": [TOOL]},
    "tools/call": {"content": [{"type": "text", "text": f"pong from {NAME}"}]},
    "ping": {},
}

with suppress(BrokenPipeError):
    for message in map(json.loads, sys.stdin):
        if "id" not in message:
            continue
        response = {"jsonrpc": "2.0", "id": message["id"]}
        if message.get("method") in RESULTS:
            response["result"] = RESULTS[message["method"]]
        else:
            response["error"] = {"code": -32601, "message": "no such method"}
        print(json.dumps(response), flush=True)
if NAME == "stubborn":
    time.sleep(300)
