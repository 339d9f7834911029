import asyncio
import os
import select
import tempfile
import unittest
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import brood
from brood import api

HANG = {"text": "Half", "hang": True}
ECHO = {"text": "{{results}}"}


def call(name: str, **arguments: object) -> object:
    return {"calls": [{"name": name, "arguments": arguments}]}


def scripted(*turns: object, **more: object) -> dict[str, Any]:
    return {"providers": {"test": {"api": "scripted", "turns": turns}}, "model": "test/any", **more}


async def next_of(events: AsyncIterator[api.Event], kind: str) -> Any:
    async for event in events:
        if event["type"] == kind:
            return event
    raise AssertionError(f"the events ended before {kind}")


async def outcomes(client: brood.Client) -> list[api.RunStatus | None]:
    return [run["status"] for run in (await client.call("run/list", {}))["runs"]]


async def pid_of(client: brood.Client) -> int:
    root = await client.call("status", {})
    assert root["kind"] == "supervisor"
    return root["pid"]


def family(pid: int) -> list[int]:
    """Descriptors for a process and all below it."""
    found = [os.pidfd_open(pid)]
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            for child in (thread / "children").read_text().split():
                found += family(int(child))
    return found


def all_end(processes: list[int], seconds: float) -> bool:
    return all(select.select([process], [], [], seconds)[0] for process in processes)


class World(unittest.IsolatedAsyncioTestCase):
    """A scratch home and project. Its teardown closes what it launched."""

    def setUp(self) -> None:
        def folder() -> str:
            return self.enterContext(tempfile.TemporaryDirectory())

        self.cwd = Path(folder())
        self.env = {name: os.environ[name] for name in ("PATH", "BROOD_BIN")}
        self.env |= {name: folder() for name in ("HOME", "XDG_RUNTIME_DIR", "TMPDIR")}

    async def asyncSetUp(self) -> None:
        # unittest turns it on, and it warns of each slow step on a busy machine.
        asyncio.get_running_loop().set_debug(False)

    async def host(self, *turns: object, **more: object) -> tuple[brood.Client, brood.Session]:
        client = await self.enterAsyncContext(brood.launch(env=self.env))
        return client, await client.open(self.cwd, settings=scripted(*turns, **more))

    async def follow(self, session: brood.Session) -> AsyncIterator[api.Event]:
        return await self.enterAsyncContext(session.events())

    async def fails(self, work: Any, code: api.ErrorCode, message: str = ".") -> None:
        with self.assertRaisesRegex(brood.BroodError, message) as caught:
            await work
        self.assertEqual(caught.exception.code, code)
