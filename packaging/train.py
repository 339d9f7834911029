"""Does common work with an instrumented $BROOD_BIN, and keeps each process's profile.

Usage: train.py PROFILE, the file that the binary writes as it exits. Those kept are PROFILE.N.
If it is named `children`, the fork server's profile is kept, and otherwise each command's.
"""

import itertools
import json
import os
import select
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from rig import BROOD, Json, Rig, chunk, model, rig

PROFILE = Path(sys.argv[1])
NUMBERS = itertools.count()
CONFIG = 'model = "m/m"\n[providers.m]\napi = "openai-chat"\nbase_url = "{}"\napi_key = "made-up"\n'
LIMITS = "[limits]\nmax_depth = 2\n"
ROLE = "---\ndescription: Does the work.\nload_mcp: false\n---\nDo the task.\n"
WORKFLOW = """export const meta = { name: 'all', description: 'Each item' }
return parallel(Array.from({ length: 50 }, (_, i) => () => agent(`answer ${i}`)))"""
CALLS: dict[str, list[tuple[str, Json]]] = {
    "delegate": [("agent", {"subagent_type": "worker", "description": "a", "prompt": "answer"})]
    * 8,
    "work": [
        ("write", {"path": "a.txt", "content": "one\n"}),
        ("read", {"path": "a.txt"}),
        ("edit", {"path": "a.txt", "old_text": "one", "new_text": "two"}),
        ("bash", {"command": "cat a.txt"}),
    ],
}


def answer(request: bytes) -> Iterator[bytes]:
    calls = CALLS.get(str(json.loads(request)["messages"][-1]["content"]), [])
    for index, (name, arguments) in enumerate(calls):
        function = {"name": name, "arguments": json.dumps(arguments)}
        yield chunk({"tool_calls": [{"index": index, "id": f"c{index}", "function": function}]})
    yield chunk({}, "tool_calls") if calls else chunk({"content": "Done."}, "stop")
    yield b'data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":2}}\n\n'
    yield b"data: [DONE]\n\n"


def keep() -> None:
    PROFILE.rename(f"{PROFILE}.{next(NUMBERS)}")


def commands(sidecar: Rig, url: str) -> None:
    home = sidecar.home
    for directory in ("brood/roles", "project"):
        (home / directory).mkdir(parents=True, exist_ok=True)
    (home / "brood/config.toml").write_text(CONFIG.format(url) + LIMITS)
    (home / "brood/roles/worker.md").write_text(ROLE)
    (home / "all.js").write_text(WORKFLOW)
    for words in ("run delegate", "run work", "workflow run ../all.js", "status", "runs"):
        subprocess.run(
            [BROOD, *words.split()],
            env=sidecar.env,
            cwd=home / "project",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
        keep()
    sidecar.run("work")
    sidecar.stop()
    keep()


def children(sidecar: Rig) -> None:
    for prompt in ("delegate", "work", "answer"):
        sidecar.run(prompt)
    threads = Path(f"/proc/{sidecar.process.pid}/task").glob("*/children")
    [fork_server] = [os.pidfd_open(int(pid)) for it in threads for pid in it.read_text().split()]
    # Only then does the fork server exit by itself, with the counts of all its children.
    sidecar.process.kill()
    select.select([fork_server], [], [])
    keep()


with (
    model(answer) as provider,
    rig({"model": "m/m", "providers": {"m": provider}, "limits": {"maxDepth": 2}}) as host,
):
    if PROFILE.name == "children":
        children(host)
    else:
        commands(host, provider["baseUrl"])
