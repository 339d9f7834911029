"""One supervisor's memory and CPU for each of many Pods, which are 50 ms away.

cargo build --release && python3 tests/bench/cluster_links.py [LINKS]

The cluster is simulated on loopback, without TLS. Each Pod speaks the real protocol, answers at
once and has no processes. The supervisor's own work is real, and so is each run's worktree.
"""

import asyncio
import base64
import hashlib
import json
import os
import resource
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from multiprocessing import Process
from pathlib import Path

from rig import Rig, call, scripted

ROUND_TRIP_SECONDS = 0.05
CALLS = 10
IDLE_SECONDS = 20

WEBSOCKET_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
RUNNING = {"status": {"containerStatuses": [{"name": "brood", "state": {"running": {}}}]}}

# yamux: version, type, flags, stream and length.
HEADER = struct.Struct(">BBHII")
DATA, PING = 0, 2
SYN, ACK, FIN = 1, 2, 4
HEARTBEAT, FILES, KEEPER, LINK = 1, 3, 5, 7

# In bincode, a variant is its place in its enum.
EMPTY_PARCEL, STARTED, CLEAN = b"\0\0\0", b"\1\1", b"\x09"

READY, NEXT_TURN = b"\1", b"\3"
OUTPUT = b"\7\0\0\0"


