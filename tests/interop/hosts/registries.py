"""One package called `plum` for each tool, a web server for them, and a user's own proxy."""

import hashlib
import io
import json
import socket
import ssl
import subprocess
import tarfile
import threading
import zipfile
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# A documentation address, which brood counts as public. Here it is on the loopback device.
ADDRESS = "203.0.113.10"
NAMES = [f"{name}.plums.test" for name in ["pypi", "npm", "crates", "go", "git", "files"]]


def write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def zipped(files: dict[str, str]) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def tarred(files: dict[str, str]) -> bytes:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def publish(site: Path) -> None:
    """Each index is on a host of its own, and sends the tool to `files` for the package."""
    files = "https://files.plums.test"
    write(site / "page.html", "<h1>Plums</h1>")

    wheel, info = "plum-1.0-py3-none-any.whl", "plum-1.0.dist-info"
    contents = {
        "plum.py": "",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: plum\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    write(site / wheel, zipped(contents))
    write(site / "simple/plum/index.html", f'<a href="{files}/{wheel}">{wheel}</a>')

    package = {"name": "plum", "version": "1.0.0"}
    tarball = tarred({"package/package.json": json.dumps(package)})
    write(site / "plum.tgz", tarball)
    dist = {"tarball": f"{files}/plum.tgz", "shasum": hashlib.sha1(tarball).hexdigest()}
    versions = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package | {"dist": dist}}}
    write(site / "npm/plum", json.dumps(package | versions))

    manifest = '[package]\nname = "plum"\nversion = "1.0.0"\n'
    crate = tarred({"plum-1.0.0/Cargo.toml": manifest, "plum-1.0.0/src/lib.rs": ""})
    write(site / "plum.crate", crate)
    write(site / "index/config.json", json.dumps({"dl": files + "/{crate}.crate"}))
    digest = hashlib.sha256(crate).hexdigest()
    entry = {"name": "plum", "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
    write(site / "index/pl/um/plum", json.dumps(entry))

    module, declaration = site / "plums.test/plum/@v", "module plums.test/plum\n"
    write(module / "v1.0.0.info", '{"Version": "v1.0.0"}')
    write(module / "v1.0.0.mod", declaration)
    write(module / "v1.0.0.zip", zipped({"plums.test/plum@v1.0.0/go.mod": declaration}))

    repository = """git init -q plum && cd plum && echo ripe > plum && git add plum &&
        git -c user.name=a -c user.email=a@plums.test commit -qm plum && git update-server-info"""
    subprocess.run(repository, shell=True, cwd=site, check=True)


def certify(directory: Path) -> None:
    """Makes `ca.pem`, and `site.pem` and `site.key` for all the names."""
    new = "openssl req -x509 -newkey rsa:2048 -nodes -days 2"
    names = ",".join(f"DNS:{name}" for name in NAMES)
    script = f"""{new} -subj /CN=ca -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign &&
        {new} -subj /CN=site -keyout site.key -out site.pem -CA ca.pem -CAkey ca.key \
        -addext subjectAltName={names} -addext basicConstraints=CA:FALSE"""
    subprocess.run(script, shell=True, cwd=directory, check=True, capture_output=True)


class Files(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, format: str, *args: object) -> None:
        pass


def serve(site: Path, certificates: Path) -> None:
    server = ThreadingHTTPServer(("", 443), partial(Files, directory=str(site)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "site.pem", certificates / "site.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def pump(source: socket.socket, sink: socket.socket) -> None:
    try:
        while chunk := source.recv(1 << 16):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        pass


def serve_proxy(tunnels: list[str]) -> str:
    """Notes each tunnel's destination, and gives the proxy's URL."""

    class Proxy(BaseHTTPRequestHandler):
        def do_CONNECT(self) -> None:
            assert self.headers["Proxy-Authorization"] == "Basic bWU6cHc="
            tunnels.append(self.path)
            with socket.create_connection((ADDRESS, 443)) as server:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=pump, args=(self.connection, server), daemon=True).start()
                pump(server, self.connection)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://me:pw@127.0.0.1:{server.server_port}"
