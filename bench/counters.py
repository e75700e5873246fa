"""What the kernel has counted of another process."""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

import psutil

_CPUCLOCK_SCHED = 2
_SECONDS_BETWEEN_LOOKS = 0.2


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond. This is clock_getcpuclockid(3), which Python lacks."""
    return time.clock_gettime(~pid << 3 | _CPUCLOCK_SCHED)


def peak_megabytes(pid: int) -> float:
    return _megabytes(pid, "VmHWM")


@contextmanager
def watch_growth(find_processes: Callable[[], list[psutil.Process]]) -> Iterator[dict[int, float]]:
    """By pid, how many megabytes each one's peak lies above its size on entry. A newcomer's whole peak counts."""
    sizes = {process.pid: _megabytes(process.pid, "VmRSS") for process in find_processes()}
    growth: dict[int, float] = {}
    done = Event()

    def look() -> None:
        for process in find_processes():
            with suppress(OSError, ValueError):  # it has ended
                growth[process.pid] = peak_megabytes(process.pid) - sizes.get(process.pid, 0)

    def watch() -> None:
        while not done.wait(_SECONDS_BETWEEN_LOOKS):
            look()
        look()

    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(watch)
        try:
            yield growth
        finally:
            done.set()
        watching.result()


def _megabytes(pid: int, field: str) -> float:
    [kibibytes] = re.findall(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6
