"""Shows how brood's CPU time grows with each input. Name some inputs, or none for all.

cargo build --release && python3 tests/bench/growth.py

Each step is ten times the input, so a ratio near 10 is linear and one near 100 is quadratic.
The time is that of the supervisor and its live processes, less what it is at a size of 1.
"""

import json
import resource
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from rig import BROOD, Connection, Json, Rig, call, chunk, model, rig, scripted

DONE = {"text": "Done."}
# This call waits for approval, which keeps the run's process alive to be measured.
PAUSE = call("find", pattern="pause")
LIMITS = {"maxDepth": 2, "maxRuns": 10**4, "maxTurns": 10**5, "maxTokens": 10**12}
ROUNDS = 3

SERVER = """
import json, sys
tool = {"description": "Does a thing.", "inputSchema": {"properties": {"a": {"type": "string"}}}}
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {},
                   "serverInfo": {"name": "s", "version": "1"}},
    "tools/list": {"tools": [tool | {"name": f"t{n}"} for n in range(int(sys.argv[1]))]},
    "tools/call": {"content": [{"type": "text", "text": "x" * int(sys.argv[2])}]},
}
for request in map(json.loads, sys.stdin):
    result = results.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
"""


def seconds(supervisor: int) -> float:
    """The CPU time of a supervisor, and of brood's own processes below it."""
    below = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            name, rest = stat.read_text().rsplit(")", 1)
            if "(brood-" in name:
                below[int(rest.split()[1])].append(int(stat.parent.name))
    total, pids = 0.0, [supervisor]
    for pid in pids:
        pids += below[pid]
        with suppress(OSError):
            total += time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid(3) gives it.
    return total


class Trial(ExitStack):
    """One input at one size. A case sets it up, and the sidecar is then measured."""

    brood: Rig

    def __init__(self) -> None:
        super().__init__()
        self.project = Path(self.enter_context(TemporaryDirectory()))
        self.elsewhere = 0.0

    def start(self, *turns: Json, **more: Json) -> Rig:
        scripts = {"child": [DONE], "": list(turns)}
        settings = scripted(scripts, **LIMITS) | {"approvals": {"find": "ask"}} | more
        self.brood = self.enter_context(rig(settings, str(self.project)))
        return self.brood

    def until_paused(self, count: int = 1, **spawn: Json) -> None:
        events = Connection(self.brood.path)
        events.call("events/subscribe", self.brood.session | {"deltas": False})
        self.brood.host.call("run/spawn", self.brood.session | {"prompt": "go"} | spawn)
        while count:
            line = events.lines.readline()
            assert line and b'"isError":true' not in line and b'"failed"' not in line, line[:999]
            count -= b"approval/requested" in line

    def play(self, *turns: Json, **more: Json) -> None:
        self.start(*turns, PAUSE, **more)
        self.until_paused()

    def write(self, name: str, text: str) -> None:
        (self.project / name).parent.mkdir(parents=True, exist_ok=True)
        (self.project / name).write_text(text)


