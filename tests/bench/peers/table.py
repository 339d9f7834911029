"""Writes the results as a Markdown table."""

from .install import VERSIONS
from .rows import Cell, Row
from .runtimes.base import Runtime
from .runtimes.brood import Brood
from .schedule import Result, Results


def table(rows: list[Row], results: Results) -> str:
    lines = [
        ["", *map(heading, results), "Against the best"],
        ["---", *["--:"] * (len(results) + 1)],
    ]
    for row in rows:
        cells = {runtime: cell(row, runtime, result) for runtime, result in results.items()}
        lines.append([row.title, *map(show, cells.values()), ratio(cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def heading(runtime: type[Runtime]) -> str:
    return f"{runtime.title} {VERSIONS[runtime.package]}" if runtime.package else runtime.title


def cell(row: Row, runtime: type[Runtime], result: Result) -> Cell:
    if runtime not in row.runtimes:
        return ""
    if result.failed.intersection(row.scenarios):
        return "failed"
    return row.cell(*(result.trials[scenario] for scenario in row.scenarios))


def ratio(cells: dict[type[Runtime], Cell]) -> str:
    """The best peer's figure over brood's. Less is better in every row."""
    figures = {runtime: it for runtime, it in cells.items() if not isinstance(it, str)}
    own = figures.pop(Brood, None)
    return f"{min(figures.values()) / own:.1f}\N{MULTIPLICATION SIGN}" if own and figures else ""


def show(value: Cell) -> str:
    if isinstance(value, str):
        return value
    decimals = 0 if value >= 10 else 1 if value >= 2 else 2
    return f"{value:,.{decimals}f}"
