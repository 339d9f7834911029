"""A server on the Python SDK. With `http`, it listens on a free port and prints that."""

import socket
import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("interop", log_level="WARNING")


@server.tool()
async def divide(a: int, b: int, context: Context) -> dict[str, int]:
    await context.report_progress(1, 2, "halfway")
    return {"quotient": a // b}


class Booking(BaseModel):
    seats: int


def ask_seats() -> Elicit[Booking]:
    return Elicit("How many?", Booking)


@server.tool()
def book(booking: Annotated[Booking, Resolve(ask_seats)]) -> str:
    return f"{booking.seats} seats"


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