def text(size: int) -> str:
    return ("x" * 49 + "\n") * (size // 50) + "the end\n"


def together(count: int, turn: Json) -> Json:
    return {"calls": turn["calls"] * count}


def pieces(whole: str) -> list[str]:
    return [whole[at : at + 16] for at in range(0, len(whole), 16)]


def calling(api: str, name: str, arguments: Json) -> list[Json]:
    """The events of a reply that makes one call."""
    whole = json.dumps(arguments)
    if api == "openai-chat":
        # Some servers repeat the name with each piece.
        calls = [{"index": 0, "function": {"name": name, "arguments": it}} for it in pieces(whole)]
        deltas = [{"choices": [{"delta": {"tool_calls": [it]}}]} for it in calls]
        return [*deltas, {"choices": [{"finish_reason": "stop"}]}]
    if api == "openai-responses":
        item = {"type": "function_call", "name": name}
        delta = {"type": "response.function_call_arguments.delta"}
        return [
            {"type": "response.output_item.added", "item": item},
            *(delta | {"delta": it} for it in pieces(whole)),
            {"type": "response.output_item.done", "item": item | {"arguments": whole}},
            {"type": "response.completed"},
        ]
    if api == "anthropic":
        delta = {"type": "content_block_delta"}
        return [
            {"type": "content_block_start", "content_block": {"type": "tool_use", "name": name}},
            *(delta | {"delta": {"partial_json": it}} for it in pieces(whole)),
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
            {"type": "message_stop"},
        ]
    # Gemini sends a call whole.
    parts = [{"functionCall": {"name": name, "args": arguments}}]
    return [{"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}]


def streamed(trial: Trial, api: str, *replies: bytes) -> Rig:
    left = iter(replies)
    provider = trial.enter_context(model(lambda _: [next(left)])) | {"api": api}
    return trial.start(model="real/m", providers={"real": provider})


def argument_bytes(api: str, trial: Trial, size: int) -> None:
    calls = [("write", {"path": "a", "content": "{}" * (size // 2)}), ("find", {"pattern": "a"})]
    replies = ["".join(f"data: {json.dumps(it)}\n\n" for it in calling(api, *c)) for c in calls]
    streamed(trial, api, *map(str.encode, replies))
    trial.until_paused()


def reply_bytes(trial: Trial, size: int) -> None:
    reply = chunk({"content": "x" * 16}) * (size // 16 + 1) + chunk({}, "stop")
    streamed(trial, "openai-chat", reply).run("go")


def prompt_bytes(trial: Trial, size: int) -> None:
    streamed(trial, "openai-chat", chunk({"content": "Done."}, "stop")).run(text(size))


def children(trial: Trial, count: int, background: bool = False) -> None:
    agent = call("agent", description="A part", prompt="child", background=background)
    trial.start(together(count, agent), *[DONE] * (count + 1)).run("go")


def approvals(trial: Trial, count: int) -> None:
    host = trial.start(together(count, PAUSE), DONE).host
    trial.until_paused(count)
    for it in host.call("approval/list", {})["approvals"]:
        host.call("approval/decide", {"approvalId": it["approvalId"], "decision": "deny"})


def sessions(trial: Trial, count: int) -> None:
    host = trial.start(DONE).host
    opened = [host.call("session/open", {"cwd": str(trial.project)}) for _ in range(count)]
    for session in opened:
        host.call("session/close", session)


def subscribers(trial: Trial, count: int) -> None:
    brood = trial.start(*[call("ls")] * 10, DONE)
    listening = [brood.subscribe() for _ in range(count)]
    brood.run("go")
    for it in listening:
        while b"run/ended" not in it.lines.readline():
            pass


def library(pattern: str, trial: Trial, count: int) -> None:
    home = trial.start(PAUSE, roles={"general-purpose": {"skills": True}}).home
    for n in range(count):
        front = f"---\nname: n{n}\ndescription: Does thing {n}.\n---\n"
        trial.write(str(home / "brood" / pattern.format(n)), front + text(1000))
    trial.until_paused()


def mcp(trial: Trial, tools: int = 1, result_bytes: int = 1, secrets: int = 0) -> None:
    env = {f"TOKEN_{n}": f"token-{n * 7919:020}" for n in range(secrets)}
    args = ["-c", SERVER, str(tools), str(result_bytes)]
    role = {"loadMcp": True, "mcpServers": [{"scope": "session", "name": "s"}]}
    servers = {"s": {"command": sys.executable, "args": args, "env": env}}
    trial.play(call("mcp__s__t0"), mcpServers=servers, roles={"general-purpose": role})


def on_file(turn: Json, trial: Trial, size: int) -> None:
    trial.write("file", text(size))
    trial.play(turn)


def read_bytes(trial: Trial, size: int) -> None:
    on_file(call("read", path="file", offset=size // 50 + 1), trial, size)


def ls_entries(trial: Trial, count: int) -> None:
    for n in range(count):
        (trial.project / f"file{n}").touch()
    trial.play(call("ls"))


def transcript(trial: Trial, turns: int, logs: bool = False) -> None:
    trial.write("file", text(2000))
    brood = trial.start(*[together(10, call("read", path="file"))] * turns, DONE)
    run = brood.run("go")["runId"]

    def commands() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    trial.elsewhere = -seconds(brood.process.pid) - commands()
    if logs:
        subprocess.run([BROOD, "logs", run], env=brood.env, stdout=subprocess.DEVNULL, check=True)
    else:
        page = {"runId": run, "limit": 10}
        while cursor := brood.host.call("run/transcript", page).get("nextCursor"):
            page["cursor"] = cursor
    trial.elsewhere += commands()


Case = Callable[[Trial, int], None]
EDIT = call("edit", path="file", old_text="the end", new_text="an end")
APIS = ["openai-chat", "openai-responses", "anthropic", "gemini"]

# Each input, with a usual size. It is also run at 10 and 100 times that.
CASES: dict[str, tuple[int, Case]] = {
    "prompt-bytes": (200_000, prompt_bytes),
    "reply-bytes": (20_000, reply_bytes),
    **{f"argument-bytes-{api}": (20_000, partial(argument_bytes, api)) for api in APIS},
    "calls-in-a-turn": (20, lambda trial, n: trial.play(together(n, call("ls")))),
    "children-in-a-turn": (10, children),
    "background-children": (10, partial(children, background=True)),
    "turns": (20, lambda trial, n: trial.play(*[call("ls")] * n)),
    "pending-approvals": (20, approvals),
    "sessions": (50, sessions),
    "subscribers": (9, subscribers),
    "roles": (50, partial(library, "roles/n{}.md")),
    "skills": (50, partial(library, "skills/n{}/SKILL.md")),
    "mcp-tools": (100, lambda trial, n: mcp(trial, tools=n)),
    "mcp-result-bytes": (150_000, lambda trial, n: mcp(trial, result_bytes=n)),
    "secrets": (50, lambda trial, n: mcp(trial, result_bytes=100_000, secrets=n)),
    "read-bytes": (500_000, read_bytes),
    "write-bytes": (70_000, lambda trial, n: trial.play(call("write", path="a", content=text(n)))),
    "edit-bytes": (500_000, partial(on_file, EDIT)),
    "bash-bytes": (500_000, partial(on_file, call("bash", command="cat file"))),
    "ls-entries": (1000, ls_entries),
    "transcript-pages": (10, transcript),
    "logs": (10, partial(transcript, logs=True)),
}


def measure(case: Case, size: int) -> Iterator[tuple[float, int]]:
    """Milliseconds of CPU, and the supervisor's peak memory in MiB."""
    for _ in range(ROUNDS):
        with Trial() as trial:
            case(trial, size)
            pid = trial.brood.process.pid
            peak = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
            yield (seconds(pid) + trial.elsewhere) * 1000, int(peak) >> 10


if __name__ == "__main__":
    print(f"{'input':32}{'usual':>8}{'ms at 1':>9}{'usual':>9}{'10x':>9}{'100x':>9}  ratios, peak")
    for name in sys.argv[1:] or CASES:
        usual, case = CASES[name]
        least = [min(measure(case, size)) for size in [1, usual, usual * 10, usual * 100]]
        times = [ms for ms, _ in least]
        # Less than a millisecond is noise.
        steps = pairwise(max(ms - times[0], 1) for ms in times[1:])
        ratios = "".join(f"{larger / smaller:6.1f}" for smaller, larger in steps)
        shown = "".join(f"{ms:9.1f}" for ms in times)
        print(f"{name:32}{usual:8}{shown}{ratios}{least[-1][1]:5} MiB", flush=True)