class Pod:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.writer = writer
        self.frames: dict[int, int] = defaultdict(int)
        self.unread: dict[int, bytes] = {}

    def send(self, kind: int, flags: int, stream: int, length: int, body: bytes = b"") -> None:
        message = b"\1" + HEADER.pack(0, kind, flags, stream, length) + body
        delayed = bytes([0x82, len(message)]) + message
        asyncio.get_running_loop().call_later(ROUND_TRIP_SECONDS, self.writer.write, delayed)

    def say(self, stream: int, *frames: bytes) -> None:
        body = b"".join(struct.pack("<I", len(it)) + it for it in frames)
        self.send(DATA, 0, stream, len(body), body)

    def take(self, kind: int, flags: int, stream: int, length: int, body: bytes) -> None:
        if kind == PING:
            if flags & SYN:
                self.send(PING, ACK, 0, length)
        elif stream == HEARTBEAT:
            self.send(DATA, ACK if flags & SYN else 0, stream, len(body), body)
        elif flags & SYN:
            self.unread[stream] = body[1:]
            self.send(DATA, ACK, stream, 0)
        elif flags & FIN and stream == KEEPER:
            self.say(KEEPER, CLEAN)
            self.send(DATA, FIN, KEEPER, 0)
        # Only a pack follows the first frame about files.
        elif stream != FILES or not self.frames[FILES]:
            self.unread[stream] += body
            while len(rest := self.unread[stream]) >= (
                end := 4 + int.from_bytes(rest[:4], "little")
            ):
                self.unread[stream] = rest[end:] if stream != FILES else b""
                self.frames[stream] += 1
                self.answer(stream, rest[4])

    def answer(self, stream: int, variant: int) -> None:
        if stream == LINK:
            self.say(LINK, *[[], [READY, NEXT_TURN], [], [OUTPUT, NEXT_TURN]][variant])
        else:
            self.say(stream, EMPTY_PARCEL if stream == FILES else STARTED)

    async def listen(self, reader: asyncio.StreamReader) -> None:
        data = b""
        while True:
            opcode, length = await reader.readexactly(2)
            if (length := length & 0x7F) >= 126:
                length = int.from_bytes(await reader.readexactly(2 if length == 126 else 8))
            mask = await reader.readexactly(4) * (length // 4 + 1)
            masked = int.from_bytes(await reader.readexactly(length))
            if opcode == 0x82:
                data += (masked ^ int.from_bytes(mask[:length])).to_bytes(length)[1:]
            while len(data) >= HEADER.size:
                _, kind, flags, stream, length = HEADER.unpack_from(data)
                if len(data) < (end := HEADER.size + (length if kind == DATA else 0)):
                    break
                self.take(kind, flags, stream, length, data[HEADER.size : end])
                data = data[end:]


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            request, *lines = (await reader.readuntil(b"\r\n\r\n")).strip().split(b"\r\n")
            headers = dict(line.split(b": ", 1) for line in lines)
            await reader.readexactly(int(headers.get(b"content-length", 0)))
            await asyncio.sleep(ROUND_TRIP_SECONDS)
            if key := headers.get(b"sec-websocket-key"):
                accept = base64.b64encode(hashlib.sha1(key + WEBSOCKET_GUID).digest())
                writer.write(
                    b"HTTP/1.1 101 Switching\r\nconnection: Upgrade\r\nupgrade: websocket\r\n"
                    b"sec-websocket-protocol: v5.channel.k8s.io\r\n"
                    b"sec-websocket-accept: %s\r\n\r\n" % accept
                )
                await Pod(writer).listen(reader)
            answer = {"type": "ADDED", "object": RUNNING} if b"watch" in request else RUNNING
            body = json.dumps(answer).encode() + b"\n"
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
    writer.close()


async def cluster(listener: socket.socket) -> None:
    await (await asyncio.start_server(serve, sock=listener, backlog=4096)).serve_forever()


def usage(rig: Rig) -> tuple[float, float]:
    """The supervisor's own kB and ms of CPU."""
    process = Path(f"/proc/{rig.process.pid}")
    memory = (process / "status").read_text().split("RssAnon:")[1].split()[0]
    ticks = (process / "stat").read_text().split()[13:15]
    return int(memory), sum(map(int, ticks)) * 1000 / os.sysconf("SC_CLK_TCK")


def start(rig: Rig, count: int) -> None:
    """Returns when each run has made its calls, and waits for its model."""
    for first in range(0, count, 20):
        order = rig.session | {"prompt": "go", "role": "explore", "cluster": "far"}
        for run in [rig.host.call("run/spawn", order) for _ in range(min(20, count - first))]:
            while (now := rig.host.call("run/get", run))["usage"]["own"]["requests"] < CALLS:
                assert now["state"] != "ended", now
                time.sleep(0.2)


def main() -> None:
    links = int(sys.argv[1]) if sys.argv[1:] else 1000
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    listener = socket.create_server(("127.0.0.1", 0))
    Process(target=lambda: asyncio.run(cluster(listener)), daemon=True).start()
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project:
        commit = "git -c user.name=A -c user.email=a@example.com commit -qm First"
        line = f"git init -q && echo text > file && git add . && {commit}"
        subprocess.run(line, shell=True, cwd=project, env={"HOME": home}, check=True)
        server = {"server": f"http://127.0.0.1:{listener.getsockname()[1]}"}
        kubeconfig = {
            "clusters": [{"name": "far", "cluster": server}],
            "contexts": [{"name": "far", "context": {"cluster": "far"}}],
        }
        Path(home, "brood").mkdir()
        Path(home, "brood/kubeconfig").write_text(json.dumps(kubeconfig))
        Path(home, "brood/config.toml").write_text(
            f"[limits]\nmax_running = {links + 1}\n"
            "[clusters.far]\nimage = 'none'\nkubeconfig = 'kubeconfig'\ncontext = 'far'\n"
        )
        turns = [call("ls", path=str(it)) for it in range(CALLS)]
        rig = Rig(home, project, scripted({"go": [*turns, {"hang": True}]}))
        try:
            start(rig, 1)
            memory, cpu = usage(rig)
            start(rig, links)
            busy = usage(rig)[1]
            time.sleep(IDLE_SECONDS)
            held, idle = usage(rig)
        finally:
            rig.stop()
    print(f"each of {links} links: {(held - memory) / links:.0f} kB")
    print(f"its start and {CALLS} calls: {(busy - cpu) / links:.1f} ms of CPU")
    print(f"while idle: {(idle - busy) / links / IDLE_SECONDS * 1000:.0f} µs of CPU a second")


if __name__ == "__main__":
    main()
