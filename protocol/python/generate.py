"""Writes src/brood/api.py from the socket API's schema, as a build hook or as a script."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).resolve().parent
SCHEMA = HERE.parent / "schema.json"

GENERATOR = """
    -W ignore -m datamodel_code_generator --input-file-type jsonschema --skip-root-model
    --output-model-type typing.TypedDict --no-use-closed-typed-dict --target-python-version 3.11
    --use-schema-description --use-field-description --infer-union-variant-names
    --additional-imports typing.overload --formatters builtin --disable-timestamp
"""

# The keyword arguments of the client's methods: a method's params, less those that it fills in.
OPTIONS = {
    "OpenOptions": ("SessionOpen", {"cwd"}),
    "SpawnOptions": ("RunSpawn", {"sessionId", "prompt"}),
    "ResumeOptions": ("RunResume", {"sessionId", "runId", "prompt"}),
    "WorkflowOptions": ("WorkflowStart", {"sessionId"}),
    "EventOptions": ("EventsSubscribe", {"sessionId"}),
    "DecideOptions": ("ApprovalDecide", {"approvalId", "decision"}),
    "AgentToolsOptions": ("AgentTools", {"sessionId"}),
}

OVERLOAD = """
    @overload
    async def call(self, method: Literal[{name!r}], params: {params}) -> {result}: ...
"""

METHODS = '''

PROTOCOL_VERSION = {version}


class Methods:
    """Gives `call` a signature for each method."""
{overloads}
    async def call(self, method: str, params: Any) -> Any:
        """Calls any method of the socket API. A refusal is a `BroodError`."""
        return await self._request(method, params)

    async def _request(self, method: str, params: object) -> Any:
        raise NotImplementedError
'''


def without(params: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {name: it for name, it in params["properties"].items() if name not in names},
        "required": [name for name in params["required"] if name not in names],
    }


def type_name(reference: dict[str, str]) -> str:
    return reference["$ref"].rpartition("/")[2]


def generate() -> None:
    schema = json.loads(SCHEMA.read_bytes())
    types = schema["$defs"]
    types |= {name: without(types[params], filled) for name, (params, filled) in OPTIONS.items()}
    source = subprocess.check_output(
        [sys.executable, *GENERATOR.split()], input=json.dumps({"$defs": types}).encode()
    )
    overloads = "".join(
        OVERLOAD.format(name=name, params=type_name(it["params"]), result=type_name(it["result"]))
        for name, it in schema["methods"].items()
    )
    # mypy gives up comparing so many overloads. None can overlap, since each has its own name.
    overloads = overloads.replace("@overload", "@overload  # type: ignore[performance-limit]", 1)
    methods = METHODS.format(version=schema["protocolVersion"], overloads=overloads)
    (HERE / "src/brood/api.py").write_bytes(source + methods.encode())


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An sdist has no schema beside it, and already holds the types.
        if not (HERE / "PKG-INFO").exists():
            generate()
        # For a wheel that has the binary too.
        if tree := os.environ.get("BROOD_TREE"):
            build_data["tag"] = f"py3-none-{os.environ['BROOD_PLATFORM']}"
            build_data["pure_python"] = False
            build_data["shared_scripts"] = {f"{tree}/bin/brood": "brood"}
            build_data["shared_data"] = {f"{tree}/share": "share"}


if __name__ == "__main__":
    generate()
