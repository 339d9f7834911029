"""What other tools' files add to a whole `brood run`, with some of every kind in both scopes.

cargo build --release && python3 tests/bench/other_tools.py
"""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from rig import BROOD, Json, milliseconds

ROUNDS = 200
CONFIG = "model = 't/m'\n[providers.t]\napi = 'scripted'\nturns = [{text = 'Done.'}]\n"

INSTRUCTIONS = {
    "home": ".claude/CLAUDE.md .claude/rules/a.md .codex/AGENTS.md .config/opencode/AGENTS.md "
    ".gemini/GEMINI.md .copilot/copilot-instructions.md .pi/agent/AGENTS.md "
    ".pi/agent/APPEND_SYSTEM.md .copilot/instructions/a.instructions.md",
    "project": "AGENTS.md CLAUDE.md CLAUDE.local.md .claude/CLAUDE.md .claude/rules/a.md GEMINI.md "
    ".cursorrules .cursor/rules/a.mdc .github/copilot-instructions.md "
    ".github/instructions/a.instructions.md",
}
SERVERS = {
    "home": ".claude.json .cursor/mcp.json .gemini/settings.json .pi/agent/mcp.json "
    ".copilot/mcp-config.json .config/Code/User/mcp.json",
    "project": ".mcp.json .cursor/mcp.json .gemini/settings.json .pi/mcp.json .vscode/mcp.json "
    ".github/mcp.json",
}
FOLDERS = {
    "home": ".agents .claude .cursor .gemini .copilot .pi/agent .config/opencode",
    "project": ".agents .claude .cursor .gemini .github .pi .opencode",
}


def files(scope: str) -> dict[str, Json]:
    made: dict[str, Json] = {}
    for path in INSTRUCTIONS[scope].split():
        made[path] = f"Keep to the {scope} habits of {path}.\n" * 20
    for number, path in enumerate(SERVERS[scope].split()):
        made[path] = {"mcpServers": {f"{scope}{number}": {"command": "true"}}}
    for number, folder in enumerate(FOLDERS[scope].split()):
        text = f"---\nname: {scope}{number}\ndescription: Does one thing.\n---\nDo it.\n"
        made[f"{folder}/agents/{scope}{number}.md"] = text
        made[f"{folder}/skills/{scope}{number}/SKILL.md"] = text
    made[".codex/config.toml"] = f"[mcp_servers.{scope}]\ncommand = 'true'\n"
    opencode = "opencode.json" if scope == "project" else ".config/opencode/opencode.json"
    made[opencode] = {"mcp": {"own": {"type": "local", "command": ["true"]}}}
    made[".claude/settings.json"] = {"permissions": {"deny": ["Read(.env)", "Bash(curl:*)"]}}
    return made


def brood(root: Path, *words: str) -> None:
    env = {"PATH": "/usr/bin:/bin", "HOME": f"{root}/home", "BROOD_HOME": f"{root}/brood"}
    subprocess.run(
        [BROOD, *words], env=env, cwd=root / "project", input=b"", capture_output=True, check=True
    )


def set_up(root: Path, has_files: bool) -> None:
    made: dict[str, Json] = {"brood/config.toml": CONFIG}
    for scope in ("home", "project"):
        (root / scope).mkdir(parents=True)
        made |= {f"{scope}/{path}": it for path, it in files(scope).items() if has_files}
    for path, content in made.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(content if isinstance(content, str) else json.dumps(content))
    brood(root, "trust", "--yes")


with tempfile.TemporaryDirectory() as folder:
    roots = [Path(folder, "bare"), Path(folder, "full")]
    for root in roots:
        set_up(root, root.name == "full")
    runs = [partial(brood, root, "run", "go") for root in roots]
    pairs = [[milliseconds(run) for run in runs] for _ in range(ROUNDS)]
    bare, full = (median(times) for times in zip(*pairs, strict=True))
    count = len(files("home")) + len(files("project"))
    print(f"{bare:.2f} ms with no files, {full:.2f} ms with {count}: {full - bare:.2f} ms more")
