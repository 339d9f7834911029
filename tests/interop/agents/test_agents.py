"""Real agents and frameworks delegate to brood."""

import json
import sys
import tempfile
import threading
import unittest
from pathlib import Path

from fan_out import ANSWERS, TASK, FanOut, delegate
from model import Call, Model
from users_agents import AGENTS, BROOD, KEY, Home

HERE = Path(__file__).parent.resolve()


def all_at_once():
    """A child answers only once all three are at work."""
    return threading.Barrier(3, timeout=40).wait


class Agents(unittest.TestCase):
    def test_three_calls_of_one_turn_run_in_parallel(self):
        for name in AGENTS:
            with self.subTest(name):
                script, printed = delegate(name, all_at_once())
                self.assertIn(" ".join(ANSWERS), printed)
                tools = script.requests[0][1]["tools"]
                shown = json.dumps([tool for tool in tools if not tool.get("defer_loading")])
                self.assertIn("- explore", shown)
                if name == "claude":
                    self.assertIn("brood runs subagents", json.dumps(script.requests[0][1]))

    def test_the_examples_for_frameworks_get_their_answers(self):
        examples = HERE / ".examples"
        for example in ([sys.executable, "openai_agents.py"], ["node", "ai-sdk.ts"]):
            script = FanOut(Call, all_at_once())
            with (
                self.subTest(example),
                tempfile.TemporaryDirectory() as root,
                Model(script) as model,
            ):
                home = Home(Path(root), model.url)
                home.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{model.url}/v1"}
                home.env |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "BROOD_BIN": BROOD}
                printed = home.run(example[0], str(examples / example[1]), "mock", TASK)
                self.assertIn(" ".join(ANSWERS), printed)
                items = script.requests[-1][1]["input"]
                outputs = [it["output"] for it in items if it.get("type") == "function_call_output"]
                self.assertEqual([output.splitlines()[0] for output in outputs], ANSWERS)
