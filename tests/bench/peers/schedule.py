"""Has the runtimes take turns, so that a change in the machine's speed falls on them all."""

import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from .rows import Row, Trials
from .runtimes.base import Runtime
from .scenarios import Scenario, warm_up
from .trial import TrialError

PASSES = 3


@dataclass
class Result:
    trials: dict[Scenario, Trials] = field(default_factory=dict)
    failed: set[Scenario] = field(default_factory=set)


Results = dict[type[Runtime], Result]


async def measure(rows: list[Row], runtimes: list[type[Runtime]], passes: int) -> Results:
    results = {runtime: Result() for runtime in runtimes}
    for number in range(passes):
        for runtime, result in results.items():
            needed = [it for row in rows if runtime in row.runtimes for it in row.scenarios]
            turn = [it for it in dict.fromkeys(needed) for _ in range(it.trials[number])]
            if turn:
                print(f"Pass {number + 1} of {passes}: {runtime.name}", file=sys.stderr)
                # On a disk, and outside the repository, whose files a runtime would read.
                with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
                    await take_turn(runtime(Path(scratch)), turn, result)
    return results


async def take_turn(runtime: Runtime, scenarios: list[Scenario], result: Result) -> None:
    try:
        await warm_up(runtime)
    except TrialError as error:
        print(f"  The warm-up failed: {error}", file=sys.stderr)
        result.failed.update(scenarios)
    for scenario in scenarios:
        if scenario in result.failed:
            continue
        try:
            figures = await scenario.run(runtime)
        except TrialError as error:
            print(f"  {scenario.name} failed: {error}", file=sys.stderr)
            result.failed.add(scenario)
        else:
            shown = ", ".join(f"{name} {round(value, 2)}" for name, value in figures.items())
            print(f"  {scenario.name}: {shown}", file=sys.stderr)
            result.trials.setdefault(scenario, []).append(figures)
