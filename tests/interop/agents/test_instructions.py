"""A brood run gets every instruction that a subagent of the real Claude Code gets."""

import json
import re
import tempfile
import unittest
from pathlib import Path

from model import Call, Model
from users_agents import BROOD, Home, install_claude

FILES = {
    ".claude/CLAUDE.md": "@~/notes/style.md",
    ".claude/rules/habits.md": "",
    "notes/style.md": "",
    "CLAUDE.md": "",
    "project/CLAUDE.md": "See @docs/guide.md",
    "project/docs/guide.md": "@nested.md",
    "project/docs/nested.md": "",
    "project/AGENTS.md": "",
    "project/CLAUDE.local.md": "",
    "project/.claude/CLAUDE.md": "",
    "project/.claude/rules/always.md": "",
    "project/.claude/rules/deep/always.md": "",
    "project/.claude/rules/rust.md": "---\npaths:\n  - 'src/**/*.rs'\n---",
    "project/src/CLAUDE.md": "",
    "project/src/CLAUDE.local.md": "",
    "project/src/.claude/CLAUDE.md": "",
    "project/src/.claude/rules/inner.md": "",
}


class Reader:
    """A subagent that reads one file. It notes the markers that it is sent."""

    def __init__(self):
        self.markers, self.read = set(), None

    def __call__(self, body):
        seen = json.dumps(body)
        has_called = "tool_result" in json.dumps(body["messages"])
        if "Hand it over" in seen:
            task = {"description": "Read", "prompt": "Read it", "run_in_background": False}
            return "Done." if has_called else [Call("Agent", task)]
        self.markers |= set(re.findall(r"MARKER<([^>]+)>", seen))
        return "Done." if has_called else [self.read]


class Instructions(unittest.TestCase):
    def test_each_marker_that_reaches_claude_codes_subagent_reaches_a_run(self):
        script = Reader()
        with tempfile.TemporaryDirectory(dir="/var/tmp") as root, Model(script) as model:
            home = Home(Path(root), model.url)
            for path, start in FILES.items():
                home.write(path, f"{start}\n\nRemember `MARKER<{path}>`.\n")
            home.write("project/src/main.rs", "fn main() {}\n")
            source = str(home.project / "src/main.rs")

            script.read = Call("Read", {"file_path": source})
            home.run(*install_claude(home), "Hand it over")
            theirs, script.markers = script.markers, set()
            script.read = Call("read", {"path": source})
            home.run(BROOD, "run", "--model", "anthropic/claude-sonnet-4-6", "Read it")

        print(
            f"Of {len(FILES)} markers, Claude Code sent {len(theirs)}, brood {len(script.markers)}"
        )
        self.assertIn("project/src/CLAUDE.md", theirs)
        self.assertEqual(theirs - script.markers, set())
