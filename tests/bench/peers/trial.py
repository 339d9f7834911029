"""One launch of a runtime, with a model that plays a script to it."""

import asyncio
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from . import processes
from .runtimes.base import MCP_SERVERS, PROGRAMS, Command
from .scripts import PARENT_PROMPT, Script
from .server import serve

TIMEOUT_SECONDS = 90


class TrialError(Exception):
    """The runtime did not do the work, so there is nothing to measure."""


@dataclass
class Trial:
    script: Script
    process: subprocess.Popen[bytes]
    launched: float
    stdout: Path
    stderr: Path

    def has_exited(self) -> bool:
        return self.process.poll() is not None

    async def until(self, condition: Callable[[], object], poll: float = 0.02) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not self.script.error:
            had_exited = self.has_exited()
            if condition():
                return
            if had_exited:
                raise self.error("it exited early")
            if time.monotonic() > deadline:
                raise self.error("it timed out")
            await asyncio.sleep(poll)
        raise self.error(self.script.error)

    def error(self, reason: str) -> TrialError:
        printed = self.stdout.read_text(errors="replace") + self.stderr.read_text(errors="replace")
        seen = len(self.script.child_requests)
        return TrialError(f"{reason[:1000]} ({seen} children reached the model)\n{printed[-1000:]}")


@asynccontextmanager
async def launch(
    script: Script, command: Command | None = None, with_mcp: bool = False
) -> AsyncIterator[Trial]:
    """Runs `command`, or else a parent. Afterwards, kills whatever is left."""
    runtime = script.runtime
    stdout, stderr = runtime.scratch / "stdout", runtime.scratch / "stderr"
    mcp_server = [sys.executable, "-S", str(PROGRAMS / "mcp_server.py")]
    async with serve(script.answer) as url:
        runtime.configure(url, {it: [*mcp_server, it] for it in MCP_SERVERS if with_mcp})
        command = command or runtime.command(PARENT_PROMPT)
        variables = [f"{name}={value}" for name, value in (runtime.env | command.env).items()]
        with stdout.open("wb") as out, stderr.open("wb") as err:
            launched = time.monotonic()
            process = subprocess.Popen(
                ["env", "-i", *variables, *command.words],
                cwd=runtime.project,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        try:
            yield Trial(script, process, launched, stdout, stderr)
        finally:
            process.kill()
            process.wait()
            processes.kill_all()
