"""What goes to a Pod, and what comes back."""

import json
import os
import signal
import threading
import unittest

from node import until
from relay import Relay
from user import RESULTS, Json, bash, call, chat_reply, completed, pid_of, result_of, serving, user


class Work(unittest.TestCase):
    def test_uncommitted_files_go_out_and_commits_and_edits_come_back(self) -> None:
        with user() as me:
            me.write("gone", "old\n")
            me.sh("git add . && git commit -qm Second")
            me.write("README", "one\nuncommitted\n")
            me.write("new", "untracked\n")
            me.write(".gitignore", "secret\nbuilt\n")
            me.write("secret", "ignored\n")
            me.write(".git/info/exclude", "local")
            me.write("~/.config/git/ignore", "*.swp")
            look = "cat README new; ls; git log --format=%s; id -u"
            change = "git rm gone; git commit -m Removal; ln -s new link; chmod +x new"
            change += "; touch built local a.swp"
            me.script(
                "edit",
                bash(look),
                call("edit", path="README", old_text="one", new_text="two"),
                call("write", path="new", content="replaced\n"),
                bash(change),
                RESULTS,
            )
            result = me.run("edit")
            self.assertEqual(result["cluster"], "test")
            shown = me.brood("logs", result["runId"])
            self.assertIn("uncommitted", shown)
            self.assertNotIn("secret", shown)
            self.assertEqual(result["worktree"]["changed"], ["README", "gone", "link", "new"])
            log = me.sh(f"git log -1 --format='%s by %an' {result['worktree']['branch']}")
            self.assertEqual(log, "Removal by A Developer\n")
            self.assertEqual(me.read("README"), "one\nuncommitted\n")
            self.assertIn("+two", me.brood("diff", result["runId"]))

            me.script("build on", bash("cat README link && echo more >> new"), RESULTS)
            second = me.run("--base", result["runId"], "build on")
            self.assertIn("two\nuncommitted\nreplaced", second["text"])
            self.assertEqual(me.json("apply", second["runId"])["outcome"], "applied")
            self.assertEqual(
                me.read("README") + me.read("link"), "two\nuncommitted\nreplaced\nmore\n"
            )
            self.assertTrue(os.access(me.project / "new", os.X_OK))
            self.assertFalse((me.project / "gone").exists())
            me.sh("git fsck --no-dangling")

    def test_a_call_and_its_changes_take_one_round_trip(self) -> None:
        relay, is_answered = Relay(), threading.Event()

        def model(_: str, request: Json) -> str:
            results = [it for it in request["messages"] if it["role"] == "tool"]
            if len(results) == 2:
                is_answered.set()
                return chat_reply({"content": "done"})
            if results:
                relay.hold("down")
            command = "sleep 7501; echo made > a" if results else "true"
            function = {"name": "bash", "arguments": json.dumps({"command": command})}
            return chat_reply({"tool_calls": [{"index": 0, "id": command, "function": function}]})

        with user() as me, serving(model) as port:
            me.log_in("developer", relay.port)
            me.use_model(port)
            with me.start("run", "--cluster", "test", "--json", "go") as process:
                until("the call, with nothing heard from the Pod", lambda: pid_of(7501))
                self.assertTrue(sleeper := pid_of(7501))
                relay.hold("up")
                os.kill(sleeper, signal.SIGTERM)
                until("the result, with nothing said to the Pod", is_answered.is_set)
                [made] = me.home.glob(".local/state/brood/worktrees/*/a")
                self.assertEqual(made.read_text(), "made\n")
                relay.hold(None)
                completed(result_of(process))
            self.assertNotIn("lost its link", me.notices())

    def test_work_that_cannot_come_back_fails_the_run_and_earlier_work_is_kept(self) -> None:
        with user() as me:
            me.script("go", bash("echo kept > a"), bash("echo b > b; chmod 0 b"), RESULTS)
            result = me.json("run", "--cluster", "test", "go")
            self.assertIn("did not come back", result["error"]["message"])
            self.assertEqual(result["worktree"]["changed"], ["a"])

    def test_a_resume_goes_on_in_a_new_pod_with_a_long_history_cut(self) -> None:
        with user() as me:
            me.sh("for n in $(seq 60); do git commit -q --allow-empty -m $n; done")
            first = bash("echo 1 > a && git add a && git commit -qm A && echo 2 > b")
            again = bash("cat a b; git status --short; git rev-list --count HEAD; echo 3 >> a")
            me.script("twice", first, {"text": "done"}, again, RESULTS)
            run = me.run("twice")["runId"]
            self.assertIn("1\n2\n?? b\n51", completed(me.json("resume", run, "again"))["text"])
            me.brood("apply", run)
            self.assertEqual(me.read("a"), "1\n3\n")

    def test_a_run_compares_with_the_users_trunk_and_rebases_out_of_a_conflict(self) -> None:
        with user() as me:
            me.sh("""set -e; git branch -M trunk; git branch private
                git update-ref refs/remotes/origin/trunk HEAD
                git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/trunk
                git checkout -qb feature; echo new > new; git add new
                for n in $(seq 60); do git commit -q --allow-empty -m $n; done""")
            look = "git diff --name-only origin/trunk...; git branch --format='%(refname)'"
            rebase = bash("git rebase -q -X theirs feature && cat later")
            edit = bash(f"{look}; echo pod > README; git commit -qam Pod")
            me.script("go", edit, RESULTS, rebase, RESULTS)
            result = me.run("go")
            run = result["runId"]
            branches = f"refs/heads/brood/{run}\nrefs/heads/feature\nrefs/heads/trunk"
            self.assertEqual(result["text"].strip(), f"new\n{branches}")
            me.sh("echo mine > README; echo later > later; git add .; git commit -qm Mine")
            self.assertEqual(me.json("apply", run)["outcome"], "conflict")
            self.assertIn("later", completed(me.json("resume", run, "Rebase"))["text"])
            self.assertEqual(me.json("apply", run)["files"], ["README"])
            self.assertEqual(me.read("README") + me.sh("git for-each-ref refs/brood"), "pod\n")
            me.sh("git fsck --no-dangling")

    def test_other_branches_tags_and_stashes_come_back_and_go_to_the_next_pod(self) -> None:
        with user() as me:
            # The sandbox refuses a stash, as it does in any worktree.
            me.config["sandbox"] = {"enabled": False}
            me.sh("git branch idea")
            first = """set -e; git branch dropped; git tag -am Marked v1
                for n in 1 2; do echo stash $n > README; git stash push -qm number$n; done
                git checkout -qb idea; echo idea > idea; git add idea; git commit -qm Idea"""
            again = """git branch --show-current; git log -1 --format=%s; git tag -n
                git stash list --format=%gs; git stash pop -q; git status --short; cat README"""
            done = {"text": "done"}
            me.script("go", bash(first), bash("git branch -D dropped"), done, bash(again), RESULTS)
            run = me.run("go")["runId"]
            kept = f"git for-each-ref --format='%(refname:lstrip=3)' refs/brood/{run}/"
            names = ["HEAD", "heads/idea", "on/idea", "stash/0", "stash/1", "tags/v1"]
            self.assertEqual(me.sh(kept).split(), names)
            self.assertIn(f"refs/brood/{run}/heads/idea", me.notices())
            self.assertEqual(me.sh(f"git show brood/{run}/stash/1:README"), "stash 1\n")
            self.assertEqual(me.sh("git log --format=%s idea; git stash list; git tag"), "First\n")

            said = completed(me.json("resume", run, "again"))["text"]
            self.assertRegex(
                said, r"(?s)^idea\nIdea\nv1 +Marked\n.*number2\n.*number1\n M README\nstash 2"
            )
            self.assertEqual(me.sh(f"git show brood/{run}/stash/0:README"), "stash 1\n")
            me.brood("apply", run)
            self.assertEqual(me.read("README") + me.read("idea"), "stash 2\nidea\n")
            me.sh("git fsck --no-dangling")

    def test_what_git_cannot_bring_back_is_told_of_and_costs_no_other_work(self) -> None:
        with user() as me:
            shallow = """set -e; git init -q $TMPDIR/other
                for n in 1 2; do git -C $TMPDIR/other -c user.name=A -c user.email=a@example.com \
                    commit -q --allow-empty -m $n; done
                git fetch -q --depth 1 --upload-pack 'git upload-pack' $TMPDIR/other HEAD:cut"""
            me.script("go", bash(shallow), bash("echo kept > a"), RESULTS)
            self.assertEqual(me.run("go")["worktree"]["changed"], ["a"])
            self.assertIn("without its latest other branches", me.notices())
            me.script("nest", bash("git init -q one; git init -q two"), RESULTS)
            me.run("nest")
            self.assertIn("repositories of their own: one/, two/", me.notices())
            me.sh("git fsck --no-dangling")

    def test_a_run_may_prune_its_repository_and_rename_its_branch(self) -> None:
        with user() as me:
            change = "git branch -m mine && git prune && echo 2 > a"
            me.script("go", bash("echo 1 > a"), bash(change), RESULTS)
            me.brood("apply", me.run("go")["runId"])
            self.assertEqual(me.read("a"), "2\n")

    def test_work_is_not_applied_if_the_run_has_left_its_commits_behind(self) -> None:
        with user() as me:
            leave = "echo 1 > a && git add a && git commit -qm A && git checkout -q HEAD~"
            me.script("go", bash(leave), RESULTS)
            self.assertIn("has left commits behind", me.brood("apply", me.run("go")["runId"]))

    def test_submodules_skills_and_attachments_travel(self) -> None:
        with user() as me:
            me.write("~/library/code", "library\n")
            me.sh("cd ~/library && git init -q && git add . && git commit -qm Library")
            me.sh(
                "git -c protocol.file.allow=always submodule -q add ~/library && git commit -qm Add"
            )
            me.write("library/code", "library\nuncommitted\n")
            skill = me.write(
                "~/.config/brood/skills/s/SKILL.md", "---\ndescription: A skill.\n---\nSkilful"
            )
            me.write("~/.config/brood/skills/s/run.sh", "#!/bin/sh\necho scripted").chmod(0o755)
            notes = me.write("~/Downloads/notes", "attached\n")
            me.role("skilled", "skills: s\ncluster: test")
            line = f"cat library/code {notes} && {skill.parent}/run.sh && echo pod >> library/code"
            stash = "cd library && echo stashed > code && git stash -q"
            me.script("use", bash(stash), bash(line), RESULTS)
            result = completed(me.json("run", "--role", "skilled", "--attach", str(notes), "use"))
            self.assertIn("library\nuncommitted\nattached\nscripted", result["text"])
            self.assertEqual(me.json("apply", result["runId"])["files"], ["library/code"])
            self.assertEqual(me.read("library/code"), "library\nuncommitted\npod\n")
            stashed = me.sh(f"git -C library show brood/{result['runId']}/stash/0:code")
            self.assertEqual(stashed, "stashed\n")
