"""brood against servers that other people wrote."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from world import Json, World, default_answer, text

HERE = Path(__file__).parent.absolute()
EVERYTHING = str(HERE / "node_modules/.bin/mcp-server-everything")
SDK_SERVER = [sys.executable, str(HERE / "sdk_server.py")]


def command(*words: str) -> Json:
    return {"command": words[0], "args": words[1:]}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def progress(events: list[Json]) -> list[Json]:
    return [event for event in events if event.get("type") == "tool/progress"]


class Servers(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()

    def listen(self, *words: str, **env: str) -> subprocess.Popen[str]:
        env |= {"PATH": os.environ["PATH"], "HOME": str(self.root)}
        pipe = subprocess.PIPE
        server = subprocess.Popen(words, env=env, text=True, stdout=pipe, stderr=pipe)
        self.enterContext(server)
        self.addCleanup(server.kill)
        return server

    def check_everything(self, entry: Json) -> None:
        world = World(self.root, entry)
        self.assertEqual(world.test()["problems"], [])
        (total, image, weather, _, listed, templates, read), events = world.run(
            ("mcp__s__get-sum", {"a": 2, "b": 40}),
            ("mcp__s__get-tiny-image", {}),
            ("mcp__s__get-structured-content", {"location": "Chicago"}),
            ("mcp__s__trigger-long-running-operation", {"duration": 0.4, "steps": 2}),
            ("list_mcp_resources", {}),
            ("list_mcp_resource_templates", {}),
            ("read_mcp_resource", {"server": "s", "uri": "demo://resource/dynamic/text/7"}),
        )
        self.assertIn("42", text(total))
        self.assertTrue(any("image" in part for part in image["content"]))
        self.assertIn("temperature", json.loads(text(weather)))
        self.assertEqual(progress(events)[0]["total"], 2)
        self.assertTrue(json.loads(text(listed))["resources"])
        self.assertIn("{resourceId}", text(templates))
        self.assertIn("Resource 7", text(read))

        def answer(question: Json) -> str:
            return "Ada" if "\n1/" in question["text"] else default_answer(question)

        (form,) = world.run_attended(answer, ("mcp__s__trigger-elicitation-request", {}))
        self.assertIn("Name: Ada", text(form))

    def test_everything_on_stdio(self) -> None:
        self.check_everything(command(EVERYTHING))

    def everything_at(self, port: int) -> subprocess.Popen[str]:
        server = self.listen(EVERYTHING, "streamableHttp", PORT=str(port))
        self.assertIn("listening", next(iter(server.stderr or [])))
        return server

    def test_everything_over_sse(self) -> None:
        server = self.listen(EVERYTHING, "sse", PORT=str(port := free_port()))
        self.assertTrue(any("running on port" in line for line in server.stderr or []))
        self.check_everything({"url": f"http://127.0.0.1:{port}/sse"})

    def test_a_server_on_an_old_python_sdk_needs_no_long_wait(self) -> None:
        program = "from mcp.server.fastmcp import FastMCP; FastMCP('old').run()"
        entry = command(str(HERE / ".venv/old/bin/python"), "-c", program)
        tested = World(self.root, entry | {"timeouts": {"start": "9s"}}).test()
        self.assertEqual(tested["protocolVersion"], "2024-11-05")

    def test_a_question_in_the_latest_revision(self) -> None:
        world = World(self.root, command(*SDK_SERVER))
        self.assertEqual(world.test()["protocolVersion"], "2026-07-28")
        (booked,) = world.run_attended(lambda _: "3", ("mcp__s__book", {}))
        self.assertIn("3 seats", text(booked))

    def test_everything_over_http(self) -> None:
        self.everything_at(port := free_port())
        self.check_everything({"url": f"http://127.0.0.1:{port}/mcp"})

    def test_a_run_outlives_a_restart_of_an_http_server(self) -> None:
        server = self.everything_at(port := free_port())
        world = World(self.root, {"url": f"http://127.0.0.1:{port}/mcp"})
        os.mkfifo(world.project / "gate")
        echo = ("mcp__s__echo", {"message": "again"})
        with ThreadPoolExecutor() as pool:
            run = pool.submit(world.run, ("bash", {"command": "cat gate"}), echo, echo)
            with open(world.project / "gate", "w"):
                server.kill()
                server.wait()
                self.everything_at(port)
            self.assertEqual(text(run.result()[0][-1]), "Echo: again")

    def test_filesystem_through_npx_writes_only_for_a_writer(self) -> None:
        files = self.root / "files"
        files.mkdir()
        entry = command("npx", "--offline", "mcp-server-filesystem", str(files)) | {
            "cwd": str(HERE)
        }
        path = {"path": str(files / "note")}
        for role, content in (("", "first"), ("read_only: true", "second")):
            (written, read), _ = World(self.root, entry, role).run(
                ("mcp__s__write_file", path | {"content": content}),
                ("mcp__s__read_text_file", path),
            )
            self.assertEqual((written["isError"], text(read)), (bool(role), "first"))
        survivors = subprocess.run(["pgrep", "-af", str(files)], capture_output=True, check=False)
        self.assertEqual(survivors.stdout, b"")

    def check_sdk(self, entry: Json) -> None:
        world = World(self.root, entry)
        self.assertEqual(world.test()["protocolVersion"], "2026-07-28")
        (quotient, failed, _, read, late), events = world.run(
            ("mcp__s__divide", {"a": 84, "b": 2}),
            ("mcp__s__divide", {"a": 1, "b": 0}),
            ("mcp__s__grow", {}),
            ("read_mcp_resource", {"server": "s", "uri": "note://cats"}),
            ("mcp__s__late", {}),
        )
        self.assertEqual(json.loads(text(quotient)), {"quotient": 42})
        self.assertTrue(failed["isError"])
        self.assertEqual(progress(events)[0]["message"], "halfway")
        self.assertEqual((text(read), text(late)), ("a note on cats", "I was added"))

    def test_python_sdk_on_stdio(self) -> None:
        self.check_sdk(command(*SDK_SERVER))

    def test_python_sdk_over_http(self) -> None:
        port = next(iter(self.listen(*SDK_SERVER, "http").stdout or [])).strip()
        self.check_sdk({"url": f"http://127.0.0.1:{port}/mcp"})
