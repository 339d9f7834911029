"""Namespaces in which the runtimes have no route out and no process escapes the count."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

FLAG = "--isolated"
OPEN_FILES = 4096


def restart_in_namespaces() -> NoReturn:
    """Runs this program again, with `FLAG`, as the first process of new namespaces."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *user, "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    os.execvp("unshare", [*unshare, sys.executable, *sys.orig_argv[1:], FLAG])


def set_up(keep: list[Path]) -> None:
    """Prepares the new namespaces. Folders in `keep` stay visible even if they are under /tmp."""
    if os.getpid() != 1:
        sys.exit(f"{FLAG} is for the benchmark's own use.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    cover_tmp(keep)
    # A background job ignores SIGINT, and the runtimes would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The model holds a connection for each of 1,000 children.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(max(soft, OPEN_FILES), hard), hard))


def cover_tmp(keep: list[Path]) -> None:
    """Codex writes to /tmp whatever TMPDIR says."""
    hidden = sorted(folder for folder in keep if Path("/tmp") in folder.parents and folder.exists())
    opened = [(folder, os.open(folder, os.O_PATH)) for folder in hidden]
    subprocess.run(["mount", "-n", "-t", "tmpfs", "tmpfs", "/tmp"], check=True)
    for folder, descriptor in opened:
        folder.mkdir(parents=True, exist_ok=True)
        source = f"/proc/1/fd/{descriptor}"
        subprocess.run(["mount", "-n", "--no-canonicalize", "--bind", source, folder], check=True)
        os.close(descriptor)
