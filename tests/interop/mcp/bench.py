"""What the broker adds to a call. Usage: BROOD_BIN=RELEASE_BUILD python3 bench.py

A run makes one call a turn to the demo's server. From a turn's time this takes that of a turn whose
call goes as far as the guard and no further, and that of the same call made straight to the server.
"""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from world import BROOD, World

CALLS, TRIALS = 190, 9


def direct(calls: int) -> float:
    pipe = subprocess.PIPE
    with subprocess.Popen([BROOD, "mcp", "demo-server"], stdin=pipe, stdout=pipe) as server:
        assert server.stdin and server.stdout
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "peek", "_meta": meta}}
        times = []
        for number in range(calls):
            started = time.perf_counter()
            server.stdin.write(json.dumps(call | {"id": number}).encode() + b"\n")
            server.stdin.flush()
            assert b"The counter" in server.stdout.readline()
            times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def turn(world: World, tool: str) -> float:
    """The first turn, which starts the server, is left out."""
    outputs, events = world.run(*[(tool, {})] * (CALLS + 1))
    assert all(output["isError"] == (tool == "absent") for output in outputs)
    ends = [event["at"] for event in events if event.get("type") == "tool/ended"]
    return float(ends[-1] - ends[0]) / CALLS


with tempfile.TemporaryDirectory() as scratch:
    world = World(Path(scratch), {"command": BROOD, "args": ["mcp", "demo-server"]})
    tools = ["absent", "mcp__s__peek", "mcp__s__increment"]
    trials = [[direct(CALLS), *(turn(world, tool) for tool in tools)] for _ in range(TRIALS)]
    straight, bare, reading, writing = map(statistics.median, zip(*trials, strict=True))
print(f"direct call {straight:.3f} ms, turn with no call {bare:.3f} ms")
for kind, whole in (("read-only", reading), ("writing", writing)):
    print(f"{kind} tool: turn {whole:.3f} ms, broker adds {whole - bare - straight:.3f} ms")
