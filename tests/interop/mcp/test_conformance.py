"""The client scenarios of the MCP project's conformance suite."""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).parent

FAILING = {
    # Its metadata names another issuer than the one that was asked, which RFC 8414 says to refuse.
    "auth/2025-03-26-oauth-metadata-backcompat",
    # Extensions for logins without a person, which brood lacks.
    "auth/client-credentials-basic",
    "auth/client-credentials-jwt",
    "auth/cross-app-access-complete-flow",
}

# These pass only if the client gives up.
REFUSED = {"auth/resource-mismatch", "auth/scope-retry-limit"}


class Conformance(unittest.TestCase):
    def test_client_scenarios(self) -> None:
        results = Path(self.enterContext(tempfile.TemporaryDirectory()))
        client = f"{sys.executable} conformance_client.py"
        verdicts: dict[str, str] = {}
        # `sse-retry` judges a delay, so it has the machine to itself, and the later verdict counts.
        for choice in (["--suite", "all"], ["--scenario", "sse-retry"]):
            command = ["node_modules/.bin/conformance", "client", "--command", client, *choice]
            command += ["--timeout", "120000", "--output-dir", str(results)]
            run = subprocess.run(command, cwd=HERE, text=True, capture_output=True, check=False)
            verdicts |= {name: mark for mark, name in re.findall(r"(?m)^([✓✗]) (\S+):", run.stdout)}
        verdicts["sse-retry"] = "✓" if run.returncode == 0 else "✗"
        self.assertEqual({name for name, mark in verdicts.items() if mark == "✗"}, FAILING)

        # The suite looks only at requests, and not at whether the client got anywhere.
        for name in verdicts.keys() - FAILING:
            said = max(results.glob(f"{name}-2*/stdout.txt")).read_text()
            self.assertEqual(said == "worked\n", name not in REFUSED, f"{name}: {said}")
