"""Container images made from this machine's own programs, with no builder and no registry."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

Layer = bytes

AGENT = Path(__file__).resolve().parents[1] / "e2e/runners/agent.py"
PYTHON = "/usr/bin/python3"


def layer(files: dict[str, bytes], links: dict[str, str] | None = None) -> Layer:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.mode, entry.size = 0o755, len(content)
            archive.addfile(entry, io.BytesIO(content))
        for name, target in (links or {}).items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return buffer.getvalue()


def libraries(*programs: str) -> dict[str, bytes]:
    paths = re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", *programs], text=True))
    return {path[1:]: Path(path).read_bytes() for path in paths}


def program(path: str, directory: str = "usr/bin") -> Layer:
    """With its shared libraries."""
    return layer(libraries(path) | {f"{directory}/{Path(path).name}": Path(path).read_bytes()})


def agent() -> Layer:
    """The tests' ACP agent, with as much of Python as it imports."""
    imports = re.findall(r"^import .*", AGENT.read_text(), re.MULTILINE)
    show = "print(*(getattr(it, '__file__', '') for it in sys.modules.values()))"
    source = "\n".join([*imports, "import pathlib, encodings.idna", show])
    modules = subprocess.check_output([PYTHON, "-I", "-S", "-c", source], text=True).split()
    files = {path[1:]: Path(path).read_bytes() for path in [PYTHON, *modules]}
    native = [path for path in modules if path.endswith(".so")]
    return layer(files | libraries(PYTHON, *native) | {"usr/lib/agent.py": AGENT.read_bytes()})


def archive(images: dict[str, list[Layer]]) -> bytes:
    """In the format of `docker save`."""
    files: dict[str, bytes] = {}

    def store(content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        files[digest] = content
        return digest

    manifest = []
    for name, layers in images.items():
        digests = [store(it) for it in layers]
        config = {
            "os": "linux",
            "architecture": subprocess.getoutput("dpkg --print-architecture"),
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{it}" for it in digests]},
            "config": {
                "Cmd": ["sleep", "inf"],
                "Env": ["PATH=/usr/local/bin:/usr/bin:/bin", "TZ=Image/Zone"],
            },
        }
        stored = store(json.dumps(config).encode())
        manifest.append({"Config": stored, "RepoTags": [f"localhost/{name}:1"], "Layers": digests})
    return layer(files | {"manifest.json": json.dumps(manifest).encode()})


def all_images(busybox: Path, brood: str, scratch: Path) -> bytes:
    """Also leaves a stripped `brood` in `scratch`, and a `toolchain.tar` that lacks it."""
    applets = subprocess.check_output([busybox, "--list"], text=True).split()
    links = {f"bin/{name}": "busybox" for name in applets if name != "busybox"}
    shell = layer({"bin/busybox": busybox.read_bytes()}, links)
    # A packaged binary has no symbols, and GNU's strip would break it.
    shutil.copy(brood, scratch / "brood")
    if b".symtab" in subprocess.check_output(["readelf", "--sections", brood]):
        subprocess.run(["strip", scratch / "brood"], check=True)
    real = program(str(scratch / "brood"), "usr/lib/brood")
    on_path = layer({}, {"usr/bin/brood": "../lib/brood/brood"})
    # To the real binary, it is the supervisor that is another version.
    other = layer({"usr/bin/brood": b'#!/bin/sh\nexec /usr/lib/brood/brood "$1" 0.0.0\n'})
    git, bash = (program(shutil.which(it, path="/usr/bin") or it) for it in ("git", "bash"))
    toolchain = [shell, layer(libraries(brood)), git, bash]
    (scratch / "toolchain.tar").write_bytes(archive({"toolchain": toolchain}))
    return archive(
        {
            "bare": [shell],
            "no-git": [shell, real, on_path],
            "other-version": [shell, real, other],
            "dev": [shell, real, on_path, git, bash],
            "agent": [shell, real, on_path, git, bash, agent()],
        }
    )
