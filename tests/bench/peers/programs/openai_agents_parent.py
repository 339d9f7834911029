"""The program measured for openai-agents. Usage: openai_agents_parent.py URL SERVERS_JSON PROMPT"""

import asyncio
import json
import sys
from contextlib import AsyncExitStack

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI


# The benchmark's own tool: the processes that it leaves say nothing about the library.
@function_tool
async def shell(command: str) -> str:
    """Run a shell command."""
    process = await asyncio.create_subprocess_shell(command, stdout=asyncio.subprocess.PIPE)
    return (await process.communicate())[0].decode()


async def main(url: str, servers: str, prompt: str) -> None:
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("mock", AsyncOpenAI(base_url=url))
    child = Agent(
        name="child",
        instructions="Do the task.",
        model=model,
        tools=[shell],
        mcp_config={"include_server_in_tool_names": True},
    )
    async with AsyncExitStack() as stack:
        for name, (program, *arguments) in json.loads(servers).items():
            # Imported here, so that a run with no servers does not pay for it.
            from agents.mcp import MCPServerStdio

            server = MCPServerStdio(
                {"command": program, "args": arguments}, name=name, cache_tools_list=True
            )
            child.mcp_servers.append(await stack.enter_async_context(server))
        # `on_stream` makes the child stream its response, as the other runtimes' children do.
        tool = child.as_tool("child", "Run a subagent.", on_stream=lambda _: None)
        parent = Agent(name="parent", instructions="Delegate.", model=model, tools=[tool])
        async for _ in Runner.run_streamed(parent, prompt).stream_events():
            pass


asyncio.run(main(*sys.argv[1:]))
