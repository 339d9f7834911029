import asyncio
from collections.abc import AsyncIterator, Awaitable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Self, TypeVar, Unpack, cast

from . import api
from ._events import Subscriptions
from ._host_tools import HostTool, HostTools
from ._wire import BroodError

T = TypeVar("T")
Started = TypeVar("Started", api.RunStarted, api.AgentCalled)

# The event loop holds its tasks only weakly.
_undoing: set[asyncio.Task[None]] = set()


async def _undo(cancelling: Awaitable[object]) -> None:
    """Waits for a run's cancel, which goes on even if this task is cancelled again."""

    async def quietly() -> None:
        # It fails only if nothing was started, or if brood is gone.
        with suppress(BroodError):
            await cancelling

    task = asyncio.create_task(quietly())
    _undoing.add(task)
    task.add_done_callback(_undoing.discard)
    await asyncio.wait([task])


class Run:
    """One subagent."""

    def __init__(self, client: api.Methods, run_id: api.RunId) -> None:
        self._client = client
        self.id = run_id

    async def wait(self) -> api.Run:
        """Gives its result. Cancelling the task that waits cancels the run."""
        return await self._or_cancel(self._client.call("run/wait", {"runId": self.id}))

    async def steer(self, message: str) -> None:
        """Queues a message for its next turn."""
        await self._client.call("run/steer", {"runId": self.id, "message": message})

    async def cancel(self) -> api.Run:
        """Stops it and its descendants, and gives its result when their processes are gone."""
        return await self._client.call("run/cancel", {"runId": self.id})

    async def diff(self) -> api.Patch:
        """The work in its worktree, committed or not."""
        return await self._client.call("run/diff", {"runId": self.id})

    async def apply(self, *, allow_protected: bool = False) -> api.Applied:
        """Merges that work into its session's checkout. A conflict is an `outcome`."""
        params: api.RunApply = {"runId": self.id, "allowProtected": allow_protected}
        return await self._client.call("run/apply", params)

    async def discard(self) -> api.Run:
        """Removes its checkout and branch."""
        return await self._client.call("run/discard", {"runId": self.id})

    async def _or_cancel(self, waiting: Awaitable[T]) -> T:
        try:
            return await waiting
        except asyncio.CancelledError:
            await _undo(self.cancel())
            raise


class Session:
    """One parent outside brood, such as a conversation.

    Cancelling a task cancels the run that it is starting or waiting for. The `CancelledError` is
    raised once the run's processes are gone.
    """

    def __init__(
        self,
        client: api.Methods,
        session_id: api.SessionId,
        host_tools: HostTools,
        subscriptions: Subscriptions,
    ) -> None:
        self._client = client
        self._host_tools = host_tools
        self._subscriptions = subscriptions
        self._closed = False
        self.id = session_id

    async def run(self, prompt: str, **options: Unpack[api.SpawnOptions]) -> api.Run:
        """Delegates a task, and gives its result. A run that fails is a result too."""
        return await (await self.spawn(prompt, **options)).wait()

    async def spawn(self, prompt: str, **options: Unpack[api.SpawnOptions]) -> Run:
        """Delegates a task, and does not wait for it."""
        params: api.RunSpawn = {**options, "sessionId": self.id, "prompt": prompt}
        started = await self._start(self._client.call("run/spawn", params))
        return Run(self._client, started["runId"])

    async def workflow(self, **options: Unpack[api.WorkflowOptions]) -> Run:
        """Starts a workflow from a `script`, a saved `name` or a `batch`, and does not wait."""
        params: api.WorkflowStart = {**options, "sessionId": self.id}
        started = await self._start(self._client.call("workflow/start", params))
        return Run(self._client, started["runId"])

    async def resume(
        self, run_id: api.RunId, prompt: str | None = None, **options: Unpack[api.ResumeOptions]
    ) -> Run:
        """Goes on with a run that has ended, and does not wait for it."""
        params: api.RunResume = {**options, "sessionId": self.id, "runId": run_id, "prompt": prompt}
        started = await self._start(self._client.call("run/resume", params))
        return Run(self._client, started["runId"])

    async def agent_tools(
        self, **options: Unpack[api.AgentToolsOptions]
    ) -> list[api.ToolDefinition]:
        """The `agent` tool and its companions, for the host's own model."""
        params: api.AgentTools = {**options, "sessionId": self.id}
        return (await self._client.call("agent/tools", params))["tools"]

    async def call_agent_tool(self, name: str, arguments: object) -> api.ToolOutput:
        """Carries out the model's call to one of `agent_tools`, from a dict or its JSON text."""
        calling = self._client.call(
            "agent/call", {"sessionId": self.id, "name": name, "arguments": arguments}
        )
        # The other tools only name a run, which is not theirs to cancel.
        called = await (self._start(calling) if name in ("agent", "workflow") else calling)
        if output := called["output"]:
            return output
        run = Run(self._client, cast(api.RunId, called["runId"]))
        return await run._or_cancel(self.call_agent_tool("agent_result", {"run_id": run.id}))

    async def call_agent_tool_as_text(self, name: str, arguments: object) -> str:
        """The same as one text, which frameworks such as openai-agents take. It tells of errors."""
        output = await self.call_agent_tool(name, arguments)
        parts = cast(list[dict[str, str]], output["content"])
        text = "\n\n".join(part["text"] for part in parts if "text" in part)
        return f"Error: {text}" if output["isError"] else text

    async def register(self, tools: Sequence[HostTool]) -> None:
        """Replaces the tools that the host carries out for this session's new runs."""
        await self._host_tools.register(self.id, tools)

    def events(
        self, **options: Unpack[api.EventOptions]
    ) -> AbstractAsyncContextManager[AsyncIterator[api.Event]]:
        """See `Client.events`."""
        return self._subscriptions.open({**options, "sessionId": self.id})

    async def close(self) -> None:
        """Cancels its runs, and returns when they are gone."""
        if self._closed:
            return
        await self._client.call("session/close", {"sessionId": self.id})
        self._closed = True
        self._host_tools.forget(self.id)
        self._subscriptions.end(self.id)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _start(self, request: Coroutine[Any, Any, Started]) -> Started:
        """A cancel may come before the run's id does, and then waits for it."""
        starting = asyncio.create_task(request)

        async def cancel() -> None:
            if run_id := (await starting)["runId"]:
                await Run(self._client, run_id).cancel()

        try:
            await asyncio.wait([starting])
        except asyncio.CancelledError:
            await _undo(cancel())
            raise
        return starting.result()
