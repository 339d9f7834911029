"""Times a worktree of a large project with its dependencies, beside a bare `git worktree add`.

BROOD_BIN=target/release/brood python tests/bench/worktree.py
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from rig import Rig, milliseconds, rig, scripted

FILES = 50_000
PACKAGES = 1_000
FILES_PER_PACKAGE = 20
ROUNDS = 5


def git(project: Path, *words: str) -> None:
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
    env = {"PATH": os.environ["PATH"]}
    subprocess.run(["git", *identity, *words], cwd=project, env=env, check=True)


def fill(directory: Path, count: int) -> None:
    directory.mkdir(parents=True)
    for number in range(count):
        (directory / f"file{number}").write_text(f"{directory} {number}\n" * 10)


def make(project: Path) -> None:
    for number in range(FILES // 100):
        fill(project / f"src/part{number}", 100)
    for number in range(PACKAGES):
        fill(project / f"node_modules/package{number}", FILES_PER_PACKAGE)
    for number in range(PACKAGES // 5):
        fill(project / f".venv/lib/python3/site-packages/package{number}", FILES_PER_PACKAGE)
    (project / ".venv/pyvenv.cfg").write_text("home = /usr/bin\n")
    (project / ".gitignore").write_text("node_modules/\n.venv/\n")
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"], ["gc", "-q"]):
        git(project, *words)


def until_ready(brood: Rig) -> float:
    """From the delegation to the model's first word."""
    events = brood.subscribe()
    start = time.perf_counter()
    run = brood.host.call("run/spawn", brood.session | {"prompt": "go", "isolation": "worktree"})
    for line in events.lines:
        event = json.loads(line)["params"]
        if event["runId"] == run["runId"] and event["type"] in ("text/delta", "run/ended"):
            break
    elapsed = (time.perf_counter() - start) * 1000
    result = brood.host.call("run/wait", run)
    assert result["status"] == "completed" and result["worktree"]["path"] is None, result
    return elapsed


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        project, bare = Path(directory, "project"), f"{directory}/bare"
        make(project)
        plain, ours = [], []
        with rig(scripted({"go": [{"text": "Done."}]}), str(project)) as brood:
            for _ in range(ROUNDS):
                os.sync()
                plain.append(milliseconds(lambda: git(project, "worktree", "add", "-qd", bare)))
                git(project, "worktree", "remove", bare)
                os.sync()
                ours.append(until_ready(brood))
        theirs, mine = statistics.median(plain), statistics.median(ours)
        print(f"git worktree add: {theirs:.0f} ms. brood: {mine:.0f} ms, {mine / theirs:.2f} times")


if __name__ == "__main__":
    main()
