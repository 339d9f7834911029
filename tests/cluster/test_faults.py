"""Workflows of writers and a runner in Pods, under faults at random moments."""

import os
import random
import signal
import unittest

from node import until
from relay import Relay
from user import User, bash, completed, is_running, result_of, user

# More rounds make this a soak test.
ROUNDS = int(os.environ.get("BROOD_TEST_ROUNDS", "4"))
FAULTS = ["kill", "delete", "cut", "interrupt"]
WRITERS, CALLS = ["one", "two"], 4
WORKFLOW = """
export const meta = { name: "mixed", description: "Writers and a runner" };
const labels = ["one", "two", "outsider"];
const options = (label) => (label == "outsider" ? { label, agentType: label } : { label });
await parallel(labels.map((label) => () => agent(`write-${label}`, options(label))));
const outcomes = [];
for (const label of labels) outcomes.push((await apply(label)).outcome);
return outcomes;
"""


def calls_done(me: User) -> int:
    return sum(it.stat().st_size for it in me.home.glob(".local/state/brood/worktrees/*/*.calls"))


class Faults(unittest.TestCase):
    def test_no_call_runs_twice_and_a_fault_costs_each_run_one_at_most(self) -> None:
        chance = random.Random(21)
        for number in range(ROUNDS):
            fault, moment = FAULTS[number % len(FAULTS)], chance.randrange(CALLS)
            with self.subTest(number=number, fault=fault, moment=moment), user() as me:
                self.check_round(me, fault, moment)

    def check_round(self, me: User, fault: str, moment: int) -> None:
        relay = Relay()
        me.log_in("developer", relay.port)
        # A resumed agent gets a second prompt.
        me.runner(*["bash('echo done > outsider'); say('Done')"] * 2)
        me.role("outsider", "runner: mine")
        for name in WRITERS:
            daemon = "setsid sleep 7601 > /dev/null 2>&1 &"
            calls = [bash(f"{daemon} printf {it} >> {name}.calls") for it in range(CALLS)]
            me.script(f"write-{name}", *calls, {"text": "Done"})
        flow = me.write("~/mixed.js", WORKFLOW)
        with me.start("workflow", "run", str(flow), "--cluster", "test", "--json") as process:
            until("the moment", lambda: calls_done(me) >= moment and me.pods())
            if fault == "delete":
                me.kubectl("delete pods --all --wait=false")
            elif fault == "cut":
                relay.cut()
            else:
                process.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGINT)
            result = None if fault == "kill" else result_of(process)
        if not result or result["status"] == "interrupted":
            [run] = [it for it in me.json("runs")["runs"] if it["role"] == "workflow"]
            result = me.json("resume", run["runId"])
        self.assertEqual(completed(result)["output"], ["applied"] * 3)
        self.assertEqual(me.read("outsider"), "done\n")
        for name in WRITERS:
            done = list(me.read(f"{name}.calls"))
            self.assertEqual(done, sorted(set(done)))
            self.assertGreaterEqual(len(done), CALLS - 1)
        until("the end of every process", lambda: not is_running(7601))
