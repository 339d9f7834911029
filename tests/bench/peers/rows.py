"""The table's rows: the scenarios that each needs, and how their trials become one figure."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from . import scenarios
from .runtimes.base import Runtime
from .runtimes.brood import Brood
from .runtimes.claude_code import ClaudeCode
from .runtimes.codex import Codex
from .runtimes.openai_agents import OpenAiAgents
from .runtimes.pi import PiSubagents
from .scenarios import Figures, Scenario

TIMED: tuple[type[Runtime], ...] = (Brood, OpenAiAgents, ClaudeCode, Codex)
ALL: tuple[type[Runtime], ...] = (*TIMED, PiSubagents)
RUNTIMES = {runtime.name: runtime for runtime in ALL}

Trials = list[Figures]
Cell = float | str


@dataclass
class Row:
    title: str
    scenarios: list[Scenario]
    cell: Callable[..., Cell]
    """Takes the trials of each scenario."""
    runtimes: tuple[type[Runtime], ...] = TIMED


def median_of(figure: str) -> Callable[[Trials], float]:
    return lambda trials: median(trial[figure] for trial in trials)


ms, mib = median_of("ms"), median_of("mib")


def most_left(trials: Trials) -> str:
    return f"{max(trial['left'] for trial in trials):.0f}"


def ms_until_gone(trials: Trials) -> Cell:
    return f"leaves {most_left(trials)}" if any(trial["left"] for trial in trials) else ms(trials)


ROWS = {
    "cold-start": Row("Cold start, ms", [scenarios.LATENCY], median_of("cold_ms")),
    "delegation": Row("A warm delegation, ms", [scenarios.LATENCY], median_of("warm_ms")),
    "fan-out": Row("64 children at once, ms", [scenarios.FAN_OUT_64], ms),
    "memory": Row("Memory with 32 children, MiB", [scenarios.MEMORY_32], mib),
    "child-memory": Row(
        "Each further child, MiB",
        [scenarios.MEMORY_8, scenarios.MEMORY_32],
        lambda few, many: (mib(many) - mib(few)) / (32 - 8),
    ),
    "sigint": Row("SIGINT until all is gone, ms", [scenarios.SIGINT], ms_until_gone),
    "sigkill": Row("Processes left after SIGKILL", [scenarios.SIGKILL], most_left),
    "workflow": Row(
        "A workflow of 1,000 agents, ms", [scenarios.WORKFLOW_TIME], ms, (Brood, ClaudeCode)
    ),
    "workflow-memory": Row(
        "That workflow's peak memory, MiB", [scenarios.WORKFLOW_MEMORY], mib, (Brood, ClaudeCode)
    ),
    # openai-agents has no prompt or tools of its own, so its request would be this benchmark's.
    "request-size": Row(
        "A child's first request, bytes",
        [scenarios.REQUEST_SIZE],
        median_of("bytes"),
        (Brood, ClaudeCode, Codex, PiSubagents),
    ),
    "scaling": Row(
        "Time for each of 1,000 children, against 64",
        [scenarios.FAN_OUT_64, scenarios.FAN_OUT_1000],
        lambda few, many: (ms(many) / 1000) / (ms(few) / 64),
        (Brood,),
    ),
}
