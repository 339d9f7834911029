"""A role means in a Pod what it means here."""

import json
import threading
import unittest
from http.server import BaseHTTPRequestHandler, HTTPServer

from node import NODE_ADDRESS, until
from user import RESULTS, bash, call, is_running, user


class Hello(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello\n" * 500_000)

    def log_message(self, *_: object) -> None:
        pass


class Authority(unittest.TestCase):
    def test_a_pod_gets_no_secret_and_logs_nothing(self) -> None:
        with user() as me:
            me.env |= {"ANTHROPIC_API_KEY": "sk-of-the-laptop", "PASSED": "token-of-the-laptop"}
            me.config["sandbox"] = {"env": ["PASSED"]}
            me.script("task-words", bash("env > seen"), bash("echo output; sleep 7001"))
            with me.start("run", "--cluster", "test", "task-words") as process:
                until("the command", lambda: is_running(7001))
                [pod] = me.pods()
                name = pod["metadata"]["name"]
                self.assertEqual(pod["metadata"]["labels"]["app.kubernetes.io/managed-by"], "brood")
                self.assertTrue(all("emptyDir" in it for it in pod["spec"]["volumes"]))
                self.assertEqual(me.kubectl(f"logs {name}"), "")
                [seen] = me.home.glob(".local/state/brood/worktrees/*/seen")
                self.assertIn("TZ=Image/Zone", seen.read_text())
                for private in ("of-the-laptop", "task-words"):
                    self.assertNotIn(private, seen.read_text() + json.dumps(pod))
                process.terminate()
                process.wait()

    def test_what_a_rule_denies_stays_here_unless_it_is_committed(self) -> None:
        with user() as me:
            me.write("tracked.key", "committed\n")
            me.sh("git add . && git commit -qm Key")
            for name in (
                "tracked.key",
                "staged.key",
                "deep/new.key",
                "~/.config/brood/skills/s/a.key",
            ):
                me.write(name, "private\n")
            me.sh("git add staged.key")
            me.write("open", "shared\n")
            skill = me.write("~/.config/brood/skills/s/SKILL.md", "---\ndescription: A.\n---\nA.")
            me.role("limited", "skills: s\ndisallowedTools: Read(*.key)")
            objects = "git cat-file --batch --batch-all-objects"
            files = f"find . {skill.parent} -type f | xargs cat"
            look = f"({objects}; {files}) | grep -aEx 'committed|shared|private'"
            me.script("look", bash(f"{look} | sort -u; echo more >> open"), RESULTS)
            result = me.run("--role", "limited", "look")
            self.assertEqual(result["text"].split(), ["committed", "shared"])
            unseen = sorted(result["worktree"]["unseen"])
            self.assertEqual(unseen, ["deep/new.key", "staged.key", "tracked.key"])
            self.assertEqual(me.json("apply", result["runId"])["files"], ["open"])
            self.assertEqual({me.read(name) for name in unseen}, {"private\n"})

            # This parent has those files, in a commit.
            me.role("lead", "tools: bash, agent")
            child = call("agent", description="L", subagent_type="limited", prompt="look")
            me.script("lead", bash("git commit --allow-empty -m Later"), child, RESULTS)
            said = me.run("--max-depth", "2", "--role", "lead", "lead")["text"]
            self.assertIn("committed\nshared", said)

    def test_a_read_only_run_writes_nothing(self) -> None:
        with user() as me:
            me.role("reader", "read_only: true")
            write = call("write", path="README", content="changed")
            me.script("try", bash("echo changed > README"), write, bash("cat README"), RESULTS)
            result = me.run("--role", "reader", "try")
            self.assertEqual(result["text"].strip(), "one")
            self.assertEqual(result["worktree"]["changed"], [])

    def test_a_writers_shell_cannot_change_a_protected_file(self) -> None:
        with user() as me:
            me.script("try", bash("echo {} > .mcp.json; echo plain > file"), RESULTS)
            self.assertEqual(me.run("try")["worktree"]["changed"], ["file"])

    def test_only_listed_hosts_are_reached_and_by_way_of_the_supervisor(self) -> None:
        with user() as me, HTTPServer((NODE_ADDRESS, 0), Hello) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            host = f"{NODE_ADDRESS}:{server.server_port}"
            get = f"wget -qO- http://{host}/ | wc -l"
            me.script("get", bash(f"{get}; (unset http_proxy; {get})"), RESULTS)
            allowed = me.run("--allow-host", host, "get")["text"]
            refused = me.run("get")["text"]
            server.shutdown()
            counts = [
                [it for it in text.split("\n") if it.isdigit()] for text in (allowed, refused)
            ]
            self.assertEqual(counts, [["500000", "0"], ["0", "0"]], (allowed, refused))
            self.assertIn(f"brood refused {host}", refused)

    def test_what_comes_back_runs_nothing_here_and_leaves_the_worktree_by_no_link(self) -> None:
        with user() as me:
            outside = me.write("~/outside/kept", "kept\n").parent
            me.config["sandbox"] = {"enabled": False}
            hook = "h=$(git rev-parse --git-common-dir)/hooks; mkdir $h; echo exit > $h/pre-commit"
            me.script(
                "plant",
                bash(f"ln -s {outside} way; {hook}; echo '{{}}' > .mcp.json"),
                bash("rm way && mkdir way && echo replaced > way/kept"),
                RESULTS,
            )
            result = me.run("plant")
            self.assertEqual((outside / "kept").read_text(), "kept\n")
            self.assertFalse((me.project / ".git/hooks/pre-commit").exists())
            self.assertEqual(result["worktree"]["changed"], [".mcp.json", "way/kept"])
            me.config["sandbox"] = {}
            me.save()
            self.assertEqual(me.json("apply", result["runId"])["outcome"], "protected")
