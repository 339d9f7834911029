"""A server on the Python SDK. With `http`, it listens on a free port and prints that."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("interop", log_level="WARNING")


@server.tool()
async def divide(a: int, b: int, context: Context) -> dict[str, int]:
    await context.report_progress(1, 2, "halfway")
    return {"quotient": a // b}


def late() -> str:
    return "I was added"


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(late)
    await context.notify_tools_changed()
    return "grown"


@server.resource("note://{name}")
def note(name: str) -> str:
    return f"a note on {name}"


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="warning")
    uvicorn.Server(config).run([listener])
else:
    server.run()
