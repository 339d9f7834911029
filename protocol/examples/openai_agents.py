"""An openai-agents agent that delegates to brood. It needs OPENAI_API_KEY.

Usage: python openai_agents.py MODEL TASK
"""

import asyncio
import sys
from typing import Any, cast

from agents import Agent, FunctionTool, Runner

import brood


def function_tool(session: brood.Session, tool: brood.api.ToolDefinition) -> FunctionTool:
    async def invoke(_: object, arguments: str) -> str:
        return await session.call_agent_tool_as_text(tool["name"], arguments)

    schema = cast(dict[str, Any], tool["inputSchema"])
    # Strict mode would have the model fill in every optional argument.
    return FunctionTool(tool["name"], tool["description"], schema, invoke, strict_json_schema=False)


async def main(model: str, task: str) -> None:
    async with brood.launch() as client:
        session = await client.open(model=f"openai/{model}")
        tools = [function_tool(session, tool) for tool in await session.agent_tools()]
        result = await Runner.run(Agent("Lead", model=model, tools=[*tools]), task)
        print(result.final_output)


asyncio.run(main(*sys.argv[1:]))
