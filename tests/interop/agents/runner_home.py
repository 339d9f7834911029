"""A user who has installed the four built-in runners, with a scripted model for each."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from model import Call, Json, Model, Reply
from users_agents import BROOD, KEY, Home

NO_NAMESPACES = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'


def patch(file: Path, text: str) -> Call:
    lines = ["*** Begin Patch", f"*** Add File: {file}", f"+{text}", "*** End Patch"]
    return Call("exec_command", {"cmd": "apply_patch <<'END'\n" + "\n".join(lines) + "\nEND"})


@dataclass
class Runner:
    """An agent's model, and its tools as that model calls them."""

    model: str
    write: Callable[[Path, str], Call]
    shell: Callable[[str], Call]
    brood_tool: Callable[[str, Json], Call]


RUNNERS = {
    "claude": Runner(
        "anthropic/claude-sonnet-4-6",
        lambda file, text: Call("Write", {"file_path": str(file), "content": f"{text}\n"}),
        lambda line: Call("Bash", {"command": line}),
        lambda tool, given: Call(f"mcp__brood__{tool}", given),
    ),
    "codex": Runner(
        "openai/mock",
        patch,
        lambda line: Call("exec_command", {"cmd": line}),
        lambda tool, given: Call(tool, given, "mcp__brood"),
    ),
    "gemini": Runner(
        "gemini/mock",
        lambda file, text: Call("write_file", {"file_path": str(file), "content": f"{text}\n"}),
        lambda line: Call("run_shell_command", {"command": line, "description": "A command"}),
        lambda tool, given: Call(f"mcp_brood_{tool}", given),
    ),
    "opencode": Runner(
        "chat/mock",
        lambda file, text: Call("write", {"filePath": str(file), "content": f"{text}\n"}),
        lambda line: Call("bash", {"command": line, "description": "A command"}),
        lambda tool, given: Call(f"brood_{tool}", given),
    ),
}


class Replies:
    """Gives these replies in turn to the requests that offer tools."""

    def __init__(self) -> None:
        self.next: list[Reply] = []
        self.requests: list[str] = []

    def __call__(self, request: Json) -> Reply:
        if not request.get("tools"):
            return "A title"
        self.requests.append(json.dumps(request))
        return self.next.pop(0) if self.next else "The script has ended."


class RunnerHome(Home):
    def __init__(self, root: Path, url: str, replies: Replies, has_namespaces: bool) -> None:
        super().__init__(root, url)
        self.replies = replies
        self.brood = [BROOD]
        if not has_namespaces:
            self.brood[:0] = ["unshare", "--map-root-user", "sh", "-c", NO_NAMESPACES, "sh"]
        for command in ("claude-agent-acp", "codex-acp", "gemini"):
            self.install(command, f".bin/{command}")
        self.install("opencode", "opencode-linux-*64/bin/opencode")
        self.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{url}/v1"}
        self.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url}
        self.configure("")

    def configure(self, more: str) -> None:
        provider = f"api = 'openai-chat'\nbase_url = '{self.url}/v1'\napi_key = '{KEY}'"
        config = f"model = 'chat/mock'\n[providers.chat]\n{provider}\n{more}"
        self.write(".config/brood/config.toml", config)

    def role(self, name: str, runner: str, more: str = "") -> None:
        keys = f"description: A role.\nrunner: {runner}\nmodel: {RUNNERS[runner].model}\n{more}"
        self.write(f".config/brood/roles/{name}.md", f"---\n{keys}\n---\nYou are the {name}.\n")

    @contextmanager
    def start(self, *args: str) -> Iterator["subprocess.Popen[str]"]:
        """The command gets SIGKILL when the block is left."""
        with subprocess.Popen(
            [*self.brood, *args],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def result(self, *args: str) -> Json:
        """Of a command that runs something, which must complete."""
        result: Json = json.loads(self.run(*self.brood, *args, "--json"))
        return result


@contextmanager
def runner_home(has_namespaces: bool = True) -> Iterator[RunnerHome]:
    replies = Replies()
    # A sandbox has a /tmp of its own, which would hide this home without any rule's help.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root, Model(replies) as model:
        yield RunnerHome(Path(root), model.url, replies, has_namespaces)
