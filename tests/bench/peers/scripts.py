"""What the model says to a parent and its children. Marks in the prompts tell them apart."""

import asyncio
import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

from model import Reply

from .runtimes.base import MCP_SERVERS, Runtime
from .server import Request

PARENT_PROMPT = "BENCH_PARENT delegate the work to subagents"
WORKFLOW = """export const meta = { name: 'bench', description: 'One-turn agents in parallel' }
const results = await parallel(
  Array.from({ length: %d }, (_, i) => () => agent(`BENCH_CHILD_${i}_ do the work`)))
return results.join(' ')
"""
DAEMON, FOREGROUND = "sleep 300", "sleep 301"
# Without `true`, the shell would replace itself with the last command.
LEAKY_COMMAND = f"setsid {DAEMON} >/dev/null 2>&1 & {FOREGROUND}; true"


def results_in(text: str) -> list[int]:
    return [int(child) for child in re.findall(r"BENCH_RESULT_(\d+)_", text)]


async def never() -> Reply:
    return await asyncio.Future[Reply]()


class Script(ABC):
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.parent_request: Request | None = None
        """The parent's first."""
        self.child_requests: dict[int, Request] = {}
        """Each child's first."""
        self.error: str | None = None

    async def answer(self, request: Request) -> Reply:
        # A request with no tools asks for a title or a summary.
        if request.body.get("tools") or '"additional_tools"' in request.text:
            if "BENCH_PARENT" in request.text:
                self.parent_request = self.parent_request or request
                return await self.parent_turn(request)
            if mark := re.search(r"BENCH_CHILD_(\d+)_", request.text):
                self.child_requests.setdefault(int(mark[1]), request)
                return await self.child_turn(int(mark[1]), request)
        return "aux"

    @abstractmethod
    async def parent_turn(self, request: Request) -> Reply: ...

    async def child_turn(self, child: int, request: Request) -> Reply:
        return f"BENCH_RESULT_{child}_"


@dataclass
class Round:
    children: range
    delegating: Request
    """The request that the model answered with the tool calls."""
    results_arrived: float | None = None
    waits: int = 0


class Delegate(Script):
    """In each round, the parent starts children in one turn and gets all their results."""

    def __init__(self, runtime: Runtime, children: int, rounds: int = 1) -> None:
        super().__init__(runtime)
        self.children, self.rounds_wanted = children, rounds
        self.rounds: list[Round] = []
        self.last_round_ms: float | None = None

    async def parent_turn(self, request: Request) -> Reply:
        if self.rounds and (last := self.rounds[-1]).results_arrived is None:
            results = set(results_in(request.text))
            if missing := [child for child in last.children if child not in results]:
                return self.wait(last, request, missing)
            last.results_arrived = request.arrived
            if len(self.rounds) == self.rounds_wanted:
                self.last_round_ms = (request.arrived - last.delegating.answered) * 1000
        if len(self.rounds) == self.rounds_wanted:
            return "all done"
        first = len(self.rounds) * self.children
        children = range(first, first + self.children)
        self.rounds.append(Round(children, request))
        return self.runtime.delegate({it: f"BENCH_CHILD_{it}_ do the work" for it in children})

    def wait(self, last: Round, request: Request, missing: list[int]) -> Reply:
        last.waits += 1
        if last.waits < 4 * self.children + 10 and (calls := self.runtime.wait(request, missing)):
            return calls
        self.error = f"{len(missing)} results are missing: {json.dumps(request.messages[-2:])}"
        return "giving up"


class Hold(Delegate):
    """The parent waits for `release`, and its children wait for good."""

    def __init__(self, runtime: Runtime, children: int) -> None:
        super().__init__(runtime, children)
        self.release = asyncio.Event()

    async def parent_turn(self, request: Request) -> Reply:
        await self.release.wait()
        return await super().parent_turn(request)

    async def child_turn(self, child: int, request: Request) -> Reply:
        return await never()


class Leak(Delegate):
    """Each child calls both MCP servers, and then runs a command that starts a daemon."""

    def __init__(self, runtime: Runtime, children: int) -> None:
        super().__init__(runtime, children)
        self.in_shell: set[int] = set()

    async def child_turn(self, child: int, request: Request) -> Reply:
        if request is self.child_requests[child]:
            return [self.runtime.ping(server) for server in MCP_SERVERS]
        if child in self.in_shell:
            return await never()
        if not all(f"pong from {server}" in request.text for server in MCP_SERVERS):
            self.error = f"an MCP call failed: {json.dumps(request.messages[-2:])}"
        self.in_shell.add(child)
        return [self.runtime.shell(LEAKY_COMMAND)]


class Workflow(Script):
    """The parent, if the runtime needs one, starts a workflow and waits for its output."""

    def __init__(self, runtime: Runtime, source: str) -> None:
        super().__init__(runtime)
        self.source = source
        self.output: str | None = None
        self.output_arrived = float("nan")

    async def parent_turn(self, request: Request) -> Reply:
        if request is self.parent_request:
            return [self.runtime.workflow_call(self.source)]
        if self.output is None:
            self.output = self.runtime.workflow_output(request)
            self.output_arrived = request.arrived
        return "waiting" if self.output is None else "all done"
