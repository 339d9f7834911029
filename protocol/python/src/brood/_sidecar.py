import asyncio
import json
import logging
import os
import subprocess
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from importlib.metadata import distributions
from typing import IO, cast

from ._wire import BroodError

KEPT_STDERR_CHARS = 8192
EXIT_WAIT_SECONDS = 1

logger = logging.getLogger("brood")


def own_binary() -> str | None:
    """The binary that was installed with this package, which may not be on the `PATH`."""
    for package in distributions(name="brood-client"):
        for file in (it for it in package.files or [] if it.name == "brood"):
            # `pip install --target` records a path outside the target, and moves the file into it.
            for place in map(str, (package.locate_file("bin/brood"), file.locate())):
                if os.path.isfile(place):
                    return place
    return None


class Sidecar:
    """A `brood serve` that stops when its stdin closes, and so however the host ends."""

    def __init__(self, binary: str, args: Sequence[str], env: Mapping[str, str]) -> None:
        self._binary = binary
        self._listens = False
        try:
            # asyncio would kill a subprocess of its own at exit, before it could clean up.
            self._process = subprocess.Popen(
                [binary, "serve", "--sidecar", *args],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=env,
                encoding="utf-8",
                errors="replace",
                # So that a Ctrl-C which the host handles does not end it.
                start_new_session=True,
            )
        except OSError as error:
            message = f"cannot start {binary} ({error.strerror}); install brood, or set BROOD_BIN"
            raise BroodError("disconnected", message) from error
        ended = Future[str]()
        ended.set_running_or_notify_cancel()
        self._ended = asyncio.wrap_future(ended)
        threading.Thread(target=lambda: ended.set_result(self._watch()), daemon=True).start()

    async def listening(self) -> str:
        """Gives its socket's path."""
        line = await asyncio.to_thread(self._first_line)
        if not line:
            raise BroodError("disconnected", await asyncio.shield(self._ended))
        try:
            socket: str = json.loads(line)["socket"]
        except ValueError:
            message = f"{self._binary} printed this, and no socket: {line.strip()}"
            raise BroodError("disconnected", message) from None
        self._listens = True
        return socket

    async def fate(self) -> str | None:
        """How it ended, if it has or is just about to."""
        await asyncio.wait([self._ended], timeout=EXIT_WAIT_SECONDS)
        return self._ended.result() if self._ended.done() else None

    async def stop(self) -> None:
        cast(IO[str], self._process.stdin).close()
        # One that failed to start may not be watching its stdin.
        if not self._listens:
            self._process.terminate()
        await asyncio.wait([self._ended])

    def _first_line(self) -> str:
        with cast(IO[str], self._process.stdout) as stdout:
            return stdout.readline()

    def _watch(self) -> str:
        """Logs what it prints, and gives that with how it ended."""
        printed = ""
        with cast(IO[str], self._process.stderr) as stderr:
            for line in stderr:
                logger.info("%s", line.rstrip())
                printed = (printed + line)[-KEPT_STDERR_CHARS:]
        code = self._process.wait()
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        return f"{self._binary} {how}\n{printed}".strip()
