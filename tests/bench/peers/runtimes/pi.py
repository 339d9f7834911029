"""pi with pi-subagents, in the foreground. It is here for the small request that a child sends."""

import json

from model import Call, Json

from ..install import INSTALLED, npm_install
from .base import KEY, Command, Runtime, Servers, Tasks

FOLDER = INSTALLED / "pi-subagents"
PI = "@earendil-works/pi-coding-agent"
ROLE = "---\nname: bench\ndescription: Benchmark child\n---\nDo the task.\n"


class PiSubagents(Runtime):
    name = title = "pi-subagents"
    package = "pi-subagents"

    @classmethod
    def install(cls) -> None:
        npm_install(FOLDER, PI, cls.package)

    def configure(self, url: str, servers: Servers) -> None:
        provider: Json = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": KEY}
        provider["models"] = [{"id": "mock"}]
        settings = {"defaultProvider": "mock", "defaultModel": "mock", "enableAnalytics": False}
        self.write(".pi/agent/models.json", {"providers": {"mock": provider}})
        self.write(".pi/agent/settings.json", settings)
        self.write(".pi/agent/agents/bench.md", ROLE)
        self.write(".pi/agent/extensions/subagent/config.json", {"toolActivation": "eager"})

    def command(self, prompt: str) -> Command:
        modules = FOLDER / "node_modules"
        pi, extension = modules / PI / "dist/bundle/cli.js", modules / self.package
        env = {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1"}
        return Command(["node", pi, "-e", extension, "-p", prompt], env)

    def delegate(self, tasks: Tasks) -> list[Call]:
        children = [{"agent": "bench", "task": task, "async": False} for task in tasks.values()]
        if len(children) == 1:
            return [Call("subagent", children[0])]
        # A turn may make only one foreground call, so several children need a script.
        keyed = json.dumps([{"key": f"c{it}", **child} for it, child in enumerate(children)])
        file = self.write("fan-out.js", f"return (await runs.all({keyed})).map(it => it.output);")
        return [Call("subagent", {"workflow": str(file), "async": False})]
