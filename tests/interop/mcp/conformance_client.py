"""The client that the conformance suite drives: brood, and a person who does as brood advises."""

import json
import os
import re
import sys
import tempfile
import urllib.request
from pathlib import Path

from world import Json, World, default_answer, text

MAX_LOGINS = 3
SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
GIVEN = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))


def log_in(world: World, *flags: str) -> None:
    with world.start("mcp", "login", "s", *flags) as login:
        for url in login.stdout or []:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url.strip()).close()
    if login.returncode != 0:
        sys.exit("the login failed")


def use(world: World) -> str:
    """Calls each tool, and gives all that went wrong."""
    _, events = world.run()
    if notices := [event["text"] for event in events if event.get("type") == "run/notice"]:
        return "\n".join(notices)
    calls = [(f"mcp__s__{tool['name']}", {"a": 2, "b": 3}) for tool in world.test()["tools"]]
    outputs = world.run_attended(default_answer, *calls)
    return "\n".join(text(output) for output in outputs if output["isError"])


def main(root: Path) -> str:
    oauth: Json = {"clientId": GIVEN.get("client_id"), "clientSecret": GIVEN.get("client_secret")}
    if SCENARIO == "auth/basic-cimd":
        oauth["clientMetadataUrl"] = "https://conformance-test.local/client-metadata.json"
    world = World(root, {"url": sys.argv[-1], "oauth": oauth})
    problem = use(world)
    for _ in range(MAX_LOGINS):
        if not (advice := re.search(r"`brood mcp login s(?: --access '(.*?)')?`", problem)):
            break
        log_in(world, *(["--access", advice[1]] if advice[1] else []))
        problem = use(world)
    return problem or "worked"


with tempfile.TemporaryDirectory() as scratch:
    print(main(Path(scratch)))
