"""Delegation, workflows and batches, from and into Pods, and the Pods that they pass on."""

import json
import unittest

from node import until
from user import RESULTS, User, bash, call, completed, is_running, user

FAN_OUT = """
export const meta = { name: "writers", description: "Sixteen writers" };
const labels = Array.from({ length: 16 }, (_, number) => `w${number}`);
await parallel(labels.map((label) => () => agent(`file-${label}.`, { label })));
const outcomes = [];
for (const label of labels) outcomes.push((await apply(label)).outcome);
return outcomes;
"""


def batch(me: User, *items: str) -> list[str]:
    """What each agent says. One runs at a time."""
    printed = me.brood("batch", "--cluster", "test", "-j", "1", "{}", stdin="\n".join(items))
    return [completed(json.loads(line))["text"] for line in printed.splitlines()]


class Trees(unittest.TestCase):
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

    def test_a_parent_here_delegates_into_a_pod_and_that_child_to_another(self) -> None:
        with user() as me:
            me.role("top", "tools: agent")
            me.role("middle", "tools: bash, agent\ncluster: test")
            me.script(
                "first",
                call("agent", description="M", subagent_type="middle", prompt="second"),
                RESULTS,
            )
            last = call("agent", description="L", prompt="third")
            me.script("second", bash("hostname > handed"), last, RESULTS)
            me.script("third", bash("echo from $(cat handed) to $(hostname)"), RESULTS)
            result = completed(me.json("run", "--max-depth", "3", "--role", "top", "first"))
            self.assertNotIn("cluster", result)
            self.assertRegex(result["text"], r"from (brood-\w+) to (?!\1)brood-")


class WarmPods(unittest.TestCase):
    def test_a_batchs_next_agent_gets_the_pod_and_nothing_of_the_last(self) -> None:
        with user() as me:
            me.write(".gitignore", "built\n")
            litter = """set -e; mkdir -p built/closed $XDG_CACHE_HOME; git branch litter
                for place in . built/closed $TMPDIR $XDG_CACHE_HOME /dev/shm; do
                    true <> $place/litter; echo $place; done
                chmod 0 built/closed; setsid sleep 7301 > /dev/null 2>&1 & hostname"""
            me.script("first", bash(litter), RESULTS)
            me.script("second", bash("sleep 7302"))
            with me.start(
                "batch", "--cluster", "test", "-j", "1", "{}", stdin="first\nsecond"
            ) as process:
                until("the second agent", lambda: is_running(7302))
                [name] = [it["metadata"]["name"] for it in me.pods()]
                self.assertFalse(is_running(7301))
                # From outside the sandbox, which would hide what is left.
                self.assertEqual(
                    me.kubectl(f"exec {name} -- find /tmp /var /dev/shm -name litter"), ""
                )
                process.terminate()
                self.assertIn(f"/dev/shm\\n{name}", process.communicate()[0])

    def test_a_pod_is_not_passed_on_if_something_may_remain(self) -> None:
        cache = {"name": "cache", "mountPath": "/cache"}
        volume = {
            "volumes": [{"name": "cache", "emptyDir": {}}],
            "containers": [{"volumeMounts": [cache]}],
        }
        for sandbox in ({"enabled": False}, {"write": ["/cache"]}):
            with self.subTest(sandbox), user() as me:
                me.config["sandbox"] = sandbox
                me.cluster("test", pod={"spec": volume})
                me.script("item", bash("ls /cache; touch /cache/litter && hostname"), RESULTS)
                first, second = batch(me, "item 1", "item 2")
                self.assertNotEqual(first, second)
                self.assertRegex(first + second, r"^(brood-\w+\s*){2}$")
