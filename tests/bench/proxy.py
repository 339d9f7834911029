"""What the proxy adds to a connection and takes from a download, beside `--network`.

cargo build --release && python3 tests/bench/proxy.py
"""

import os
import socket
import ssl
import subprocess
import tempfile
import time
from multiprocessing import Process
from statistics import median

from rig import call, rig, scripted

CONNECTIONS, DOWNLOADS, PASSES = 300, 3, 3
CHUNK = bytes(1 << 20)
GIGABIT_BYTES = 125e6


def serve(listener: socket.socket, tls: ssl.SSLContext | None) -> None:
    while True:
        stream = listener.accept()[0]
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with tls.wrap_socket(stream, server_side=True) if tls else stream as stream:
            request, began = stream.recv(4096), time.monotonic()
            is_paced = b"/paced" in request
            chunks = 512 if b"/large" in request else 64 if is_paced else 0
            head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
            stream.sendall(head % (chunks * len(CHUNK)))
            for sent in range(chunks):
                if is_paced:
                    time.sleep(max(0, began + sent * len(CHUNK) / GIGABIT_BYTES - time.monotonic()))
                stream.sendall(CHUNK)


def start(tls: ssl.SSLContext | None) -> str:
    listener = socket.create_server(("127.0.0.1", 0))
    Process(target=serve, args=(listener, tls), daemon=True).start()
    return f"127.0.0.1:{listener.getsockname()[1]}"


def seconds(flags: list[str], curl: str) -> float:
    command = f"curl -fsSk --noproxy '' -w '%{{stderr}}%{{time_total}}\\n' {curl} > /dev/null"
    turns = [call("bash", command=command), {"text": "{{results}}"}]
    with rig(scripted({"": turns}), None, *flags) as made:
        return median(map(float, made.run("go")["text"].split()))


with tempfile.TemporaryDirectory() as keys:
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -keyout key -out cert"
    subprocess.run(request.split(), cwd=keys, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(os.path.join(keys, "cert"), os.path.join(keys, "key"))
plain, secure = start(None), start(context)
listed = ["--allow-host", plain, "--allow-host", secure]

for name, arguments in {
    "a connection, plain": f"'http://{plain}/[1-{CONNECTIONS}]'",
    "a connection, tunnelled": f"--proxytunnel 'http://{plain}/[1-{CONNECTIONS}]'",
    "512 MiB over HTTPS": f"'https://{secure}/large[1-{DOWNLOADS}]'",
    "512 MiB over HTTP": f"'http://{plain}/large[1-{DOWNLOADS}]'",
    "512 MiB by a listed port of localhost": f"--noproxy '*' 'http://{plain}/large[1-{DOWNLOADS}]'",
    "64 MiB over HTTPS at 1 Gbit/s": f"'https://{secure}/paced[1-{DOWNLOADS}]'",
    "64 MiB over HTTP at 1 Gbit/s": f"'http://{plain}/paced[1-{DOWNLOADS}]'",
}.items():
    pairs = [(seconds(["--network"], arguments), seconds(listed, arguments)) for _ in range(PASSES)]
    direct, proxied = (median(times) * 1000 for times in zip(*pairs, strict=True))
    print(f"{name}: {direct:.2f} ms direct, {proxied:.2f} ms by proxy ({direct / proxied:.0%})")
