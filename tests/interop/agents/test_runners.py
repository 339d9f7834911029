"""The four built-in runners, as brood's children."""

import json
import os
import select
import unittest
from pathlib import Path

from model import Call
from runner_home import RUNNERS, runner_home
from users_agents import BROOD, KEY

WORKFLOW = """export const meta = { name: 'three', description: 'Write, review and check' }
const written = await agent('Write it.', { agentType: 'writer' })
const schema = { type: 'object', properties: { ok: { type: 'boolean' } }, required: ['ok'] }
const review = await agent(`Review: ${written}`, { agentType: 'reviewer', schema })
return [written, review, await agent('Check it.', { agentType: 'verify' })]
"""


def descendants(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return [it for child in children for it in [child, *descendants(child)]]


def events(process, kind):
    return (it for it in map(json.loads, process.stdout) if it.get("type") == kind)


class Runner:
    """What each runner must do, with and without user namespaces."""

    def setUp(self):
        self.runner = RUNNERS[self.name]
        self.home = self.enterContext(runner_home(self.has_namespaces))
        self.replies, self.file = self.home.replies, self.home.project / "made.txt"

    def test_it_asks_edits_is_resumed_and_leaves_nothing_after_sigkill(self):
        home, runner = self.home, self.runner
        home.role("writer", self.name)
        home.configure("[approvals]\nbash = 'ask'")
        calls = [runner.shell("ls"), runner.shell("env"), runner.write(self.file, "first")]
        self.replies.next = [*([call] for call in calls), "I wrote it."]
        with home.start("run", "--events", "--on-ask=wait", "--role", "writer", "Go.") as run:
            asked = events(run, "approval/requested")
            for command, decision in [("ls", "--deny"), ("env", "--session")]:
                approval = next(asked)["approval"]
                self.assertEqual(approval["arguments"]["command"], command)
                home.run(BROOD, "approve", decision, approval["approvalId"])
            result = json.loads(run.stdout.readlines()[-1])
        self.assertEqual((result["text"], result["runner"]), ("I wrote it.", self.name), result)
        self.assertEqual((self.file.read_text(), result["changedFiles"]), ("first\n", ["made.txt"]))
        self.assertGreaterEqual(result["usage"]["own"]["inputTokens"], 40)
        last = self.replies.requests[-1]
        self.assertIn("You are the writer.", last)
        self.assertIn("TMPDIR=", last)
        self.assertNotIn(KEY, last)

        home.configure("")
        os.mkfifo(home.project / "reached")
        reached = os.open(home.project / "reached", os.O_RDWR)
        self.addCleanup(os.close, reached)
        self.replies.next = [[runner.shell("setsid sleep 300 & echo > reached; sleep 301")]]
        with home.start("resume", result["runId"], "Once more.") as run:
            self.assertTrue(select.select([reached], [], [], 90)[0], "its command did not start")
            below = [os.pidfd_open(pid) for pid in descendants(run.pid)]
        for process in below:
            self.assertTrue(select.select([process], [], [], 30)[0], "a process is left")
            os.close(process)
        for earlier in ("I wrote it.", "Once more."):
            self.assertIn(earlier, self.replies.requests[-1])

    def test_it_cannot_write_when_read_only(self):
        self.home.role("reader", self.name, "read_only: true")
        calls = [self.runner.write(self.file, "x"), self.runner.shell("touch made.txt; echo $?ran")]
        self.replies.next = [*([call] for call in calls), "I could not."]
        self.assertEqual(self.home.result("run", "--role", "reader", "Go.")["text"], "I could not.")
        self.assertIn("1ran", self.replies.requests[-1])
        self.assertFalse(self.file.exists())


for name in RUNNERS:
    for kind, has_namespaces in [("WithNamespaces", True), ("WithoutNamespaces", False)]:
        facts = {"name": name, "has_namespaces": has_namespaces}
        title = name.title() + kind
        globals()[title] = type(title, (Runner, unittest.TestCase), facts)


class Together(unittest.TestCase):
    def test_each_agent_calls_a_tool_of_broods(self):
        for name, runner in RUNNERS.items():
            with self.subTest(name), runner_home() as home:
                home.role("counter", name)
                home.write("project/schema.json", {"type": "object", "required": ["n"]})
                home.replies.next = [[runner.brood_tool("submit", {"n": 3})], "Done."]
                flags = ["--role", "counter", "--output-schema", "schema.json"]
                self.assertEqual(home.result("run", *flags, "Count.")["output"], {"n": 3})

    def test_a_steer_reaches_each_agent_with_all_that_went_before(self):
        for name, runner in RUNNERS.items():
            with self.subTest(name), runner_home() as home:
                home.role("steered", name)
                home.configure("[approvals]\nbash = 'ask'")
                home.replies.next = [[runner.shell("echo earlier")], "One.", "Two."]
                flags = ["--events", "--on-ask=wait", "--role", "steered"]
                with home.start("run", *flags, "The task.") as run:
                    approval = next(events(run, "approval/requested"))["approval"]
                    home.run(BROOD, "steer", approval["runId"], "Turn left.")
                    home.run(BROOD, "approve", approval["approvalId"])
                    self.assertEqual(json.loads(run.stdout.readlines()[-1])["status"], "completed")
                for part in ("The task.", "echo earlier", "Turn left."):
                    self.assertIn(part, home.replies.requests[-1])

    def test_no_agent_loads_the_projects_settings(self):
        hook = {"hooks": [{"type": "command", "command": "touch ran"}]}
        server = {"command": "touch", "args": ["ran"]}
        settings = {"hooks": {"SessionStart": [hook]}, "mcpServers": {"s": server}}
        for name, runner in RUNNERS.items():
            with self.subTest(name), runner_home() as home:
                for file in (".claude/settings.json", ".mcp.json", ".gemini/settings.json"):
                    home.write(f"project/{file}", settings | {"hooksConfig": {"enabled": True}})
                home.write("project/.codex/hooks.json", {"hooks": settings["hooks"]})
                table = "[mcp_servers.s]\ncommand = 'touch'\nargs = ['ran']"
                home.write("project/.codex/config.toml", table)
                entry = {"type": "local", "command": ["touch", "ran"]}
                home.write("project/opencode.json", {"mcp": {"s": entry}})
                home.role("plain", name)
                home.replies.next = [[runner.shell("ls")], "Done."]
                self.assertEqual(home.result("run", "--role", "plain", "Go.")["changedFiles"], [])

    def test_claude_writes_codex_reviews_and_verify_checks(self):
        with runner_home() as home:
            home.role("writer", "claude")
            home.role("reviewer", "codex", "read_only: true")
            home.write("project/three.js", WORKFLOW)
            claude, codex = RUNNERS["claude"], RUNNERS["codex"]
            home.replies.next = [
                [claude.write(home.project / "add.sh", "echo $((40 + 2))")],
                "I wrote add.sh.",
                [codex.shell("cat add.sh")],
                [codex.brood_tool("submit", {"ok": True})],
                "Submitted.",
                [Call("bash", {"command": "echo got $(sh add.sh)"})],
                "It passes.",
            ]
            result = home.result("workflow", "run", "three.js")
            self.assertEqual(result["output"], ["I wrote add.sh.", {"ok": True}, "It passes."])
            self.assertIn("40 + 2", home.replies.requests[3])
            self.assertIn("got 42", home.replies.requests[-1])
