"""Records what a released brood stores, as a fixture that every later one must open.

Usage: record.py BROOD DIRECTORY

It writes the database as SQL, and what that brood showed of it as JSON. In both, `@ROOT@` stands
for the scratch directory.
"""

import base64
import itertools
import json
import socket
import sqlite3
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
FILES = {
    "brood/config.toml": "model = 'test/model'\n[limits]\nmax_depth = 2\n"
    "[approvals]\nwrite = 'ask'\nedit = 'ask'\n"
    "[providers.test]\napi = 'scripted'\nscript = 'script.json'\n"
    "[models.'test/model']\nprice = {input = 1.0, output = 2.0}\ninput = ['text', 'image']\n",
    "home/.gitconfig": "[user]\nname = Test\nemail = test@example.com\n",
    "project/.brood/config.toml": "[limits]\nmax_turns = 50\n",
    "project/.brood/roles/lead.md": "---\ndescription: Leads.\ntools: read, agent, Bash(git:*)\n"
    "skills: tips\nextensions: hook\nload_mcp: true\ntimeout: 10m\nnetwork: false\n"
    "mcp_servers: [{scope: project, name: docs, tools: [look]}]\n---\nLead.\n",
    "project/.brood/skills/tips/SKILL.md": "---\ndescription: Tips.\n---\nBe brief.\n",
    "project/.brood/extensions/hook.js": "export default function () {}\n",
    "project/.mcp.json": '{"docs": {"command": "false"}}',
    "project/notes.txt": "plums\n",
}


def call(name: str, **arguments: object) -> Json:
    return {"calls": [{"name": name, "arguments": arguments}]}


HANG = {"text": "Busy", "hang": True}
SCRIPTS = {
    "delegate": [
        {"thinking": "Hm.", **call("agent", description="Look", prompt="look")},
        {"text": "Delegated."},
    ],
    "look": [call("read", path="notes.txt"), call("read", path="dot.png"), {"text": "Plums."}],
    "shape": [{"text": '{"fruit": "plum"}'}, {"text": '{"fruit": "pear"}'}],
    "branch": [call("bash", command="echo kept > kept.txt"), {"text": "Left."}],
    "write": [call("write", path="a.txt", content="a"), {"text": "Written."}],
    "ask": [call("edit", path="notes.txt", old_text="plums", new_text="pears")],
    "fail": [{"fail": "The model is away."}],
    "hang": [HANG],
}


class Sidecar:
    def __init__(self, brood: str, root: Path) -> None:
        self.process = subprocess.Popen(
            [brood, "serve", "--sidecar"],
            env=environment(root),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.process.stdout
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(json.loads(self.process.stdout.readline())["socket"])
        self.stream = connection.makefile("rw")
        self.events: list[Json] = []
        self.numbers = itertools.count()

    def read(self) -> Json:
        message: Json = json.loads(self.stream.readline())
        if message.get("method") == "event":
            self.events.append(message["params"])
        return message

    def call(self, method: str, **params: object) -> Json:
        request = {"jsonrpc": "2.0", "id": next(self.numbers), "method": method, "params": params}
        print(json.dumps(request), file=self.stream, flush=True)
        while (message := self.read()).get("id") != request["id"]:
            pass
        result: Json = message["result"]
        return result

    def event(self, run: str, kind: str) -> Json:
        while not (found := [it for it in self.events if (it["runId"], it["type"]) == (run, kind)]):
            self.read()
        return found[0]


def environment(root: Path) -> dict[str, str]:
    folders = {"HOME": "home", "BROOD_HOME": "brood", "TMPDIR": "tmp"}
    return {"PATH": "/usr/bin:/bin", **{name: str(root / it) for name, it in folders.items()}}


def work(brood: Sidecar, project: str) -> str:
    """Leaves runs of every kind, and two that are live. Gives their session."""
    brood.call("trust/grant", cwd=project)
    brood.call("model/pin", cwd=project, model="test/large", pinned=True)
    session: str = brood.call("session/open", cwd=project, model="test/model")["sessionId"]
    brood.call("events/subscribe", sessionId=session)

    def spawn(prompt: str, **more: object) -> str:
        run: str = brood.call("run/spawn", sessionId=session, prompt=prompt, **more)["runId"]
        return run

    brood.call("run/wait", runId=spawn("delegate", role="lead", hostData={"ticket": 7}))
    brood.call("run/wait", runId=spawn("branch", isolation="worktree"))
    brood.call("run/wait", runId=spawn("fail"))

    shaped = spawn("shape", outputSchema={"type": "object"}, attachments=[f"{project}/dot.png"])
    brood.call("run/wait", runId=shaped)
    brood.call("run/setModel", runId=shaped, model="test/large")
    brood.call("run/resume", sessionId=session, runId=shaped, prompt="another")
    brood.call("run/wait", runId=shaped)

    writing = spawn("write")
    approval = brood.event(writing, "approval/requested")["approvalId"]
    brood.call("approval/decide", approvalId=approval, decision="allow-always")
    brood.call("run/wait", runId=writing)

    cancelled = spawn("hang")
    brood.event(cancelled, "text/delta")
    brood.call("run/steer", runId=cancelled, message="never read")
    brood.call("run/cancel", runId=cancelled)

    brood.event(spawn("ask"), "approval/requested")
    brood.event(spawn("hang on"), "text/delta")
    return session


def log_in(binary: str, root: Path) -> Json:
    script = Path(__file__).parent / "../mcp/oauth.py"
    pipes: Json = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, script], **pipes) as server:
        assert server.stdout
        url = json.loads(server.stdout.readline())
        (root / "brood/mcp.json").write_text(json.dumps({"s": {"url": url}}))
        command = [binary, "mcp", "login", "s"]
        with subprocess.Popen(command, cwd=root, env=environment(root), **pipes) as login:
            assert login.stdout
            urllib.request.urlopen(login.stdout.readline().strip()).close()
            login.wait()
    [file] = (root / "brood/state/oauth").iterdir()
    return {"url": url, "name": file.name, "text": file.read_text()}


def record(binary: str, root: Path) -> tuple[str, Json]:
    scripts = [{"match": prompt, "turns": turns} for prompt, turns in SCRIPTS.items()]
    for name, text in {**FILES, "brood/script.json": json.dumps({"scripts": scripts})}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    project = root / "project"
    (root / "tmp").mkdir()
    (project / "dot.png").write_bytes(base64.b64decode(PNG))
    git = "git init -q && git add . && git commit -qm first"
    subprocess.run(git, shell=True, cwd=project, env=environment(root), check=True)

    brood = Sidecar(binary, root)
    session = work(brood, str(project))
    runs = brood.call("run/list")["runs"]
    shown = {
        "files": FILES,
        "sessionId": session,
        "runs": runs,
        "transcripts": [brood.call("run/transcript", runId=it["runId"]) for it in runs],
        "events": [it for it in brood.events if not it["type"].endswith("/delta")],
        "grants": brood.call("grant/list")["grants"],
        "login": log_in(binary, root),
    }
    brood.process.kill()
    brood.process.wait()
    database = sqlite3.connect(root / "brood/state/brood.db")
    [version] = database.execute("PRAGMA user_version").fetchone()
    return "\n".join([*database.iterdump(), f"PRAGMA user_version = {version};"]), shown


def main() -> None:
    binary, directory = sys.argv[1], Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as root:
        sql, shown = record(binary, Path(root))
    directory.mkdir(exist_ok=True)
    (directory / "database.sql").write_text(sql.replace(root, "@ROOT@") + "\n")
    (directory / "shown.json").write_text(json.dumps(shown).replace(root, "@ROOT@") + "\n")


main()
