"""The official SDKs as clients of `brood mcp serve`."""

import asyncio
import json
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from mcp import Client, StdioServerParameters, types

from world import BROOD, CONFIG, Json, World

HERE = Path(__file__).parent.absolute()
SCRIPTS: dict[str, list[Json]] = {
    "ask": [
        {"calls": [{"name": "bash", "arguments": {"command": "echo plums"}}]},
        {"text": "{{results}}"},
    ],
    "top": [{"calls": [{"name": "agent", "arguments": {"prompt": "below"}}]}],
    "below": [{"hang": True}],
}


class Clients(unittest.TestCase):
    def setUp(self) -> None:
        self.world = World(
            Path(self.enterContext(tempfile.TemporaryDirectory())), {"command": "true"}
        )
        scripts = [{"match": text, "turns": turns} for text, turns in SCRIPTS.items()]
        (self.world.config / "script.json").write_text(json.dumps({"scripts": scripts}))
        (self.world.config / "config.toml").write_text(CONFIG + "[approvals]\nbash = 'ask'\n")

    def assert_all_ended(self) -> None:
        self.assertEqual(self.world.brood("status", "--json"), [{"supervisors": []}])
        runs = self.world.brood("runs", "--json")[0]["runs"]
        self.assertEqual([run["status"] for run in runs], ["cancelled", "cancelled", "completed"])

    def test_typescript(self) -> None:
        command = ["node", str(HERE / "sdk_client.mts"), BROOD, str(self.world.config)]
        subprocess.run(command, env=self.world.env, cwd=self.world.project, check=True, timeout=60)
        self.assert_all_ended()

    def test_python_with_a_handshake(self) -> None:
        asyncio.run(asyncio.wait_for(self.drive("legacy"), 60))
        self.assert_all_ended()

    def test_python_without_a_handshake(self) -> None:
        asyncio.run(asyncio.wait_for(self.drive("auto"), 60))
        self.assert_all_ended()

    async def drive(self, mode: str) -> None:
        asked: list[str] = []
        has_descendant, has_changed = asyncio.Event(), asyncio.Event()

        async def allow(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
            asked.append(params.message)
            return types.ElicitResult(action="accept", content={"decision": "allow-once"})

        async def hear(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                has_changed.set()

        async def follow(progress: float, total: float | None, message: str | None) -> None:
            if message and message.startswith(" "):
                has_descendant.set()

        server = StdioServerParameters(
            command=BROOD,
            args=["mcp", "serve", "--max-depth", "2"],
            env=self.world.env,
            cwd=self.world.project,
        )
        async with Client(
            server, mode=mode, elicitation_callback=allow, message_handler=hear
        ) as client:
            self.assertEqual(client.protocol_version >= "2026-07-28", mode == "auto")
            self.assertIn("Uses it.", str(await client.list_tools()))
            self.assertIn("plums", str(await client.call_tool("agent", {"prompt": "ask"})))
            self.assertIn("command: echo plums", "".join(asked))

            call = asyncio.create_task(
                client.call_tool("agent", {"prompt": "top"}, progress_callback=follow)
            )
            await has_descendant.wait()
            call.cancel()

            role, copy = (self.world.config / f"roles/{name}.md" for name in ("user", "scout"))
            if mode == "legacy":
                shutil.copy(role, copy)
                await has_changed.wait()
            else:
                async with client.listen(tools_list_changed=True) as changes:
                    shutil.copy(role, copy)
                    await anext(aiter(changes))
            self.assertIn("scout", str(await client.list_tools()))
