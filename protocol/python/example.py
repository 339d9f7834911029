"""A host whose own model delegates. Both models are scripted, so it needs no key."""

import asyncio

import brood

SETTINGS = {
    "discover": False,
    # A real provider is {"api": "anthropic", "apiKey": "…"}.
    "providers": {"demo": {"api": "scripted", "turns": [{"text": "No bugs in: {{prompt}}"}]}},
    "model": "demo/small",
    "roles": {
        "reviewer": {"description": "Reviews a change.", "prompt": "Find bugs.", "readOnly": True}
    },
}


def ask_model(tools: list[brood.api.ToolDefinition]) -> tuple[str, dict[str, str]]:
    """Stands in for the host's model, which reads the tools and calls one."""
    agent = next(tool for tool in tools if "Reviews a change." in tool["description"])
    return agent["name"], {
        "subagent_type": "reviewer",
        "description": "Review",
        "prompt": "the parser",
    }


async def main() -> None:
    async with brood.launch() as client:
        session = await client.open(settings=SETTINGS)
        name, arguments = ask_model(await session.agent_tools())
        async with asyncio.timeout(60):
            output = await session.call_agent_tool(name, arguments)
        print(output["content"])


asyncio.run(main())
