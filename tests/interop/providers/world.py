"""A scratch home with made-up credentials, for brood and for the vendors' SDKs alike."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from replies import Json
from vendors import MOCK

BROOD = os.environ["BROOD_BIN"]


class World(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.home / "project").mkdir()
        self.env = {
            "PATH": f"{self.home}/bin:{os.environ['PATH']}",
            "HOME": str(self.home),
            "AWS_EC2_METADATA_DISABLED": "true",
            "GCE_METADATA_HOST": "127.0.0.1",
            "GCE_METADATA_IP": "127.0.0.1",
            "NODE_EXTRA_CA_CERTS": str(MOCK.ca),
        }
        MOCK.turns, MOCK.tokens, MOCK.faults, MOCK.token_faults = [], [], [], []
        MOCK.token_lifetime = 3600

    def write(self, path: str, content: str | Json) -> str:
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        return str(file)

    def program(self, name: str, prints: Json) -> str:
        file = self.write(f"bin/{name}", f"#!/bin/sh\necho '{json.dumps(prints)}'\n")
        Path(file).chmod(0o755)
        return file

    def config(self, text: str) -> None:
        self.write(".config/brood/config.toml", text)

    def brood(self, *args: str) -> subprocess.CompletedProcess[str]:
        """Runs a command, and checks that no credential is in what it prints or stores."""
        finished = subprocess.run(
            [BROOD, *args],
            env=self.env | {"BROOD_LOG": "trace"},
            cwd=self.home / "project",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )
        self.assertNotIn("made-up", finished.stdout + finished.stderr)
        for file in self.home.glob(".local/state/brood/**/*"):
            self.assertFalse(file.is_file() and b"made-up" in file.read_bytes(), file)
        return finished

    def result(self, model: str, *flags: str) -> Json:
        return dict(json.loads(self.brood("run", "--json", "--model", model, *flags, "go").stdout))

    def completes(self, model: str, *flags: str) -> Json:
        """A run of two turns, with a tool call between them."""
        result = self.result(model, *flags)
        self.assertEqual(result.get("text"), "Done.", result)
        self.assertEqual(result["status"], "completed", result)
        return result
