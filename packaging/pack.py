"""Packs one binary as an archive, a wheel and an npm package.

Usage: pack.py ARCHITECTURE BINARY NATIVE DIRECTORY, where NATIVE is a brood that runs here.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NODE_NAMES = {"x86_64": "x64", "aarch64": "arm64"}
COMPLETIONS = {
    "bash": "share/bash-completion/completions/brood",
    "fish": "share/fish/vendor_completions.d/brood.fish",
    "zsh": "share/zsh/site-functions/_brood",
}


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True)


def write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def manual(native: Path, *words: str) -> str:
    """The help of a command and of all below it, as sections of a man page."""
    text = output(native, *words, "--help")
    lines = "".join(rf"\&{line}" + "\n" for line in text.replace("\\", r"\e").splitlines())
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    below = [name for name in re.findall(r"(?m)^  (\S+)", listed) if name != "help"]
    section = f'.SH "{" ".join(["brood", *words])}"\n.nf\n{lines}.fi\n'
    return section + "".join(manual(native, *words, name) for name in below)


def libraries_licences(architecture: str) -> str:
    """Each distinct licence text among the crates, after the names of those that have it."""
    platform = f"--filter-platform={architecture}-unknown-linux-gnu"
    crates = json.loads(output("cargo", "metadata", "--locked", "--format-version=1", platform))
    users: dict[str, list[str]] = {}
    for crate in (it for it in crates["packages"] if it["source"]):
        files = sorted(Path(crate["manifest_path"]).parent.iterdir())
        own = [it for it in files if it.is_file() and re.match("(?i)licen|copying|notice", it.name)]
        for text in [it.read_text(errors="replace") for it in own] or [crate["license"]]:
            users.setdefault(text.strip(), []).append(f"{crate['name']} {crate['version']}")
    return "".join(f"== {', '.join(names)}\n\n{text}\n\n" for text, names in users.items())


def make_tree(tree: Path, architecture: str, binary: Path, native: Path) -> None:
    """Lays the files out as they go below a prefix such as ~/.local."""
    # Its help names it as it was started.
    (named := tree.with_name("brood")).symlink_to(native)
    (tree / "bin").mkdir(parents=True)
    shutil.copy(binary, tree / "bin/brood")
    for shell, file in COMPLETIONS.items():
        write(tree / file, output(named, "completions", shell))
    head = ".TH BROOD 1\n.SH NAME\nbrood \\- run LLM subagents as supervised, confined processes\n"
    write(tree / "share/man/man1/brood.1", head + manual(named))
    licences = tree / "share/licenses/brood"
    write(licences / "LICENSE-LIBRARIES", libraries_licences(architecture))
    for licence in ROOT.glob("LICENSE-*"):
        shutil.copy(licence, licences)


def archive(tree: Path, directory: Path) -> None:
    def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(directory / f"{tree.name}.tar.gz", "w:gz", compresslevel=6) as packed:
        # With no entry for `bin`, tar leaves it alone where it is a symlink.
        for file in sorted(it for it in tree.rglob("*") if it.is_file()):
            packed.add(file, file.relative_to(tree.parent), filter=without_owner)


def wheel(tree: Path, architecture: str, directory: Path) -> None:
    """The client's build hook reads these two variables."""
    env = os.environ | {"BROOD_TREE": str(tree), "BROOD_PLATFORM": f"manylinux2014_{architecture}"}
    flags = ["--quiet", "--no-build-isolation", "--no-deps", f"--wheel-dir={directory}"]
    command = [sys.executable, "-m", "pip", "wheel", *flags, "./protocol/python"]
    subprocess.run(command, cwd=ROOT, env=env, check=True)


def npm_package(tree: Path, architecture: str, directory: Path) -> None:
    client, package = ROOT / "protocol/typescript", tree.with_name("package")
    output("npm", "run", "--prefix", client, "build")
    shutil.copytree(client / "dist", package / "dist")
    shutil.copytree(tree / "bin", package / "bin")
    shutil.copytree(tree / "share/licenses/brood", package, dirs_exist_ok=True)
    manifest = json.loads((client / "package.json").read_text())
    del manifest["scripts"]
    manifest |= {"bin": {"brood": "bin/brood"}, "os": ["linux"], "cpu": [NODE_NAMES[architecture]]}
    manifest["files"] += ["bin", "LICENSE-*"]
    write(package / "package.json", json.dumps(manifest, indent=2))
    made = output("npm", "pack", "--silent", "--pack-destination", directory, package).strip()
    name = made.replace(".tgz", f"-linux-{NODE_NAMES[architecture]}.tgz")
    (directory / made).rename(directory / name)


def main() -> None:
    architecture = sys.argv[1]
    binary, native, directory = (Path(it).resolve() for it in sys.argv[2:])
    directory.mkdir(exist_ok=True)
    version = output(native, "--version").split()[1]
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, f"brood-{version}-{architecture}-linux")
        make_tree(tree, architecture, binary, native)
        archive(tree, directory)
        wheel(tree, architecture, directory)
        npm_package(tree, architecture, directory)


if __name__ == "__main__":
    main()
