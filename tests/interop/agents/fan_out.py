"""A parent that delegates three tasks in one turn. Run alone, it times that in each agent."""

import json
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from model import Call, Json, Model, Reply
from users_agents import AGENTS, BROOD, Home

TASK = "Delegate the three tasks."
ANSWERS = [f"Answer {number} of three." for number in range(3)]


class FanOut:
    """The script of a parent and its children. `work` is what a child does before it answers."""

    def __init__(self, call: Callable[[str, Json], Call], work: Callable[[], object]) -> None:
        self.call, self.work = call, work
        self.requests: list[tuple[float, Json]] = []
        """The parent's, each with when it came."""

    def __call__(self, body: Json) -> Reply:
        seen = json.dumps(body)
        if TASK not in seen:
            self.work()
            return ANSWERS[int(re.findall(r"Do task (\d)", seen)[0])]
        self.requests.append((time.monotonic(), body))
        if len(self.requests) == 1:
            tasks = [{"description": "A task", "prompt": f"Do task {it}"} for it in range(3)]
            return [self.call("agent", task) for task in tasks]
        running = set(re.findall(r"agent_result with run_id (run_\w+)", seen))
        if running and len(self.requests) == 2:
            return [self.call("agent_result", {"run_id": run}) for run in running]
        return " ".join(answer for answer in ANSWERS if answer in seen) or "No answer came."


def delegate(name: str, work: Callable[[], object]) -> tuple[FanOut, str]:
    """Has `brood init` set an agent up. Gives the script that it then ran, and what it printed."""
    agent = AGENTS[name]
    script = FanOut(agent.call, work)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root, Model(script) as model:
        home = Home(Path(root), model.url)
        command = agent.install(home)
        home.run(BROOD, "init", "--yes")
        return script, home.run(*command, TASK)


if __name__ == "__main__":
    for name in AGENTS:
        requests = delegate(name, lambda: time.sleep(4))[0].requests
        print(f"{name}: three tasks of 4 s took {requests[-1][0] - requests[0][0]:.2f} s")
