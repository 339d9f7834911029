import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import brood
from world import HANG, World, all_end, family, next_of, pid_of, scripted


class Sidecar(World):
    async def test_brood_is_found_on_the_path(self) -> None:
        (self.cwd / "brood").symlink_to(self.env.pop("BROOD_BIN"))
        async with brood.launch(env=self.env | {"PATH": str(self.cwd)}) as client:
            self.assertTrue(Path(client.socket).is_socket())

    async def test_a_failure_to_start_says_why(self) -> None:
        for starting, message in [
            (brood.launch(self.cwd / "none", env=self.env), "cannot start .*none"),
            (brood.launch(args=["--plums"], env=self.env), "code 2\n.*--plums"),
            (brood.launch("echo", env=self.env), "no socket: serve"),
            (brood.attach(self.cwd / "none"), "cannot connect"),
        ]:
            await self.fails(starting.__aenter__(), "disconnected", message)

    async def test_a_cancelled_launch_leaves_nothing(self) -> None:
        with self.assertRaises(TimeoutError):
            async with asyncio.timeout(0), brood.launch(env=self.env):
                self.fail("it was launched")
        self.assertEqual(len(family(os.getpid())), 1)

    async def test_when_it_dies_calls_and_events_fail_and_say_so(self) -> None:
        client, session = await self.host(HANG)
        events = await self.follow(session)
        running = asyncio.create_task(session.run("go"))
        await next_of(events, "text/delta")
        os.kill(await pid_of(client), signal.SIGKILL)
        for work in [running, next_of(events, "run/ended"), client.call("status", {})]:
            await self.fails(work, "disconnected", "was killed by signal 9")

    async def test_closing_interrupts_runs_ends_events_and_leaves_nothing(self) -> None:
        async with brood.launch(env=self.env) as client:
            session = await client.open(self.cwd, settings=scripted(HANG))
            events = await self.follow(session)
            waiting = asyncio.create_task((await session.spawn("go")).wait())
            await next_of(events, "text/delta")
            processes = family(await pid_of(client))
        self.assertTrue(all_end(processes, seconds=0))
        self.assertEqual((await waiting)["status"], "interrupted")
        self.assertEqual([event["type"] async for event in events][-1], "run/ended")
        await self.fails(client.call("status", {}), "disconnected", "closed")

    def test_it_outlives_a_ctrl_c_and_nothing_is_left_when_the_host_ends(self) -> None:
        for killed in (False, True):
            with subprocess.Popen(
                [sys.executable, Path(__file__).with_name("doomed_host.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self.env,
                cwd=self.cwd,
                text=True,
                start_new_session=True,
            ) as host:
                assert host.stdout
                socket = Path(host.stdout.readline().strip())
                os.killpg(host.pid, signal.SIGINT)
                self.assertEqual(host.stdout.readline(), "supervisor\n")
                self.assertTrue(socket.is_socket())
                processes = family(host.pid)
                self.assertGreaterEqual(len(processes), 4)
                if killed:
                    host.kill()
            self.assertTrue(all_end(processes, seconds=30))
            self.assertFalse(socket.exists())
