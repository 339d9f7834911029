"""A developer with a repository, a scripted model, and the shipped Role in a namespace."""

import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from ssl import SSLContext
from typing import Any

from node import API_PORT, BROOD, kubeconfig, succeeds, until

Json = Any
STATE = Path(os.environ["KUBECONFIG"]).parent
SHIPPED = Path(__file__).resolve().parents[2] / "examples/cluster"


def kubectl(line: str, stdin: str | None = None) -> str:
    return subprocess.check_output(["kubectl", *line.split()], input=stdin, text=True)


def call(name: str, **arguments: Json) -> Json:
    return {"calls": [{"name": name, "arguments": arguments}]}


def bash(command: str) -> Json:
    return call("bash", command=command)


def toml(value: Json) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


def chat_reply(delta: Json) -> str:
    chunk = {"choices": [{"delta": delta, "finish_reason": "stop"}]}
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"


def is_running(marker: int) -> bool:
    return pid_of(marker) > 0


def pid_of(marker: int) -> int:
    """Of the `sleep MARKER` in any Pod, or else 0. The node's processes are all in view."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cmdline").read_bytes() == b"sleep\0%d\0" % marker:
                return int(process.name)
    return 0


RESULTS = {"text": "{{results}}"}
AGENT = {
    "command": ["python3", "-S", "/usr/lib/agent.py", "turns.json"],
    "env": {"MY_URL": "${BROOD_GATEWAY_URL}", "MY_KEY": "${BROOD_GATEWAY_KEY}"},
}


class User:
    def __init__(self, home: Path) -> None:
        self.home, self.project = home, home / "project"
        self.namespace = f"test-{os.urandom(4).hex()}"
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(home), "TZ": "Laptop/Zone"}
        self.config: Json = {"model": "test/m", "clusters": {}}
        self.scripts: list[Json] = []
        self.log_in("developer")
        self.cluster("test")
        self.write("~/.gitconfig", "[user]\nname = A Developer\nemail = developer@example.com\n")
        self.write("README", "one\n")
        self.sh("git init -qb main && git add . && git commit -qm First")

        kubectl(f"create namespace {self.namespace}")
        kubectl(f"label namespace {self.namespace} pod-security.kubernetes.io/enforce=restricted")
        self.kubectl(f"create -f {SHIPPED}/role.yaml -f {SHIPPED}/network-policy.yaml")
        self.kubectl("create rolebinding brood --role brood --user developer")
        until("an account", lambda: succeeds(f"kubectl -n {self.namespace} get sa default"))

    def log_in(self, name: str, port: int = API_PORT) -> None:
        self.write("~/.kube/config", kubeconfig(STATE, name, port))

    def cluster(self, name: str, image: str = "dev", **more: Json) -> None:
        where = {"image": f"localhost/{image}:1", "namespace": self.namespace}
        self.config["clusters"][name] = where | more
        self.save()

    def script(self, match: str, *turns: Json) -> None:
        self.scripts.append({"match": match, "turns": list(turns)})
        self.save()

    def runner(self, *turns: str, **keys: Json) -> None:
        """Adds the runner `mine`. Each turn is a program for `tests/e2e/runners/agent.py`."""
        self.config["runners"] = {"mine": AGENT | keys}
        self.script("unused", {"text": "unused"})
        self.cluster("test", "agent")
        self.write("turns.json", json.dumps(turns))

    def use_model(self, port: int, **keys: str) -> None:
        """In place of the scripts."""
        provider = {"api": "openai-chat", "base_url": f"http://127.0.0.1:{port}/v1"}
        self.config["providers"] = {"test": provider | keys}
        self.save()

    def save(self) -> None:
        model = {"providers": {"test": {"api": "scripted", "scripts": self.scripts}}}
        lines = [f"{key} = {toml(value)}\n" for key, value in (model | self.config).items()]
        self.write("~/.config/brood/config.toml", "".join(lines))

    def role(self, name: str, keys: str) -> None:
        text = f"---\ndescription: A role.\n{keys}\n---\nYou are the {name}.\n"
        self.write(f"~/.config/brood/roles/{name}.md", text)

    def write(self, name: str, text: str) -> Path:
        path = self.home / name[2:] if name.startswith("~/") else self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def read(self, name: str) -> str:
        return (self.project / name).read_text()

    def notices(self) -> str:
        return (self.home / "stderr").read_text()

    def sh(self, line: str) -> str:
        return subprocess.check_output(line, shell=True, cwd=self.project, env=self.env, text=True)

    def kubectl(self, line: str, stdin: str | None = None) -> str:
        return kubectl(f"-n {self.namespace} {line}", stdin)

    def pods(self) -> list[Json]:
        return list(json.loads(self.kubectl("get pods -o json"))["items"])

    @contextmanager
    def start(self, *args: str, stdin: str = "") -> Iterator["subprocess.Popen[str]"]:
        """The command gets SIGKILL when the block is left."""
        with (
            open(self.write("~/stdin", stdin)) as given,
            open(self.home / "stderr", "a") as stderr,
            subprocess.Popen(
                [BROOD, *args],
                cwd=self.project,
                env=self.env,
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if not {"--json", "batch"} & {*args} else stderr,
                text=True,
            ) as process,
        ):
            try:
                yield process
            finally:
                process.kill()

    def brood(self, *args: str, stdin: str = "") -> str:
        with self.start(*args, stdin=stdin) as process:
            return process.communicate(timeout=150)[0]

    def json(self, *args: str) -> Json:
        return json.loads(self.brood(*args, "--json"))

    def run(self, *args: str) -> Json:
        """A run on the cluster, which must complete."""
        return completed(self.json("run", "--cluster", "test", *args))


@contextmanager
def serving(answer: Callable[[str, Json], str], tls: SSLContext | None = None) -> Iterator[int]:
    """Gives a port on loopback. `answer` gets each POST's `Authorization` and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            reply = answer(self.headers.get("authorization", ""), body)
            self.send_response(200)
            is_stream = reply.startswith("data:")
            self.send_header(
                "content-type", "text/event-stream" if is_stream else "application/json"
            )
            self.end_headers()
            self.wfile.write(reply.encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def result_of(process: "subprocess.Popen[str]") -> Json:
    return json.loads(process.communicate(timeout=150)[0])


def completed(result: Json) -> Json:
    assert result.get("status") == "completed", result
    return result


@contextmanager
def user() -> Iterator[User]:
    """It fails if a Pod is left."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
        made = User(Path(home))
        try:
            yield made
            assert not made.pods(), made.kubectl("get pods")
            assert not list(made.home.glob(".local/state/brood/pods/*"))
        finally:
            made.kubectl("delete pods --all --wait=false")
