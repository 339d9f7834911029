"""What is done to a runtime, and the figures that one trial gives."""

import asyncio
import json
import signal
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from . import processes
from .runtimes.base import Runtime
from .scripts import DAEMON, FOREGROUND, WORKFLOW, Delegate, Hold, Leak, Workflow, results_in
from .trial import Trial, launch

Figures = dict[str, float]


async def last_round_ms(trial: Trial, script: Delegate) -> float:
    """From the model's tool calls to the parent's request that carries every result."""
    await trial.until(lambda: script.last_round_ms is not None)
    assert script.last_round_ms is not None
    return script.last_round_ms


async def warm_up(runtime: Runtime) -> None:
    """Runs that end by themselves, so that first-run setup and compile caches are on disk."""
    for children in (1, 2):
        script = Delegate(runtime, children)
        async with launch(script) as trial:
            await last_round_ms(trial, script)
            await trial.until(trial.has_exited)
            await asyncio.sleep(0.5)


async def latency(runtime: Runtime) -> Figures:
    """From launch to the first request, and the third delegation of one process."""
    script = Delegate(runtime, children=1, rounds=3)
    async with launch(script) as trial:
        warm = await last_round_ms(trial, script)
        cold = (script.rounds[0].delegating.arrived - trial.launched) * 1000
        return {"cold_ms": cold, "warm_ms": warm}


async def request_size(runtime: Runtime) -> Figures:
    script = Delegate(runtime, children=1)
    async with launch(script) as trial:
        await last_round_ms(trial, script)
        return {"bytes": len(script.child_requests[0].text.encode())}


async def fan_out(children: int, runtime: Runtime) -> Figures:
    script = Delegate(runtime, children)
    async with launch(script) as trial:
        return {"ms": await last_round_ms(trial, script)}


async def memory(children: int, runtime: Runtime) -> Figures:
    """While every child waits for the model. The pauses let the runtime settle."""
    script = Hold(runtime, children)
    async with launch(script) as trial:
        await trial.until(lambda: script.parent_request)
        await asyncio.sleep(1)
        script.release.set()
        await trial.until(lambda: len(script.child_requests) == children)
        await asyncio.sleep(1)
        return {"mib": processes.memory_mib()}


async def stop(how: signal.Signals, runtime: Runtime) -> Figures:
    """Signals the first process while eight children run commands, and waits up to 3 s."""
    children = 8

    def all_are_sleeping() -> bool:
        commands = list(processes.alive().values())
        return commands.count(DAEMON) == commands.count(FOREGROUND) == children

    async with launch(Leak(runtime, children), with_mcp=True) as trial:
        await trial.until(all_are_sleeping, poll=0.1)
        await asyncio.sleep(0.3)
        start = time.monotonic()
        trial.process.send_signal(how)
        while (left := processes.alive()) and time.monotonic() - start < 3:
            await asyncio.sleep(0.01)
        return {"ms": (time.monotonic() - start) * 1000, "left": len(left)}


async def workflow(agents: int, runtime: Runtime) -> Figures:
    """From launch to the workflow's output."""
    source = WORKFLOW % agents
    script, command = Workflow(runtime, source), runtime.workflow_command(source)
    async with launch(script, command) as trial:
        if command:
            await trial.until(trial.has_exited, poll=0.002)
            end = time.monotonic()
            if trial.process.returncode != 0:
                raise trial.error(f"it exited with {trial.process.returncode}")
            output = json.loads(trial.stdout.read_text())["output"]
        else:
            await trial.until(lambda: script.output is not None)
            output, end = script.output, script.output_arrived
        if results_in(str(output)) != list(range(agents)) or len(script.child_requests) != agents:
            raise trial.error(f"the output is not {agents} results in order: {output}")
        return {"ms": (end - trial.launched) * 1000}


async def workflow_memory(agents: int, runtime: Runtime) -> Figures:
    """The peak. It has a launch of its own, because sampling slows the run."""
    run, peak = asyncio.create_task(workflow(agents, runtime)), 0.0
    while not run.done():
        peak = max(peak, processes.memory_mib())
        await asyncio.wait([run], timeout=0.01)
    await run
    return {"mib": peak}


@dataclass(frozen=True)
class Scenario:
    name: str
    run: Callable[[Runtime], Awaitable[Figures]]
    trials: tuple[int, int, int] = (1, 1, 1)
    """How many in each pass. Slow scenarios whose figures vary little get fewer."""


LATENCY = Scenario("latency", latency, (4, 4, 4))
REQUEST_SIZE = Scenario("request size", request_size, (1, 0, 0))
FAN_OUT_64 = Scenario("64 children", partial(fan_out, 64))
FAN_OUT_1000 = Scenario("1,000 children", partial(fan_out, 1000))
MEMORY_8 = Scenario("memory with 8", partial(memory, 8))
MEMORY_32 = Scenario("memory with 32", partial(memory, 32))
SIGINT = Scenario("SIGINT", partial(stop, signal.SIGINT))
SIGKILL = Scenario("SIGKILL", partial(stop, signal.SIGKILL), (1, 1, 0))
WORKFLOW_TIME = Scenario("workflow", partial(workflow, 1000))
WORKFLOW_MEMORY = Scenario("workflow memory", partial(workflow_memory, 1000), (1, 1, 0))
