"""What brood adds to a runner's start, and to each of its model requests.

cargo build --release && python3 tests/bench/runner.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from rig import Json, Rig, chunk, model

ROUNDS = 21

# Its answer is when it got its prompt, and its median time for a request of each size.
AGENT = """
import http.client, json, os, sys, time
from urllib.parse import urlsplit

def request_time(size):
    url = urlsplit(os.environ["URL"])
    server, times = http.client.HTTPConnection(url.netloc), []
    body = json.dumps({"model": "m", "stream": True, "messages": "x" * size}).encode()
    headers = {"authorization": "Bearer " + os.environ["KEY"]}
    for _ in range(21):
        start = time.time()
        server.request("POST", url.path + "/chat/completions", body, headers)
        assert b"hello" in server.getresponse().read()
        times.append(time.time() - start)
    return sorted(times)[10]

for asked in map(json.loads, sys.stdin):
    result = {"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"}
    if asked["method"] == "session/prompt":
        text = json.dumps([time.time(), request_time(20_000), request_time(400_000)])
        update = {"sessionUpdate": "agent_message_chunk", "content": {"text": text}}
        print(json.dumps({"method": "session/update", "params": {"update": update}}))
    print(json.dumps({"id": asked["id"], "result": result}), flush=True)
"""


def alone(command: list[str], url: str) -> str:
    prompt = json.dumps({"id": 1, "method": "session/prompt"})
    printed = subprocess.check_output(
        command, input=prompt, env={"URL": url, "KEY": "none"}, text=True
    )
    update: Json = json.loads(printed.splitlines()[0])["params"]["update"]
    return str(update["content"]["text"])


def main() -> None:
    reply = [chunk({"content": "hello"}), chunk({}, "stop"), b"data: [DONE]\n\n"]
    with (
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryDirectory() as project,
        model(lambda _: reply) as provider,
    ):
        Path(home, "agent.py").write_text(AGENT)
        command = [sys.executable, f"{home}/agent.py"]
        Path(home, "brood").mkdir()
        Path(home, "brood/config.toml").write_text(
            f"[runners.bare]\ncommand = {json.dumps(command)}\n"
            "env = { URL = '${BROOD_GATEWAY_URL}', KEY = '${BROOD_GATEWAY_KEY}' }\n"
        )
        rig = Rig(home, project, {"model": "test/m", "providers": {"test": provider}})

        def supervised() -> str:
            run = rig.host.call("run/spawn", rig.session | {"prompt": "go", "runner": "bare"})
            return str(rig.host.call("run/wait", run)["text"])

        ways = [lambda: alone(command, provider["baseUrl"]), supervised]
        samples: list[list[list[float]]] = [[], []]
        for _ in range(ROUNDS):
            for way, taken in zip(ways, samples, strict=True):
                start = time.time()
                prompted, *requests = json.loads(way())
                taken.append([prompted - start, *requests])
        rig.stop()
    for column, name in enumerate(["start", "a request of 20 kB", "a request of 400 kB"]):
        without, under = (median(it[column] for it in taken) * 1000 for taken in samples)
        print(f"{name}: {without:.2f} ms alone, and brood adds {under - without:.2f} ms")


if __name__ == "__main__":
    main()
