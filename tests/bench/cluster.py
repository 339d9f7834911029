"""What brood adds to a Pod's own start, and to a tool call, on a real one-node cluster.

cargo build --release && tests/cluster/install.sh
python3 tests/cluster/node.py python3 tests/bench/cluster.py
"""

import json
import os
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).parents[1] / "cluster"))

from relay import Relay
from user import User, bash, call, user

ROUNDS = 5
CALLS = 10
ROUND_TRIP_SECONDS = 0.2


def start(me: User) -> tuple[float, float]:
    """In ms: from the Pod's creation until it runs, and the rest of the time to a first reply."""
    line = f"kubectl -n {me.namespace} get pods --watch --no-headers".split()
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as watch:
        time.sleep(1)
        with me.start("run", "--cluster", "test", "--json", "start") as process:
            assert watch.stdout
            watch.stdout.readline()
            created = time.time()
            next(it for it in watch.stdout if "Running" in it)
            own = (time.time() - created) * 1000
            run = json.loads(process.communicate()[0])
        watch.kill()
    return own, entries(me, run["runId"])[-1]["at"] - run["createdAt"] - own


def entries(me: User, run: str) -> list[dict[str, int]]:
    return [json.loads(it) for it in me.brood("logs", run, "--json").splitlines()]


def per_call(me: User, prompt: str, *flags: str) -> float:
    """In ms, from one reply of the model to the next."""
    replies = entries(me, me.json("run", *flags, prompt)["runId"])[2::2]
    return median(later["at"] - earlier["at"] for earlier, later in pairwise(replies))


def main() -> None:
    with user() as me:
        for number in range(500):
            me.write(f"files/{number}", os.urandom(5000).hex())
        me.sh("git add . && git commit -qm Files && git gc -q")
        me.script("start", {"text": "done"})
        kinds = {
            "read": [call("read", path=f"files/{it}", limit=1) for it in range(CALLS)],
            "write": [bash(f"echo {it} > changed") for it in range(CALLS)],
        }
        for name, calls in kinds.items():
            me.script(name, *calls, {"text": "done"})

        own, added = zip(*(start(me) for _ in range(ROUNDS)), strict=True)
        print(
            f"a Pod's start: {median(own):.0f} ms, and brood adds {median(added):.0f} ms for 5 MB"
        )
        for name in kinds:
            me.log_in("developer")
            here, near = per_call(me, name, "--worktree"), per_call(me, name, "--cluster", "test")
            me.log_in("developer", Relay(ROUND_TRIP_SECONDS / 2).port)
            trips = (per_call(me, name, "--cluster", "test") - near) / ROUND_TRIP_SECONDS / 1000
            print(f"a {name}: {here:.0f} ms here, {near:.0f} ms in a Pod, {trips:.1f} round trips")


if __name__ == "__main__":
    main()
