"""Another vendor's agent in a Pod."""

import unittest

from node import until
from user import Json, chat_reply, completed, is_running, result_of, serving, user

RUN = ("run", "--cluster", "test", "--runner", "mine")
KEY = "sk-of-the-laptop"


def model(authorization: str, _: Json) -> str:
    return chat_reply({"content": "The key came." if authorization == f"Bearer {KEY}" else "None."})


class Runners(unittest.TestCase):
    def test_an_agent_reaches_its_model_and_brood_without_a_key_and_resumes(self) -> None:
        with user() as me, serving(model) as port:
            me.env["LAPTOP_KEY"] = KEY
            me.use_model(port, api_key="$LAPTOP_KEY")
            first = "bash('env > seen'); say([model(), mcp('tools/list'), sh('hostname')])"
            me.runner(first, "say([len(prompts), prompts[0][-5:], sh('ls')])")
            me.role("open", "network: true")
            for flags in ([], ["--role", "open"]):
                result = completed(me.json(*RUN, "--max-depth", "2", *flags, "first"))
                self.assertRegex(result["text"], r"The key came\..*'agent'.*brood-")
                self.assertEqual(result["worktree"]["changed"], ["seen"])
                seen = me.brood("diff", result["runId"])
                self.assertIn("TZ=Image/Zone", seen)
                self.assertNotIn("LAPTOP_KEY", seen)
            said = completed(me.json("resume", result["runId"], "second"))["text"]
            self.assertRegex(said, r"^\[2, 'first', .*seen")

    def test_an_agent_that_loses_its_pod_is_told_what_it_had_done(self) -> None:
        with user() as me:
            work = "bash('echo kept > log'); bash('sleep 7401')"
            me.runner(f"if os.path.exists('log'): say(prompts[0] + sh('cat log'))\nelse: {work}")
            with me.start(*RUN, "--json", "the task") as process:
                until("the command", lambda: is_running(7401))
                me.kubectl("delete pods --all --wait=false")
                said = completed(result_of(process))["text"]
            self.assertRegex(said, r"(?s)the task.*echo kept > log.*interrupted.*kept\s*$")

    def test_a_login_a_variable_a_missing_agent_and_a_crash_are_named(self) -> None:
        cases: dict[str, Json] = {
            "would put your login in its Pod": {"login": True},
            "uses your variable TZ": {"env": {"ZONE": "${TZ}"}},
            "image has no `absent`": {"command": ["absent"]},
            "its stderr ends: last words": {},
        }
        with user() as me:
            for cause, keys in cases.items():
                with self.subTest(cause):
                    me.runner("sys.exit('last words')", **keys)
                    self.assertIn(cause, me.json(*RUN, "go")["error"]["message"])
