"""Agents as tools, in one process. It is a library, so the program is the benchmark's own."""

import json

from model import Call

from ..install import INSTALLED, pip_install
from .base import KEY, PROGRAMS, Command, Runtime, Servers, Tasks

VENV = INSTALLED / "venv"


class OpenAiAgents(Runtime):
    name = title = "openai-agents"
    package = "openai-agents"

    @classmethod
    def install(cls) -> None:
        pip_install(VENV, cls.package, "openai", "mcp")

    def configure(self, url: str, servers: Servers) -> None:
        self.arguments = [f"{url}/v1", json.dumps(servers)]

    def command(self, prompt: str) -> Command:
        program = PROGRAMS / "openai_agents_parent.py"
        env = {"OPENAI_API_KEY": KEY, "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        return Command([VENV / "bin/python", "-I", program, *self.arguments, prompt], env)

    def delegate(self, tasks: Tasks) -> list[Call]:
        return [Call("child", {"input": task}) for task in tasks.values()]

    def ping(self, server: str) -> Call:
        return Call(f"mcp_{server}__ping", {})

    def shell(self, command: str) -> Call:
        return Call("shell", {"command": command})
