"""What the kernel has counted of another process."""

import re
import time
from pathlib import Path

_CPUCLOCK_SCHED = 2


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond. This is clock_getcpuclockid(3), which Python lacks."""
    return time.clock_gettime(~pid << 3 | _CPUCLOCK_SCHED)


def peak_megabytes(pid: int) -> float:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6
