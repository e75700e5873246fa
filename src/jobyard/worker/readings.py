"""The clock that leases run on, and how busy this machine is."""

import os
import time
from functools import lru_cache

from jobyard.launch.tree import read_proc
from jobyard.model.process import ProcessId
from jobyard.model.records import Conditions


def boot_time() -> float:
    """Unlike the monotonic clock, it runs on while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def process_age() -> float:
    """It includes the time of a script that ended in `exec`."""
    return boot_time() - ProcessId.of(os.getpid()).started / os.sysconf("SC_CLK_TCK")


def conditions() -> Conditions:
    return _conditions(second=int(time.monotonic()))


@lru_cache(maxsize=1)
def _conditions(second: int) -> Conditions:
    one, five, fifteen, threads, _ = read_proc("loadavg").split()
    running, total = threads.split(b"/")
    memory = {line.split()[0]: int(line.split()[1]) * 1024 for line in read_proc("meminfo").splitlines()}
    load = (float(one), float(five), float(fifteen))
    return Conditions(load, memory[b"MemAvailable:"], memory[b"SwapFree:"], int(running), int(total))
