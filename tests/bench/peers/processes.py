"""Counts processes and what they use.

The benchmark is the first process of its PID namespace, so it started every other one in /proc,
daemons included.
"""

import os
import resource
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self


def alive() -> dict[int, str]:
    """The command line of each live process but this one."""
    found = {}
    for name in os.listdir("/proc"):
        if name.isdigit() and name != "1":
            with suppress(OSError):
                fields = Path(f"/proc/{name}/stat").read_text().rpartition(")")[2].split()
                state, threads = fields[0], fields[17]
                # A process shows as a zombie once its first thread ends.
                if state != "Z" or threads != "1":
                    command = Path(f"/proc/{name}/cmdline").read_text()
                    found[int(name)] = command.replace("\0", " ").strip()
    return found


def memory_mib() -> float:
    """The summed PSS, which counts a shared page once."""
    kib = 0
    for pid in alive():
        with suppress(OSError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            kib += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return kib / 1024


def kill_all() -> None:
    if os.getpid() != 1:
        raise RuntimeError("these processes are not the benchmark's own")
    while True:
        for pid in alive():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        time.sleep(0.01)


@dataclass
class CpuTime:
    """The whole machine's, in clock ticks."""

    total: float
    others: float
    """Spent by programs that the benchmark did not start."""

    @classmethod
    def now(cls) -> Self:
        ticks = [int(it) for it in Path("/proc/stat").read_text().split()[1:9]]
        idle = ticks[3] + ticks[4]
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        own = sum(it.ru_utime + it.ru_stime for it in usages) * os.sysconf("SC_CLK_TCK")
        return cls(sum(ticks), sum(ticks) - idle - own)

    def share_of_others(self, since: Self) -> float:
        return max(0, self.others - since.others) / max(1, self.total - since.total)
