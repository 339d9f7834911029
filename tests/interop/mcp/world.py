"""A scratch home in which the real binary uses one MCP server, `s`, with a scripted model."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

Json = dict[str, Any]

BROOD = os.environ["BROOD_BIN"]
CONFIG = "model = 'test/model'\n[providers.test]\napi = 'scripted'\nscript = 'script.json'\n"


class World:
    def __init__(self, root: Path, server: Json, role: str = "") -> None:
        self.config, self.project = root / "brood", root / "project"
        for folder in (self.config / "roles", self.project):
            folder.mkdir(parents=True, exist_ok=True)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root), "BROOD_HOME": str(self.config)}
        (self.config / "config.toml").write_text(CONFIG)
        (self.config / "mcp.json").write_text(json.dumps({"mcpServers": {"s": server}}))
        (self.config / "roles/user.md").write_text(
            "---\ndescription: Uses it.\nload_mcp: true\n"
            f"mcp_servers: [{{scope: global, name: s}}]\n{role}\n---\nWork.\n"
        )

    def start(self, *args: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [BROOD, *args],
            env=self.env,
            cwd=self.project,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )

    def brood(self, *args: str) -> list[Json]:
        """The JSON lines of a command, which must succeed."""
        process = self.start(*args)
        output = process.communicate(timeout=120)[0]
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, args, output)
        return [json.loads(line) for line in output.splitlines()]

    def test(self) -> Json:
        return self.brood("mcp", "test", "s", "--json")[0]

    def run(self, *calls: tuple[str, Json]) -> tuple[list[Json], list[Json]]:
        """Makes one call a turn, and gives their outputs and the run's events."""
        turns = [{"calls": [{"name": name, "arguments": given}]} for name, given in calls]
        (self.config / "script.json").write_text(json.dumps({"turns": [*turns, {"text": "."}]}))
        events = self.brood("run", "--events", "--role", "user", "go")
        entries = self.brood("logs", "--json", events[-1]["runId"])
        return [entry for entry in entries if "isError" in entry], events


def text(output: Json) -> str:
    return "\n".join(part["text"] for part in output["content"] if "text" in part)
