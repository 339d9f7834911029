"""A sidecar in a scratch home, a bare connection to it, and a loopback model."""

import io
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import Process
from pathlib import Path
from typing import Any

BROOD = os.path.abspath(os.environ.get("BROOD_BIN", "target/release/brood"))
Json = Any


class Connection:
    def __init__(self, path: str) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(path)
        self.lines = io.BufferedReader(socket.SocketIO(self.socket, "rb"), 1 << 20)

    def send(self, method: str, params: Json) -> None:
        self.socket.sendall(
            json.dumps({"id": 1, "method": method, "params": params}).encode() + b"\n"
        )

    def call(self, method: str, params: Json) -> Json:
        self.send(method, params)
        while "id" not in (message := json.loads(self.lines.readline())):
            pass
        assert "result" in message, message
        return message["result"]


class Rig:
    def __init__(self, home: str, cwd: str, settings: Json, *flags: str) -> None:
        self.home = Path(home)
        self.env = {"PATH": os.environ["PATH"], "HOME": home, "BROOD_HOME": f"{home}/brood"}
        self.process = subprocess.Popen(
            [BROOD, "serve", "--sidecar", *flags],
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.process.stdout
        self.path = json.loads(self.process.stdout.readline())["socket"]
        self.host = Connection(self.path)
        self.session = self.host.call("session/open", {"cwd": cwd, "settings": settings})

    def command(self, *words: str) -> None:
        subprocess.run(
            [BROOD, *words], env=self.env, cwd=self.home, capture_output=True, check=True
        )

    def spawn(self, prompt: str) -> Json:
        return self.host.call("run/spawn", self.session | {"prompt": prompt})

    def run(self, prompt: str) -> Json:
        result = self.host.call("run/wait", self.spawn(prompt))
        assert result["status"] == "completed", result
        return result

    def stop(self) -> None:
        if self.process.returncode is None:
            self.process.communicate()

    def subscribe(self) -> Connection:
        subscriber = Connection(self.path)
        subscriber.call("events/subscribe", self.session)
        return subscriber


@contextmanager
def rig(settings: Json, cwd: str | None = None, *flags: str) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project:
        made = Rig(home, cwd or project, settings, *flags)
        try:
            yield made
        finally:
            made.stop()


def scripted(scripts: dict[str, list[Json]], **limits: int) -> Json:
    listed = [{"match": text, "turns": turns} for text, turns in scripts.items()]
    provider = {"api": "scripted", "scripts": listed, "maxRequests": 2000}
    return {"model": "test/m", "providers": {"test": provider}, "limits": limits}


def call(name: str, **arguments: Json) -> Json:
    return {"calls": [{"name": name, "arguments": arguments}]}


def chunk(delta: Json, finish: str | None = None) -> bytes:
    return (
        b"data: %s\n\n"
        % json.dumps({"choices": [{"delta": delta, "finish_reason": finish}]}).encode()
    )


@contextmanager
def model(answer: Callable[[bytes], Iterable[bytes]]) -> Iterator[Json]:
    """A chat completions server, in a process of its own. Gives its provider's settings."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            """It has no list of models."""
            self.wfile.write(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")

        def do_POST(self) -> None:
            parts = answer(self.rfile.read(int(self.headers["content-length"])))
            self.wfile.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
            for part in parts:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
            self.wfile.write(b"0\r\n\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        process = Process(target=server.serve_forever)
        process.start()
        try:
            yield {"api": "openai-chat", "baseUrl": f"http://127.0.0.1:{server.server_port}/v1"}
        finally:
            process.kill()


def milliseconds(work: Callable[[], object], rounds: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1000)
    return sorted(times)[rounds // 2]
