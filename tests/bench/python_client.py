"""Times a warm delegation through the Python client, and in turn over the bare socket.

pip install ./protocol/python
BROOD_BIN=target/release/brood python tests/bench/python_client.py
"""

import asyncio
import json
import os
import statistics
import tempfile
import time
from typing import Any

import brood

WARM_UP = 50
ROUNDS = 500
SETTINGS = {
    "providers": {"test": {"api": "scripted", "turns": [{"text": "Done."}]}},
    "model": "test/any",
}


async def measure(client: brood.Client, cwd: str) -> None:
    session = await client.open(cwd, settings=SETTINGS)
    reader, writer = await asyncio.open_unix_connection(client.socket)

    async def bare(method: str, params: object) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        writer.write(json.dumps(request).encode() + b"\n")
        return json.loads(await reader.readline())["result"]

    spawn = await bare("session/open", {"cwd": cwd, "settings": SETTINGS}) | {"prompt": "go"}
    times: dict[str, list[float]] = {"bare socket": [], "client": []}
    cpu_ms = dict.fromkeys(times, 0.0)
    for number in range(-WARM_UP, ROUNDS):
        for way in sorted(times, reverse=number % 2 == 1):
            cpu, start = time.process_time(), time.perf_counter()
            if way == "client":
                result = await session.run("go")
            else:
                result = await bare("run/wait", await bare("run/spawn", spawn))
            assert result["text"] == "Done."
            if number >= 0:
                times[way].append((time.perf_counter() - start) * 1000)
                cpu_ms[way] += (time.process_time() - cpu) * 1000 / ROUNDS
    writer.close()
    for way in times:
        p10, median, p90 = statistics.quantiles(times[way], n=10)[::4]
        spread = f"p10 {p10:.2f}  median {median:.2f}  p90 {p90:.2f}"
        print(f"{way:12} {spread}  the host's mean CPU {cpu_ms[way]:.2f} ms")


async def main() -> None:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project:
        env = {"PATH": os.environ["PATH"], "HOME": home, "XDG_RUNTIME_DIR": home}
        async with brood.launch(os.environ.get("BROOD_BIN"), env=env) as client:
            await measure(client, project)


asyncio.run(main())
