"""The real agents, each in a scratch home and pointed at a scripted model."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from model import Call, Json

BROOD = os.environ["BROOD_BIN"]
PACKAGES = Path(__file__).with_name("node_modules").resolve()
KEY = "made-up-key-for-the-scripted-model"


class Home:
    """A user who has a key for Anthropic and a project."""

    def __init__(self, root: Path, url: str) -> None:
        self.root, self.project, self.url = root, root / "project", url
        self.project.mkdir()
        node = Path(shutil.which("node") or "").parent
        self.env = {
            "PATH": f"{root}/bin:{node}:/usr/bin:/bin",
            "HOME": str(root),
            "XDG_RUNTIME_DIR": str(root),
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": url,
        }
        self.run("git", "init", "--quiet")

    def write(self, path: str, content: str | Json) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(content if isinstance(content, str) else json.dumps(content))

    def install(self, name: str, pattern: str) -> None:
        (self.root / "bin").mkdir(exist_ok=True)
        (self.root / "bin" / name).symlink_to(next(PACKAGES.glob(pattern)))

    def run(self, *command: str) -> str:
        """What a command prints. It must succeed."""
        done = subprocess.run(
            command,
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        if done.returncode != 0:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout}\n{done.stderr}")
        return done.stdout


def install_claude(home: Home) -> list[str]:
    home.install("claude", "@anthropic-ai/claude-code-linux-*/claude")
    # Its own default, which it leaves off for a server that is not Anthropic's.
    home.env["ENABLE_TOOL_SEARCH"] = "true"
    home.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    return ["claude", "--permission-mode", "default", "--allowedTools", "mcp__brood,Agent", "-p"]


def install_codex(home: Home) -> list[str]:
    home.install("codex", "@openai/codex-*/vendor/*/bin/codex")
    settings = f"""model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
features = {{ apps = false, plugins = false }}

[model_providers.mock]
name = "mock"
base_url = "{home.url}/v1"
"""
    home.write(".codex/config.toml", settings)
    # Nobody is there to approve each call.
    return ["codex", "exec", "-c", 'mcp_servers.brood.default_tools_approval_mode="approve"']


def install_opencode(home: Home) -> list[str]:
    home.install("opencode", "opencode-linux-*64/bin/opencode")
    options = {"baseURL": f"{home.url}/v1", "apiKey": KEY}
    provider = {"npm": "@ai-sdk/openai-compatible", "models": {"mock": {}}, "options": options}
    settings = {"model": "mock/mock", "enabled_providers": ["mock"], "provider": {"mock": provider}}
    home.write(".config/opencode/opencode.json", settings)
    # It tries to install its plugin package at each start.
    home.write(".npmrc", "offline=true\n")
    for feature in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"):
        home.env[f"OPENCODE_DISABLE_{feature}"] = "1"
    return ["opencode", "run", "--title", "test"]


def install_pi(home: Home) -> list[str]:
    home.install("pi", ".bin/pi")
    provider: Json = {"baseUrl": f"{home.url}/v1", "api": "openai-completions", "apiKey": KEY}
    provider["models"] = [{"id": "mock"}]
    home.write(".pi/agent/models.json", {"providers": {"mock": provider}})
    home.write(".pi/agent/settings.json", {"defaultProvider": "mock", "defaultModel": "mock"})
    home.env["PI_OFFLINE"] = "1"
    return ["pi", "-p"]


@dataclass
class Agent:
    install: Callable[[Home], list[str]]
    """Gives the command, which takes a prompt."""
    call: Callable[[str, Json], Call]
    """A call to one of brood's tools, as this agent's model names it."""


AGENTS = {
    "claude": Agent(install_claude, lambda tool, given: Call(f"mcp__brood__{tool}", given)),
    "codex": Agent(install_codex, lambda tool, given: Call(tool, given, "mcp__brood")),
    "opencode": Agent(install_opencode, lambda tool, given: Call(f"brood_{tool}", given)),
    "pi": Agent(install_pi, lambda tool, given: Call(f"mcp__brood__{tool}", given)),
}
