"""Times brood on small and large inputs. Name some measures, or none for all.

cargo build --release && python3 tests/bench/scale.py
"""

import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from rig import Json, Rig, call, chunk, milliseconds, model, rig, scripted

DONE = {"text": "Done."}
STOP = chunk({}, "stop") + b"data: [DONE]\n\n"


def in_turn(ways: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median of each, taken alternately so that they share any noise."""
    times = [[milliseconds(way) for way in ways.values()] for _ in range(rounds)]
    return dict(zip(ways, map(statistics.median, zip(*times, strict=True)), strict=True))


def confinement() -> None:
    with (
        rig(scripted({"": [DONE]})) as on,
        rig(scripted({"": [DONE]}), None, "--no-sandbox") as off,
    ):
        ways = {"on": partial(on.run, "go"), "off": partial(off.run, "go")}
        confined, free = in_turn(dict(ways), 300).values()
        print(f"  a run with no command: {confined:.2f} ms, and {free:.2f} ms with --no-sandbox")

    # The model times each command, from its call to the request that has its result.
    bash = {"function": {"name": "bash", "arguments": '{"command": ":"}'}}
    arrivals: list[float] = []

    def answer(request: bytes) -> Iterator[bytes]:
        arrivals.append(time.monotonic() * 1000)
        if request.count(b'"role":"tool"') < 2:
            yield chunk({"tool_calls": [bash]}) + STOP
        else:
            start, first, second = arrivals[-3:]
            yield chunk({"content": str(first - start - (second - first))}) + STOP

    with model(answer) as provider, rig({"model": "real/m", "providers": {"real": provider}}) as it:
        extra = statistics.median(float(it.run("go")["text"]) for _ in range(200))
        print(f"  a first command takes {extra:.2f} ms more than a second")


def script() -> None:
    settings = scripted({"script": [call("code", source=""), DONE], "": [DONE]})
    settings["roles"] = {"general-purpose": {"codeMode": True}}
    with rig(settings) as brood:
        ways = {prompt: partial(brood.run, prompt) for prompt in ["plain", "script"]}
        plain, scripting = in_turn(dict(ways), 300).values()
        print(f"  an empty script and its turn add {scripting - plain:.2f} ms to a run")


def many_roles() -> None:
    with rig(scripted({"": [DONE]})) as few, rig(scripted({"": [DONE]})) as many:
        (folder := many.home / "brood/roles").mkdir()
        for number in range(1000):
            text = (
                f"---\ndescription: Does job {number}.\ntools: read, grep\n---\n" + "Work. " * 300
            )
            (folder / f"role{number}.md").write_text(text)
        listing = milliseconds(partial(many.command, "roles", "list"), 15)
        ways = {"few": partial(few.run, "go"), "many": partial(many.run, "go")}
        without, among = in_turn(dict(ways), 300).values()
        print(f"  1000 roles: list {listing:.0f} ms, a run {among:.2f} ms, {without:.2f} without")


def live_runs() -> None:
    for count in [100, 1000]:
        with rig(scripted({"": [{"text": "Busy", "hang": True}]}, maxRunning=count)) as brood:
            events = brood.subscribe()
            for _ in range(count):
                brood.spawn("go")
            streaming = 0
            while streaming < count:
                streaming += b"text/delta" in events.lines.readline()
            events.socket.close()
            status = milliseconds(partial(unparsed_status, brood), 9)
            cancel = milliseconds(partial(brood.host.call, "session/close", brood.session))
            print(f"  {count} runs: status {status:.1f} ms, cancelling all {cancel:.0f} ms")


def busy_runs() -> None:
    """Each of 200 runs has a command that waits at a gate, and then keeps a core busy."""
    spin = call("bash", command="{ mktemp -p .; read; } < gate; while :; do :; done")
    with TemporaryDirectory() as cwd, rig(scripted({"": [spin]}, maxRunning=200), cwd) as brood:
        os.mkfifo(f"{cwd}/gate")
        gate = os.open(f"{cwd}/gate", os.O_RDWR)
        for _ in range(200):
            brood.spawn("go")
        while len(os.listdir(cwd)) <= 200:
            time.sleep(0.1)
        waiting = milliseconds(partial(unparsed_status, brood), 9)
        os.close(gate)
        time.sleep(1)
        busy = milliseconds(partial(unparsed_status, brood), 9)
        print(f"  status {waiting:.1f} ms while the commands wait, and {busy:.1f} ms as they spin")


def ignore_file() -> None:
    """Each pattern has wildcards, which are the slowest kind to compile."""
    for count in [0, 1000, 10_000, 50_000, 2_000_000]:
        turns = [call("grep", pattern="needle"), call("bash", command=":"), DONE]
        with TemporaryDirectory() as cwd, rig(scripted({"": turns}), cwd) as brood:
            patterns = "".join(f"**/a{number}*/b*\n" for number in range(count))
            Path(cwd, ".gitignore").write_text(patterns)
            Path(cwd, "file").write_text("needle")
            each = milliseconds(partial(brood.run, "go"), 3)
            print(f"  {count} patterns, {len(patterns) >> 10} KiB: grep and bash {each:.0f} ms")


def unparsed_status(brood: Rig) -> None:
    brood.host.send("status", {})
    brood.host.lines.readline()


@contextmanager
def deltas_from_depth_5(stream: Callable[[bytes], Iterator[bytes]]) -> Iterator[Iterator[bytes]]:
    """Gives what a subscriber reads, in whole lines. Parsing each would measure Python."""
    levels = {f"level {n}": [call("agent", prompt=f"level {n + 1}"), DONE] for n in range(1, 4)}
    levels["level 4"] = [call("agent", prompt="stream", model="real/m"), DONE]
    with model(stream) as provider:
        settings = scripted(levels, maxDepth=5)
        settings["providers"]["real"] = provider
        with rig(settings) as brood:
            lines = brood.subscribe().lines
            brood.spawn("level 1")

            def until_the_end() -> Iterator[bytes]:
                read = b""
                while b"run/ended" not in read:
                    read = lines.read1(1 << 20)
                    read += b"" if read.endswith(b"\n") else lines.readline()
                    if b"text/delta" in read:
                        yield read

            yield until_the_end()


def deltas() -> None:
    def flood(_: bytes) -> Iterator[bytes]:
        yield from [chunk({"content": "token "}) * 1000] * 300
        yield STOP

    with deltas_from_depth_5(flood) as reads:
        counts = [(time.perf_counter(), read.count(b"text/delta")) for read in reads]
        count, seconds = sum(count for _, count in counts), counts[-1][0] - counts[0][0]
        print(f"  {count} of 300000 arrive, at {count / seconds:.0f} a second")

    def paced(_: bytes) -> Iterator[bytes]:
        start = time.monotonic()
        for tick in range(2000):
            time.sleep(max(0, start + tick / 1000 - time.monotonic()))
            yield chunk({"content": f"@{time.monotonic()}@"}) * 20
        yield STOP

    with deltas_from_depth_5(paced) as reads:
        arrivals = [(time.monotonic(), read) for read in reads]
        sent = re.compile(rb'"text/delta","text":"@(.*?)@')
        delays = [(at - float(it)) * 1000 for at, read in arrivals for it in sent.findall(read)]
        print(f"  at 20000 a second: p99 {statistics.quantiles(delays, n=100)[98]:.2f} ms")


def long_run() -> None:
    """The model says when each request reached it, and how long that was."""
    read = {"function": {"name": "read", "arguments": '{"path": "page"}'}}
    arrivals: list[tuple[float, int]] = []

    def answer(request: bytes) -> Iterator[bytes]:
        arrivals.append((time.monotonic(), len(request)))
        if len(arrivals) <= 500:
            yield chunk({"tool_calls": [read]}) + STOP
        else:
            yield chunk({"content": json.dumps(arrivals)}) + STOP

    for page_bytes in [4000, 20_000]:
        with model(answer) as provider:
            limits = {"maxTurns": 600, "maxTokens": 10**12}
            with rig(
                {"model": "real/m", "providers": {"real": provider}, "limits": limits}
            ) as brood:
                cwd = brood.host.call("status", {})["children"][-1]["cwd"]
                Path(cwd, "page").write_text(("x" * 999 + "\n") * (page_bytes // 1000))
                result = brood.run("go")
                seen = json.loads(result["text"])
                for turn in [50, 250, 490]:
                    each = (seen[turn + 10][0] - seen[turn - 10][0]) * 50
                    print(f"  turn {turn}: {each:.2f} ms for {seen[turn][1] / 1e6:.2f} MB")
                run, start = {"runId": result["runId"]}, time.monotonic()
                brood.host.call("run/resume", brood.session | run)
                arrived = json.loads(brood.host.call("run/wait", run)["text"])[-1][0]
                print(f"  its resume reaches the model in {(arrived - start) * 1000:.0f} ms")


def search() -> None:
    tree = os.environ.get("TREE", os.path.expanduser("~/.cargo/registry/src"))
    rg = ["rg", "--hidden", "--no-require-git"]
    pairs: dict[str, tuple[Json, list[str]]] = {
        "grep": (call("grep", pattern=r"fn \w+_pidfd"), [*rg, "-n", r"fn \w+_pidfd", "."]),
        "find": (call("find", pattern="pidfd*.rs"), [*rg, "--files", "-g", "pidfd*.rs", "."]),
    }
    with rig(scripted({name: [turn, DONE] for name, (turn, _) in pairs.items()}), tree) as brood:
        for name, (_, command) in pairs.items():
            ripgrep = partial(subprocess.run, command, cwd=tree, capture_output=True)
            ours, theirs = in_turn({"ours": partial(brood.run, name), "rg": ripgrep}, 11).values()
            print(f"  {name}: a whole run {ours:.0f} ms, ripgrep {theirs:.0f} ms")


def stored_runs() -> None:
    with rig(scripted({"": [DONE]})) as brood:
        run = [brood.run("go") for _ in range(30)].pop()["runId"]
        config = "model = 't/m'\n[providers.t]\napi = 'scripted'\nturns = [{ text = 'Done.' }]"
        (brood.home / "brood/config.toml").write_text(config)
        brood.stop()
        for copies in [0, 100_000]:
            copy_run(brood.home / "brood/state/brood.db", run, copies)
            for words in [["runs"], ["logs", run], ["run", "go"]]:
                each = milliseconds(partial(brood.command, *words), 25)
                print(f"  {copies + 30} runs: brood {words[0]} {each:.1f} ms")


def copy_run(database: Path, run: str, copies: int) -> None:
    each = (
        "WITH RECURSIVE n(i) AS (SELECT 1 WHERE ?2 > 0 UNION ALL SELECT i + 1 FROM n WHERE i < ?2)"
    )
    with sqlite3.connect(database) as db:
        for insert in [
            """INSERT INTO runs (id, session_id, record)
               SELECT id || i, session_id || i, record FROM n, runs WHERE id = ?1""",
            "INSERT INTO entries SELECT run_id || i, id, entry FROM n, entries WHERE run_id = ?1",
        ]:
            db.execute(f"{each} {insert}", [run, copies])
    db.close()


def idle() -> None:
    with rig(scripted({"": [{"text": "Busy", "hang": True}]})) as brood:
        brood.spawn("go")
        time.sleep(1)
        threads = Path(f"/proc/{brood.process.pid}/task")

        def nanoseconds() -> int:
            return sum(int(file.read_text().split()[0]) for file in threads.glob("*/schedstat"))

        before = nanoseconds()
        time.sleep(3)
        print(f"  the supervisor used {(nanoseconds() - before) / 1e6:.2f} ms of CPU in 3 s")


if __name__ == "__main__":
    small = [confinement, script, idle]
    runs = [live_runs, busy_runs, deltas, long_run, stored_runs]
    for measure in [*small, many_roles, *runs, search, ignore_file]:
        if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(measure.__name__, flush=True)
            measure()
