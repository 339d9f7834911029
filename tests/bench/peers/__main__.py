"""Measures brood beside other runtimes, against a model that answers at once.

BROOD_BIN names the binary (target/release/brood), and PEERS_DIR the folder that the other runtimes
are installed in (target/peers). It needs Linux, npm, unshare, mount and ip. Each trial's figures
go to stderr, and the table to stdout.
"""

import argparse
import asyncio
import os
import sys
from pathlib import Path

from rig import BROOD

from . import isolation, processes
from .install import INSTALLED, REPOSITORY
from .rows import ROWS, RUNTIMES
from .schedule import PASSES, measure
from .table import table


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "tests/bench/peers/run",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    for flag, names in (("--rows", list(ROWS)), ("--runtimes", list(RUNTIMES))):
        parser.add_argument(
            flag, nargs="+", choices=names, default=names, metavar="NAME", help="only: %(choices)s"
        )
    parser.add_argument(
        "--passes",
        type=int,
        choices=range(1, PASSES + 1),
        default=PASSES,
        help="fewer give a quicker, rougher table",
    )
    parser.add_argument(isolation.FLAG, action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    chosen = [runtime for name, runtime in RUNTIMES.items() if name in arguments.runtimes]
    rows = [row for name, row in ROWS.items() if name in arguments.rows]
    rows = [row for row in rows if any(runtime in row.runtimes for runtime in chosen)]
    runtimes = [runtime for runtime in chosen if any(runtime in row.runtimes for row in rows)]
    if not rows:
        sys.exit("None of those rows is measured for those runtimes.")
    if not arguments.isolated:
        for runtime in runtimes:
            runtime.install()
        isolation.restart_in_namespaces()

    isolation.set_up(keep=[REPOSITORY, INSTALLED, Path(BROOD).parent, Path(sys.prefix)])
    before = processes.CpuTime.now()
    results = asyncio.run(measure(rows, runtimes, arguments.passes))
    others = processes.CpuTime.now().share_of_others(since=before)
    print(table(rows, results))
    print(f"\nOther programs took {others:.0%} of the {os.cpu_count()} cores meanwhile.")
    if any(result.failed for result in results.values()):
        sys.exit("A trial failed: its reason is above.")


main()
