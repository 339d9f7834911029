"""brood through a real LiteLLM proxy, in each API that it serves."""

import json
import subprocess
import sys
from pathlib import Path

from vendors import MOCK

from world import World

PROXY = "http://127.0.0.1:4000"
KEY = "sk-made-up-master-key-of-the-proxy"


class LiteLlm(World):
    def start(self) -> None:
        upstream = {"model": "anthropic/claude-haiku-4-5", "api_base": "http://127.0.0.1"}
        prices = {"input_cost_per_token": 1e-4, "output_cost_per_token": 0}
        model = {"model_name": "team", "litellm_params": upstream | prices | {"api_key": "up"}}
        config = {
            "model_list": [model | {"model_info": {"max_input_tokens": 123_000}}],
            "general_settings": {"master_key": KEY},
            "litellm_settings": {"include_cost_in_streaming_usage": True},
        }
        command = [str(Path(sys.executable).with_name("litellm")), "--host", "127.0.0.1"]
        proxy = subprocess.Popen(
            [*command, "--config", self.write("litellm.yaml", config)],
            env=self.env | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.enterContext(proxy)
        self.addCleanup(proxy.kill)
        self.assertTrue(any("Uvicorn running" in line for line in proxy.stderr or []))

    def test_runs_complete_at_the_proxys_own_price(self) -> None:
        self.start()
        self.env |= {"ANTHROPIC_BASE_URL": PROXY, "ANTHROPIC_AUTH_TOKEN": KEY}
        self.config(
            "".join(
                f"[providers.{api}]\napi = '{api}'\nbase_url = '{PROXY}/v1'\n"
                "api_key = '$ANTHROPIC_AUTH_TOKEN'\nbody = { temperature = 0.5 }\n"
                for api in ["openai-chat", "openai-responses"]
            )
        )
        for provider in ["anthropic", "openai-chat", "openai-responses"]:
            with self.subTest(provider):
                usage = self.completes(f"{provider}/team")["usage"]["own"]
                self.assertEqual((usage["requests"], usage["inputTokens"]), (2, 2000))
                self.assertAlmostEqual(usage["cost"], 0.2)
        self.assertEqual(MOCK.turns[-1].body["temperature"], 0.5)
        listed = json.loads(self.brood("models", "openai-chat", "--json").stdout)
        self.assertEqual([it["contextWindow"] for it in listed["models"]], [123_000])
