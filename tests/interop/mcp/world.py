"""A scratch home in which the real binary uses one MCP server, `s`, with a scripted model."""

import json
import os
import socket
import subprocess
from collections.abc import Callable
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

    def play(self, calls: tuple[tuple[str, Json], ...]) -> None:
        turns = [{"calls": [{"name": name, "arguments": given}]} for name, given in calls]
        (self.config / "script.json").write_text(json.dumps({"turns": [*turns, {"text": "."}]}))

    def run_attended(self, answer: Callable[[Json], str], *calls: tuple[str, Json]) -> list[Json]:
        """Makes one call a turn, has `answer` answer each question, and gives the outputs."""
        self.play(calls)
        with self.start("serve") as server, socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.connect(json.loads(next(iter(server.stdout or [])))["socket"])
                messages = map(json.loads, connection.makefile())

                def send(method: str, **params: object) -> None:
                    request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
                    connection.sendall(json.dumps(request).encode() + b"\n")

                send("session/open", cwd=str(self.project))
                session = next(messages)["result"]["sessionId"]
                send("events/subscribe", sessionId=session)
                next(messages)
                send("run/spawn", sessionId=session, role="user", prompt="go")
                for event in (it.get("params", {}) for it in messages):
                    if event.get("type") == "approval/requested":
                        said = answer(event["approval"]["question"])
                        decision = {"decision": "allow-once", "answer": said}
                        send("approval/decide", approvalId=event["approvalId"], **decision)
                    elif event.get("type") == "run/ended":
                        break
            finally:
                server.terminate()
        return [it for it in self.brood("logs", "--json", event["runId"]) if "isError" in it]

    def run(self, *calls: tuple[str, Json]) -> tuple[list[Json], list[Json]]:
        """Makes one call a turn, and gives their outputs and the run's events."""
        self.play(calls)
        events = self.brood("run", "--events", "--role", "user", "go")
        entries = self.brood("logs", "--json", events[-1]["runId"])
        return [entry for entry in entries if "isError" in entry], events


def default_answer(question: Json) -> str:
    return str(next(iter(question["choices"]), ""))


def text(output: Json) -> str:
    return "\n".join(part["text"] for part in output["content"] if "text" in part)
