"""What goes to a Pod, and what comes back."""

import os
import unittest

from user import RESULTS, bash, call, completed, user

FAN_OUT = """
export const meta = { name: "writers", description: "Sixteen writers" };
const labels = Array.from({ length: 16 }, (_, number) => `w${number}`);
await parallel(labels.map((label) => () => agent(`file-${label}.`, { label })));
const outcomes = [];
for (const label of labels) outcomes.push((await apply(label)).outcome);
return outcomes;
"""


class Work(unittest.TestCase):
    def test_uncommitted_files_go_out_and_commits_and_edits_come_back(self) -> None:
        with user() as me:
            me.write("gone", "old\n")
            me.sh("git add . && git commit -qm Second")
            me.write("README", "one\nuncommitted\n")
            me.write("new", "untracked\n")
            me.write(".gitignore", "secret\nbuilt\n")
            me.write("secret", "ignored\n")
            look = "cat README new; ls; git log --format=%s; id -u"
            change = "git rm gone; git commit -m Removal; ln -s new link; touch built; chmod +x new"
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
            self.assertIn("1\n2\n?? b\n50", completed(me.json("resume", run, "again"))["text"])
            me.brood("apply", run)
            self.assertEqual(me.read("a"), "1\n3\n")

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
            me.script("use", bash(line), RESULTS)
            result = completed(me.json("run", "--role", "skilled", "--attach", str(notes), "use"))
            self.assertIn("library\nuncommitted\nattached\nscripted", result["text"])
            self.assertEqual(me.json("apply", result["runId"])["files"], ["library/code"])
            self.assertEqual(me.read("library/code"), "library\nuncommitted\npod\n")

    def test_a_child_in_a_pod_sees_its_parents_work_and_the_parent_applies_its_own(self) -> None:
        with user() as me:
            me.write("flow.js", FAN_OUT.replace("16 }", "1 }"))
            me.role("lead", "tools: bash, agent, workflow")
            me.script("file-w0", bash("cat parents > childs; id -u >> childs"), RESULTS)
            flow = call("workflow", script=me.read("flow.js"))
            me.script("lead", bash("echo parent > parents"), flow, bash("cat childs"), RESULTS)
            result = me.run("--max-depth", "2", "--role", "lead", "lead")
            self.assertIn("parent\n1000", result["text"])
            self.assertEqual(result["worktree"]["changed"], ["childs", "parents"])

    def test_a_workflow_applies_the_work_of_sixteen_writers(self) -> None:
        with user() as me:
            for number in range(16):
                me.script(f"file-w{number}.", bash(f"hostname > w{number}"), RESULTS)
            flow = me.write("~/writers.js", FAN_OUT)
            result = completed(
                me.json("workflow", "run", str(flow), "--cluster", "test", "-j", "16")
            )
            self.assertEqual(result["output"], ["applied"] * 16)
            self.assertEqual(len({me.read(f"w{number}") for number in range(16)}), 16)
