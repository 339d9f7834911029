"""`brood run`: each child is a confined process, and its transcript is stored."""

import os
import sys

from rig import BROOD

from model import Call

from .base import KEY, Command, Runtime, Servers, Tasks, mcp_json

CONFIG = """model = "mock/mock"

[providers.mock]
api = "openai-chat"
base_url = "{url}/v1"
api_key = "$MOCK_KEY"
max_requests = 2000

[limits]
max_depth = 2
max_running = 2000
max_runs = 5000
"""
ROLE = """---
description: Does the work.
load_mcp: {load}
mcp_servers: [{servers}]
---
Do the task.
"""


class Brood(Runtime):
    name = title = "brood"

    @classmethod
    def install(cls) -> None:
        if not os.access(BROOD, os.X_OK):
            sys.exit(f"Cannot run {BROOD}. Run `cargo build --release`, or set BROOD_BIN.")

    def configure(self, url: str, servers: Servers) -> None:
        self.write("brood/config.toml", CONFIG.format(url=url))
        self.write("brood/mcp.json", mcp_json(servers))
        listed = ", ".join(f"{{scope: global, name: {name}}}" for name in servers)
        role = ROLE.format(load="true" if servers else "false", servers=listed)
        self.write("brood/roles/worker.md", role)

    def brood(self, *words: str) -> Command:
        return Command([BROOD, *words], {"BROOD_HOME": f"{self.home}/brood", "MOCK_KEY": KEY})

    def command(self, prompt: str) -> Command:
        return self.brood("run", prompt)

    def delegate(self, tasks: Tasks) -> list[Call]:
        return [
            Call("agent", {"subagent_type": "worker", "description": f"child {it}", "prompt": task})
            for it, task in tasks.items()
        ]

    def shell(self, command: str) -> Call:
        return Call("bash", {"command": command})

    def workflow_command(self, source: str) -> Command:
        file = self.project / "bench.js"
        file.write_text(source)
        return self.brood("workflow", "run", str(file), "--json")
