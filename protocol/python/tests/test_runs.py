import asyncio
import subprocess
from collections.abc import Awaitable, Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from typing import Any

import brood
from brood import api
from world import ECHO, HANG, World, call, next_of, outcomes

CLERK = {"clerk": {"description": "A clerk.", "prompt": "File.", "tools": ["host:tab"]}}


def tab(execute: Callable[[api.HostCall], Awaitable[Any]]) -> brood.HostTool:
    schema = {"type": "object"}
    return brood.HostTool(name="tab", description="A tab.", input_schema=schema, execute=execute)


class TalkativeModel(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(
            b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"
            + b'data: {"choices": [{"delta": {"content": "a"}}]}\n\n' * 30_000
            + b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\n'
            + b"data: [DONE]\n\n"
        )


class Runs(World):
    def make_repository(self) -> None:
        commit = "git -c user.name=T -c user.email=t@example.com commit -qm one --allow-empty"
        subprocess.check_call(["sh", "-c", f"git init -q && {commit}"], cwd=self.cwd, env=self.env)

    async def test_a_workflow_runs_its_agents(self) -> None:
        _, session = await self.host({"text": "{{prompt}}"})
        script = """export const meta = { name: "each", description: "Each" }
            return pipeline(args, (fruit) => agent(fruit))"""
        result = await (await session.workflow(script=script, args=["fig", "pear"])).wait()
        self.assertEqual((result["output"], result["failures"]), (["fig", "pear"], []))

    async def test_a_worktrees_work_comes_back(self) -> None:
        self.make_repository()
        _, session = await self.host(call("write", path="new", content="work\n"), ECHO)
        run = await session.spawn("go", isolation="worktree")
        self.assertEqual((await run.wait())["changedFiles"], ["new"])
        self.assertIn("+work", (await run.diff())["patch"])
        self.assertEqual((await run.apply())["outcome"], "applied")
        await run.discard()
        self.assertEqual((await run.diff())["files"], [])
        self.assertEqual((self.cwd / "new").read_text(), "work\n")

    async def cancel(self, task: asyncio.Task[Any]) -> None:
        task.cancel()
        with self.assertRaises(asyncio.CancelledError):
            await task

    async def test_runs_go_side_by_side_and_text_comes_back_whole(self) -> None:
        _, session = await self.host({"text": "{{prompt}}"})
        prompts = ["one\u2028two\nthree", "é🍐" * 15_000, "four"]
        results = await asyncio.gather(*map(session.run, prompts))
        self.assertEqual([run["text"] for run in results], prompts)

    async def test_a_bad_call_is_refused_and_the_client_goes_on(self) -> None:
        client, session = await self.host({"text": "Plums."})
        await self.fails(session.run("go", role="nobody"), "unknown_role", "nobody")
        await self.fails(session.run("x" * 2**25), "line_too_long")
        await self.fails(client.events("ses_none").__aenter__(), "unknown_session")
        # The types refuse it too, or mypy would find this comment unused.
        await self.fails(client.call("run/get", {"id": 1}), "invalid_params")  # type: ignore[call-overload]
        with self.assertRaises(ValueError):
            await session.run("go", hostData=float("nan"))
        self.assertEqual((await session.run("go"))["text"], "Plums.")

    async def test_a_run_is_steered_cancelled_and_resumed(self) -> None:
        _, session = await self.host(HANG, {"text": "Pears."})
        events = await self.follow(session)
        run = await session.spawn("go")
        await next_of(events, "text/delta")
        await run.steer("faster")
        self.assertEqual((await run.cancel())["undeliveredSteers"], ["faster"])
        resumed = await session.resume(run.id, "more")
        self.assertEqual((await resumed.wait())["text"], "Pears.")

    async def test_cancelling_a_task_cancels_its_run_even_before_its_id_is_known(self) -> None:
        client, session = await self.host(HANG)
        events = await self.follow(session)
        for is_under_way in (True, False):
            for delegating in [
                session.run("go"),
                session.call_agent_tool("agent", {"prompt": "go"}),
            ]:
                task = asyncio.create_task(delegating)
                await (next_of(events, "text/delta") if is_under_way else asyncio.sleep(0))
                await self.cancel(task)
        self.assertEqual(await outcomes(client), ["cancelled"] * 4)

    async def test_a_second_cancel_does_not_spare_the_run(self) -> None:
        _, session = await self.host(HANG)
        events = await self.follow(session)
        task = asyncio.create_task(session.run("go"))
        for _moment in range(2):
            await asyncio.sleep(0)
            task.cancel()
        self.assertEqual((await next_of(events, "run/ended"))["result"]["status"], "cancelled")

    async def test_giving_up_on_a_result_leaves_a_background_run(self) -> None:
        client, session = await self.host(HANG)
        self.assertIn("agent_stop", [tool["name"] for tool in await session.agent_tools()])
        self.assertTrue((await session.call_agent_tool("agent", "{broken"))["isError"])
        events = await self.follow(session)
        await session.call_agent_tool("agent", '{"prompt": "go", "background": true}')
        about = {"run_id": (await next_of(events, "text/delta"))["runId"]}
        with self.assertRaises(TimeoutError):
            async with asyncio.timeout(0):
                await session.call_agent_tool("agent_result", about)
        self.assertEqual(await outcomes(client), [None])
        self.assertIn("Half", str(await session.call_agent_tool("agent_stop", about)))

    async def test_an_attached_client_answers_an_approval(self) -> None:
        client, session = await self.host(call("ls"), ECHO, approvals={"ls": "ask"})
        run = await session.spawn("go")
        async with brood.attach(client.socket) as other, other.events(session.id) as events:
            async for event in events:
                if event["type"] == "approval/requested":
                    await other.decide(event["approvalId"], "deny", reason="Not today.")
                    break
        self.assertIn("Not today.", (await run.wait())["text"])

    async def test_events_outlast_a_timeout_can_be_replayed_and_end_with_their_session(
        self,
    ) -> None:
        _, session = await self.host({"text": "Plums."})
        events = await self.follow(session)
        with self.assertRaises(TimeoutError):
            async with asyncio.timeout(0):
                await anext(events)
        async with session:
            await session.run("go")
            async with session.events(after=1) as replay:
                self.assertEqual((await anext(replay))["seq"], 2)
            await session.close()
        self.assertEqual((await next_of(events, "text/delta"))["text"], "Plums.")
        self.assertEqual([event["type"] async for event in events][-1], "run/ended")

    async def test_a_slow_readers_backlog_stays_with_brood_and_holds_up_no_call(self) -> None:
        server = self.enterContext(HTTPServer(("127.0.0.1", 0), TalkativeModel))
        Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        url = f"http://127.0.0.1:{server.server_port}"
        _, session = await self.host(
            providers={"test": {"api": "openai-chat", "baseUrl": url, "models": ["any"]}}
        )
        events = await self.follow(session)
        self.assertEqual((await session.run("go"))["status"], "completed")
        seen = set[str]()
        while "run/ended" not in seen:
            seen.add((await anext(events))["type"])
        self.assertIn("events/lost", seen)

    async def test_a_host_tools_answer_or_failure_reaches_the_model(self) -> None:
        _, session = await self.host(call("tab", tab=7), ECHO, roles=CLERK)

        async def show(call: api.HostCall) -> object:
            if isinstance(outcome, BaseException):
                raise outcome
            return f"Tab {call['arguments']['tab']}." if outcome is None else outcome

        await session.register([tab(show)])
        for case in [
            (None, "Tab 7."),
            ({"content": [{"text": "Whole."}], "isError": False}, "Whole."),
            (LookupError("No such tab."), "No such tab."),
            (asyncio.CancelledError(), "CancelledError"),
            ({}, "content"),
            ("x" * 2**25, "32 MiB"),
        ]:
            outcome, expected = case
            self.assertIn(expected, (await session.run("go", role="clerk"))["text"])

    async def test_a_host_tool_is_cancelled_when_its_run_stops(self) -> None:
        _, session = await self.host(call("tab"), roles=CLERK)
        cancelled = asyncio.Event()

        async def stall(_: api.HostCall) -> None:
            running.cancel()
            try:
                await asyncio.Future()
            finally:
                cancelled.set()

        await session.register([tab(stall)])
        running = asyncio.create_task(session.run("go", role="clerk"))
        await cancelled.wait()
