"""`claude -p` and its Agent tool, in the foreground: children run in the parent's process."""

import json
import re
from pathlib import Path

from model import Call

from ..install import INSTALLED, npm_install
from ..server import Request
from .base import KEY, Command, Runtime, Servers, Tasks, mcp_json

FOLDER = INSTALLED / "claude"
SETTINGS = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_AUTOUPDATER": "1",
    "CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS": "100",
    "CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY": "100",
    # The most that it accepts.
    "CLAUDE_CODE_WORKFLOW_MAX_CONCURRENT_AGENTS": "256",
}


class ClaudeCode(Runtime):
    name, title = "claude-code", "Claude Code"
    package = "@anthropic-ai/claude-code"

    @classmethod
    def install(cls) -> None:
        npm_install(FOLDER, cls.package)

    def configure(self, url: str, servers: Servers) -> None:
        self.url = url
        self.servers_file = self.write("mcp.json", mcp_json(servers))

    def command(self, prompt: str) -> Command:
        # The shortest name is the build for glibc.
        builds = FOLDER.glob("node_modules/@anthropic-ai/claude-code-linux-*/claude")
        binary = min(builds, key=lambda it: len(it.parent.name))
        tools = "Agent,Workflow,Bash,mcp__polite,mcp__stubborn"
        flags = ["--permission-mode", "default", "--allowedTools", tools]
        flags += ["--strict-mcp-config", "--mcp-config", str(self.servers_file)]
        env = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}
        env["CLAUDE_CODE_TMPDIR"] = str(self.tmp)
        return Command([binary, "-p", prompt, *flags], env | SETTINGS)

    def delegate(self, tasks: Tasks) -> list[Call]:
        options = {"subagent_type": "general-purpose", "run_in_background": False}
        return [
            Call("Agent", {"description": f"child {it}", "prompt": task, **options})
            for it, task in tasks.items()
        ]

    def shell(self, command: str) -> Call:
        return Call("Bash", {"command": command})

    def workflow_call(self, source: str) -> Call:
        return Call("Workflow", {"script": source})

    def workflow_output(self, request: Request) -> str | None:
        # The tool returns at once. A later notice cuts the output short, but names its file.
        if file := re.search(r"<output-file>([^<]+)</output-file>", request.text):
            return str(json.loads(Path(file[1]).read_text()).get("result"))
        is_running = "Workflow launched in background" in request.text
        return None if is_running else json.dumps(request.messages[-2:])
