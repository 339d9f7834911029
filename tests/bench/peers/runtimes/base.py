"""What the benchmark needs to know about a runtime."""

import json
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from model import Call, Json

from ..server import Request

KEY = "made-up-key-for-the-scripted-model"
PROGRAMS = Path(__file__).resolve().parents[1] / "programs"
MCP_SERVERS = ("polite", "stubborn")

Servers = dict[str, list[str]]
"""Each MCP server's command, by name."""
Tasks = dict[int, str]
"""Each child's prompt, by number."""


@dataclass
class Command:
    words: list[str | Path]
    env: dict[str, str]


def mcp_json(servers: Servers) -> Json:
    entries = {name: {"command": words[0], "args": words[1:]} for name, words in servers.items()}
    return {"mcpServers": entries}


class Runtime(ABC):
    """A runtime in a scratch home, with telemetry off and its limits on children raised.

    The methods that raise NotImplementedError serve rows that not every runtime is in.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    package: ClassVar[str | None] = None
    """The one whose version the table shows."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.home, self.project, self.tmp = scratch / "home", scratch / "project", scratch / "tmp"
        for folder in (self.home, self.project, self.tmp):
            folder.mkdir()
        node = Path(shutil.which("node") or "").parent
        self.env = {
            "PATH": f"{node}:/usr/bin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
        }

    def write(self, path: str, content: str | Json) -> Path:
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        return file

    @classmethod
    @abstractmethod
    def install(cls) -> None: ...

    @abstractmethod
    def configure(self, url: str, servers: Servers) -> None:
        """Points the runtime at the model, before each launch."""

    @abstractmethod
    def command(self, prompt: str) -> Command:
        """Runs a parent with no terminal."""

    @abstractmethod
    def delegate(self, tasks: Tasks) -> list[Call]: ...

    def wait(self, request: Request, missing: list[int]) -> list[Call]:
        """For a parent that lacks some children's results. No calls means that it has failed."""
        return []

    def ping(self, server: str) -> Call:
        return Call(f"mcp__{server}__ping", {})

    def shell(self, command: str) -> Call:
        raise NotImplementedError

    def workflow_command(self, source: str) -> Command | None:
        """Runs a workflow with no parent, and prints JSON that has its `output`."""
        return None

    def workflow_call(self, source: str) -> Call:
        """How a parent runs a workflow, if no command does."""
        raise NotImplementedError

    def workflow_output(self, request: Request) -> str | None:
        """The output or error that a parent's request carries, or None while the workflow runs."""
        raise NotImplementedError
