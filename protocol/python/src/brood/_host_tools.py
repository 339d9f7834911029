import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import api
from ._wire import BroodError


@dataclass(frozen=True, kw_only=True)
class HostTool:
    """A tool that the host carries out. A role selects it as `host:NAME`."""

    name: str
    description: str
    input_schema: Mapping[str, Any]
    execute: Callable[[api.HostCall], Awaitable[str | api.ToolOutput]]
    """The model is told of what it raises. It is cancelled when the run stops or brood is gone."""
    read_only: bool = False
    """It changes nothing, so a read-only run may have it."""


def said(text: str, *, is_error: bool) -> api.ToolOutput:
    return {"content": [{"text": text}], "isError": is_error}


class HostTools:
    """The host's tools in each session of one connection, and the calls that are under way."""

    def __init__(self, client: api.Methods) -> None:
        self._client = client
        self._tools: dict[api.SessionId, dict[str, HostTool]] = {}
        self._running: dict[api.HostCallId, asyncio.Task[None]] = {}

    async def register(self, session_id: api.SessionId, tools: Sequence[HostTool]) -> None:
        definitions: list[api.ToolDefinition] = [
            {
                "name": tool.name,
                "description": tool.description,
                "inputSchema": dict(tool.input_schema),
                "readOnly": tool.read_only,
            }
            for tool in tools
        ]
        await self._client.call("host/register", {"sessionId": session_id, "tools": definitions})
        # Runs that have started keep the tools that these replace.
        self._tools.setdefault(session_id, {}).update({tool.name: tool for tool in tools})

    def forget(self, session_id: api.SessionId) -> None:
        self._tools.pop(session_id, None)

    def notified(self, method: str, params: Any) -> None:
        if method == "host/call":
            task = self._running[params["callId"]] = asyncio.create_task(self._carry_out(params))
            task.add_done_callback(lambda _: self._running.pop(params["callId"]))
        elif method == "host/cancel" and params["callId"] in self._running:
            self._running[params["callId"]].cancel()

    def cancel_all(self) -> None:
        for task in self._running.values():
            task.cancel()

    async def _carry_out(self, call: api.HostCall) -> None:
        try:
            output = await self._tools[call["sessionId"]][call["tool"]].execute(call)
            await self._answer(
                call, said(output, is_error=False) if isinstance(output, str) else output
            )
        # A tool that awaits something cancelled raises that too, while its run still waits.
        except (Exception, asyncio.CancelledError) as error:
            # This fails only if the session is gone, and then nobody waits.
            with suppress(BroodError):
                await self._answer(call, said(repr(error), is_error=True))

    async def _answer(self, call: api.HostCall, output: api.ToolOutput) -> None:
        await self._client.call(
            "host/answer",
            {"sessionId": call["sessionId"], "callId": call["callId"], "output": output},
        )
