"""Installs the other runtimes, at the versions that the interop tests pin."""

import json
import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
INSTALLED = Path(os.environ.get("PEERS_DIR", REPOSITORY / "target/peers")).resolve()

INTEROP = REPOSITORY / "tests/interop/agents"
VERSIONS: dict[str, str] = {
    **json.loads((INTEROP / "package.json").read_text())["dependencies"],
    **dict(line.split("==") for line in (INTEROP / "requirements.txt").read_text().split()),
    "pi-subagents": "0.88.1",
    # openai-agents leaves these two open, and its figures depend on them.
    "openai": "3.77.0",
    "mcp": "2.4.1",
}


def run(*command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr).returncode != 0:
        sys.exit(f"Could not install: {' '.join(map(str, command))}")


def npm_install(folder: Path, *packages: str) -> None:
    def is_installed(package: str) -> bool:
        file = folder / "node_modules" / package / "package.json"
        return file.exists() and json.loads(file.read_text())["version"] == VERSIONS[package]

    if not all(map(is_installed, packages)):
        folder.mkdir(parents=True, exist_ok=True)
        pinned = [f"{package}@{VERSIONS[package]}" for package in packages]
        flags = ["--ignore-scripts", "--no-audit", "--no-fund"]
        run("npm", "install", "--prefix", folder, *flags, *pinned)


def pip_install(venv: Path, *packages: str) -> None:
    if not (venv / "bin/pip").exists():
        run(sys.executable, "-m", "venv", venv)
    pinned = [f"{package}=={VERSIONS[package]}" for package in packages]
    run(venv / "bin/pip", "install", "--quiet", "--disable-pip-version-check", *pinned)
