"""Prints the socket's path once a run is under way, and exits without closing when stdin ends."""

import asyncio
import os
import signal
import sys

import brood
from world import HANG, next_of, scripted


async def main() -> None:
    # As a host does that takes Ctrl-C to mean less than an exit.
    interrupted = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, interrupted.set)
    async with brood.launch() as client:
        session = await client.open(settings=scripted(HANG))
        async with session.events() as events:
            await session.spawn("go")
            await next_of(events, "text/delta")
        print(client.socket, flush=True)
        await interrupted.wait()
        print((await client.call("status", {}))["kind"], flush=True)
        sys.stdin.read()
        os._exit(0)


asyncio.run(main())
