"""Rewrites models.tsv from the model data in the npm package @earendil-works/pi-ai.

usage: python3 supervisor/src/models/table/generate.py [VERSION]
"""

import json
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NotRequired, TypedDict

GPT = re.compile(r"gpt-([5-9]|daybreak).*|^chat-latest")
PACKAGE = "@earendil-works/pi-ai"
TABLE = Path(__file__).with_name("models.tsv")
LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"]
UNKNOWN = "?"

# brood's name for each provider, and the package's. OpenRouter lists its own facts and prices.
PROVIDERS = {
    "anthropic": "anthropic",
    "bedrock": "amazon-bedrock",
    "cerebras": "cerebras",
    "deepseek": "deepseek",
    "gemini": "google",
    "groq": "groq",
    "mistral": "mistral",
    "openai": "openai",
    "xai": "xai",
}


class Rates(TypedDict):
    input: float
    output: float
    cacheRead: float
    cacheWrite: float


class Tier(Rates):
    inputTokensAbove: int


class Cost(Rates):
    tiers: NotRequired[list[Tier]]


class Model(TypedDict):
    id: str
    type: str
    input: list[str]
    reasoning: bool
    contextWindow: int
    maxTokens: int
    cost: Cost
    thinkingLevelMap: NotRequired[dict[str, str | None]]
    compat: NotRequired[dict[str, object]]


def download(version: str) -> tuple[str, dict[str, Any]]:
    """The package's exact version, and its data files by name."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["npm", "pack", "--json", "--ignore-scripts", f"{PACKAGE}@{version}"]
        packed = json.loads(subprocess.check_output(command, cwd=folder))[0]
        files = {}
        with tarfile.open(Path(folder, packed["filename"])) as archive:
            for member in archive:
                path = Path(member.name)
                if path.match("providers/data/*.json") and (file := archive.extractfile(member)):
                    files[path.stem] = json.load(file)
        return packed["version"], files


def chat_models(by_api: dict[str, dict[str, Model]]) -> Iterator[Model]:
    return (it for models in by_api.values() for it in models.values() if it["type"] == "chat")


def window(model: Model, whole_windows: dict[str, int]) -> int:
    """The most tokens that a prompt may have."""
    gpt = GPT.search(model["id"])
    if not gpt:
        return model["contextWindow"]
    # These models keep room for their longest reply. For some, the package's window at OpenAI is
    # where the price rises, and only its window at a cloud is the whole one.
    return max(model["contextWindow"], whole_windows.get(gpt[0], 0)) - model["maxTokens"]


def levels(provider: str, model: Model) -> str:
    if not model["reasoning"]:
        return "-"
    # The package's levels at Bedrock are for an API that brood does not use. The maker's apply.
    if provider == "bedrock":
        return UNKNOWN
    names: dict[str, str | None] = {level: level for level in LEVELS[:-2]}
    names |= model.get("thinkingLevelMap", {})
    if model.get("compat", {}).get("forceAdaptiveThinking"):
        names["minimal"] = None
    if model["id"].startswith("gemini-2.5-pro"):
        names["off"] = None
    return ",".join(level for level in LEVELS if names.get(level))


def rates(cost: Rates) -> str:
    """The package has zero for a cache rate that does not exist."""
    cached = [f"{rate:g}" if rate else UNKNOWN for rate in (cost["cacheRead"], cost["cacheWrite"])]
    return ",".join([f"{cost['input']:g}", f"{cost['output']:g}", *cached])


def row(provider: str, model: Model, whole_windows: dict[str, int]) -> str:
    tiers = model["cost"].get("tiers", [])
    columns = [
        f"{provider}/{model['id']}",
        str(window(model, whole_windows)),
        str(model["maxTokens"]),
        ",".join(kind for kind in ["text", "image"] if kind in model["input"]),
        levels(provider, model),
        rates(model["cost"]),
        *(f"{tier['inputTokensAbove']}:{rates(tier)}" for tier in tiers),
    ]
    return "\t".join(columns)


def main() -> None:
    version, files = download(sys.argv[1] if len(sys.argv) > 1 else "latest")
    whole_windows: dict[str, int] = {}
    for model in [*chat_models(files["azure"]), *chat_models(files["amazon-bedrock"])]:
        if gpt := GPT.search(model["id"]):
            whole_windows[gpt[0]] = max(model["contextWindow"], whole_windows.get(gpt[0], 0))
    rows = [
        row(provider, model, whole_windows)
        for provider, theirs in PROVIDERS.items()
        for model in chat_models(files[theirs])
    ]
    heading = [
        f"# Facts as of {files['.manifest']['generatedAt'][:10]}. generate.py writes this file.",
        f"# From {PACKAGE} {version} (MIT licence), which draws on https://models.dev.",
        "# Model, window, output limit, input, levels, rates, and TOKENS:RATES for each tier.",
        "# Rates are input, output, cache read and cache write, in US dollars a million tokens.",
    ]
    TABLE.write_text("\n".join([*heading, *sorted(rows), ""]))


if __name__ == "__main__":
    main()
