"""Times a warm delegation through `brood mcp serve`, and in turn over its supervisor's bare socket.

BROOD_BIN=target/release/brood python tests/bench/mcp_serve.py
"""

import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from rig import BROOD, Connection, Json, milliseconds

WARM_UP = 50
ROUNDS = 500
CONFIG = "model = 'test/m'\n[providers.test]\napi = 'scripted'\nturns = [{ text = 'Done.' }]\n"


def measure(server: subprocess.Popen[bytes], home: Path) -> None:
    def send(message: Json) -> None:
        assert server.stdin
        os.write(server.stdin.fileno(), json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")

    def request(method: str, params: Json) -> Json:
        assert server.stdout
        send({"id": 1, "method": method, "params": params})
        while "id" not in (message := json.loads(server.stdout.readline())):
            pass
        return message["result"]

    client = {"name": "bench", "version": "1"}
    request(
        "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    )
    send({"method": "notifications/initialized"})
    bare = Connection(str(next(path for path in home.rglob("*") if path.is_socket())))
    spawn = bare.call("session/open", {"cwd": str(home / "project")}) | {"prompt": "go"}

    def over_socket() -> None:
        assert bare.call("run/wait", bare.call("run/spawn", spawn))["text"] == "Done."

    def over_mcp(meta: Json) -> None:
        result = request(
            "tools/call", {"name": "agent", "arguments": {"prompt": "go"}, "_meta": meta}
        )
        assert result["content"][0]["text"].startswith("Done.")

    ways: dict[str, Callable[[], None]] = {
        "bare socket": over_socket,
        "mcp serve": lambda: over_mcp({}),
        "with progress": lambda: over_mcp({"progressToken": 1}),
    }
    times: dict[str, list[float]] = {way: [] for way in ways}
    for number in range(WARM_UP + ROUNDS):
        for way in sorted(ways, reverse=number % 2 == 1):
            times[way].append(milliseconds(ways[way]))
    for way in ways:
        p10, median, p90 = statistics.quantiles(times[way][WARM_UP:], n=10)[::4]
        print(f"{way:14} p10 {p10:.2f}  median {median:.2f}  p90 {p90:.2f} ms")


with tempfile.TemporaryDirectory() as scratch:
    home = Path(scratch)
    for folder in ("brood", "project"):
        (home / folder).mkdir(0o700)
    (home / "brood/config.toml").write_text(CONFIG)
    env = {"HOME": scratch, "XDG_RUNTIME_DIR": scratch, "BROOD_HOME": f"{scratch}/brood"}
    with subprocess.Popen(
        [BROOD, "mcp", "serve"],
        env=env,
        cwd=home / "project",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as server:
        measure(server, home)
