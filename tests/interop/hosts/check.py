"""Real tools fetch through a list of hosts. `.ci/suites/hosts` gives this its own namespaces."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from registries import ADDRESS, NAMES, certify, publish, serve, serve_proxy, write

ROOT = Path(sys.argv[1])
BROOD = os.environ["BROOD_BIN"]
PRIVATE = "10.0.0.5"

PIP = "python3 -m pip install -q --no-input -t lib -i https://pypi.plums.test/simple plum"
NPM = "--registry https://npm.plums.test/npm/ plum && test -f node_modules/plum/package.json"
TOOLS = {
    "curl": "curl -fsS https://files.plums.test/page.html | grep Plums",
    "git": "git clone -q https://git.plums.test/plum/.git && grep ripe plum/plum",
    "pip": f"{PIP} && test -f lib/plum.py",
    "uv": "uv pip install --target lib -i https://pypi.plums.test/simple plum && ls lib/plum.py",
    "npm": f"echo {{}} > package.json && npm install --no-audit {NPM}",
    "pnpm": f"echo {{}} > package.json && pnpm add {NPM}",
    "cargo": """export CARGO_REGISTRIES_OWN_INDEX=sparse+https://crates.plums.test/index/ &&
        cargo init -q --vcs none --name app && cargo add --registry own plum && cargo fetch""",
    "go": """go mod init app &&
        GOFLAGS=-modcacherw GOSUMDB=off GOPROXY=https://go.plums.test \
        go mod download plums.test/plum@v1.0.0""",
}
TRUST = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "CARGO_HTTP_CAINFO",
]
NO_NAMESPACES = 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'
MACHINES = {
    "with namespaces": [],
    "without namespaces": ["unshare", "--map-root-user", "sh", "-c", NO_NAMESPACES, "sh"],
}


def start(machine: list[str], call: dict[str, Any], words: list[str], proxy: str = "") -> Any:
    """brood in a new home and project, with a model that makes one call and repeats its result."""
    home = Path(tempfile.mkdtemp(dir=ROOT))
    turns = [{"calls": [call]}, {"text": "{{results}}"}]
    write(home / "brood/script.json", json.dumps({"scripts": [{"match": "", "turns": turns}]}))
    config = f"""model = "test/any"
        providers.test = {{ api = "scripted", script = "script.json" }}
        sandbox = {{ env = {TRUST}, read = ["{ROOT}/tls"] }}"""
    write(home / "brood/config.toml", config)
    (home / "project").mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "BROOD_HOME": f"{home}/brood"}
    env |= dict.fromkeys(TRUST, f"{ROOT}/tls/ca.pem") | ({"https_proxy": proxy} if proxy else {})
    pipe = subprocess.PIPE
    command = [*machine, BROOD, *words]
    process = subprocess.Popen(command, cwd=home / "project", env=env, stdin=pipe, stdout=pipe)
    return process, home / "project"


def bash(command: str) -> dict[str, Any]:
    return {"name": "bash", "arguments": {"command": f"{command} && echo PASSED"}}


def fetch(url: str) -> dict[str, Any]:
    return {"name": "web_fetch", "arguments": {"url": url}}


def sees(machine: list[str], call: dict[str, Any], host: str, proxy: str = "") -> str:
    process, _ = start(machine, call, ["run", "--events", "--allow-host", host, "go"], proxy)
    return str(json.loads(process.communicate()[0].splitlines()[-1])["text"])


def approving(machine: list[str], call: dict[str, Any], decision: str) -> tuple[list[Any], str]:
    """What a person is asked, and what the model then sees."""
    process, project = start(machine, call, ["serve", "--sidecar"])
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(json.loads(process.stdout.readline())["socket"])
    lines, asked = connection.makefile(), []

    def send(method: str, params: dict[str, Any]) -> None:
        connection.sendall(
            json.dumps({"id": 1, "method": method, "params": params}).encode() + b"\n"
        )

    send("session/open", {"cwd": str(project), "attended": True})
    session = json.loads(lines.readline())["result"]
    send("events/subscribe", session)
    lines.readline()
    send("run/spawn", session | {"prompt": "go"})
    while (event := json.loads(lines.readline()).get("params", {})).get("type") != "run/ended":
        if event.get("type") == "approval/requested":
            asked.append(event["approval"]["arguments"])
            send("approval/decide", {"approvalId": event["approvalId"], "decision": decision})
    process.communicate()
    return asked, event["result"]["text"]


def expect(what: str, seen: str, part: str) -> None:
    assert part in seen, f"{what}: expected {part!r} in:\n{seen}"
    print("ok:", what, flush=True)


def main() -> None:
    assert socket.if_nameindex() == [(1, "lo")], "run this through .ci/suites/hosts"
    write(ROOT / "hosts", f"{ADDRESS} {' '.join(NAMES)}\n{PRIVATE} inside.plums.test\n")
    network = f"""ip link set lo up && ip address add {ADDRESS} dev lo &&
        ip address add {PRIVATE} dev lo && mount --bind hosts /etc/hosts && mkdir tls"""
    subprocess.run(network, shell=True, cwd=ROOT, check=True)
    certify(ROOT / "tls")
    publish(ROOT / "site")
    serve(ROOT / "site", ROOT / "tls")
    tunnels: list[str] = []
    proxy = serve_proxy(tunnels)
    everyone, page = "*.plums.test", fetch("https://files.plums.test/page.html")
    inside = bash("curl -fsSk https://inside.plums.test/page.html")

    for name, machine in MACHINES.items():
        for tool, command in TOOLS.items():
            expect(f"{tool}, {name}", sees(machine, bash(command), everyone), "PASSED")
        seen = sees(machine, bash(TOOLS["pip"].replace("-q", "--retries 0")), "pypi.plums.test")
        expect(f"an unlisted host, {name}", seen, "--allow-host files.plums.test")
        direct = bash(f"! curl -sk --noproxy '*' https://{ADDRESS}/")
        expect(f"no direct way, {name}", sees(machine, direct, ADDRESS), "PASSED")
        for tool in ["pip", "cargo"]:
            asked, seen = approving(machine, bash(TOOLS[tool]), "allow-once")
            assert len(asked) == 2 and asked[1] == {"host": "files.plums.test"}, (asked, seen)
            expect(f"{tool} approved as it runs, {name}", seen, "PASSED")

    for tool, call in [*((tool, bash(it)) for tool, it in TOOLS.items()), ("web_fetch", page)]:
        tunnels.clear()
        seen = sees([], call, everyone, proxy)
        assert tunnels, (tool, seen)
        expect(f"{tool}, by the user's proxy", seen, "# Plums" if call is page else "PASSED")
    expect("web_fetch", sees([], page, everyone), "# Plums")

    for by in ["", proxy]:
        expect("a wildcard's private address", sees([], inside, everyone, by), "private or local")
    expect("a listed name's private address", sees([], inside, "inside.plums.test"), "PASSED")
    asked, seen = approving([], inside, "allow-once")
    assert asked[1] == {"host": PRIVATE, "privateAddressOf": "inside.plums.test"}, asked
    expect("an approved name's private address", seen, "PASSED")


main()
