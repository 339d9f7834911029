"""`codex exec` and its spawn_agent tool: children are threads in the parent's process."""

import json
import re

from model import Call

from ..install import INSTALLED, npm_install
from ..server import Request
from .base import KEY, Command, Runtime, Servers, Tasks

FOLDER = INSTALLED / "codex"
# The tools that a model gets when Codex does not know its name.
NAMESPACE = "multi_agent_v1"
CONFIG = """model = "mock"
model_provider = "mock"
approval_policy = "never"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.exporter = "none"
otel.metrics_exporter = "none"
agents.max_concurrent_threads_per_session = 100

[features]
apps = false
plugins = false
remote_plugin = false
daemon_updates = false
api_key_model_discovery = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"""


class Codex(Runtime):
    name, title = "codex", "Codex"
    package = "@openai/codex"

    @classmethod
    def install(cls) -> None:
        npm_install(FOLDER, cls.package)

    def configure(self, url: str, servers: Servers) -> None:
        config = CONFIG.format(url=url)
        for name, (program, *arguments) in servers.items():
            config += f"[mcp_servers.{name}]\n"
            config += f"command = {json.dumps(program)}\nargs = {json.dumps(arguments)}\n"
        self.write(".codex/config.toml", config)

    def command(self, prompt: str) -> Command:
        # The native binary, so that npm's launcher does not count against it.
        binary = next(FOLDER.glob("node_modules/@openai/codex-*/vendor/*/bin/codex"))
        return Command([binary, "exec", "--skip-git-repo-check", prompt], {"MOCK_KEY": KEY})

    def delegate(self, tasks: Tasks) -> list[Call]:
        return [Call("spawn_agent", {"message": task}, NAMESPACE) for task in tasks.values()]

    def wait(self, request: Request, missing: list[int]) -> list[Call]:
        # Outputs are in the order of the calls, so a child's number finds its id.
        outputs = [it for it in request.messages if it.get("type") == "function_call_output"]
        ids = re.findall(r'"agent_id":\s*"([^"]+)"', "".join(str(it["output"]) for it in outputs))
        return [
            Call("wait_agent", {"targets": [ids[child]], "timeout_ms": 120_000}, NAMESPACE)
            for child in missing
            if child < len(ids)
        ]

    def ping(self, server: str) -> Call:
        return Call("ping", {}, f"mcp__{server}")

    def shell(self, command: str) -> Call:
        return Call("exec_command", {"cmd": command, "yield_time_ms": 30_000})
