"""Reads the control groups, of either version, that this process is in."""

import os
from collections.abc import Iterator
from contextlib import suppress

from jobyard.launch.tree import read_proc


def folders(controller: str, proc: str = "self") -> list[str]:
    """The folders of this process's group and of its visible ancestors, the innermost first."""
    groups = [line.split(":", 2)[1:] for line in os.fsdecode(read_proc(f"{proc}/cgroup")).splitlines()]
    found = []
    for line in os.fsdecode(read_proc(f"{proc}/mountinfo")).splitlines():
        fields = line.split()
        root, mount, kind, options = fields[3], fields[4], fields[-3], fields[-1].split(",")
        if kind == "cgroup2" or (kind == "cgroup" and controller in options):
            wanted = "" if kind == "cgroup2" else controller
            for controllers, group in groups:
                relative = os.path.relpath(group, root)
                if wanted in controllers.split(",") and not relative.startswith(".."):
                    parts = [] if relative == "." else relative.split("/")
                    found += [os.path.join(mount, *parts[:depth]) for depth in range(len(parts), -1, -1)]
    return found


def read(among: list[str], *names: str) -> Iterator[list[str]]:
    """The words of these files together, for each folder that has them all."""
    for folder in among:
        with suppress(OSError):
            words = []
            for name in names:
                with open(os.path.join(folder, name)) as file:
                    words += file.read().split()
            yield words


def cpu_limit(among: list[str]) -> float | None:
    quotas = (*read(among, "cpu.max"), *read(among, "cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min((int(quota) / int(period) for quota, period in quotas if quota.isdigit()), default=None)


def memory_limit(among: list[str]) -> int | None:
    limits = (*read(among, "memory.max"), *read(among, "memory.limit_in_bytes"))
    return min((int(limit) for [limit] in limits if limit.isdigit()), default=None)


def oom_kills(among: list[str]) -> int:
    """How many processes the kernel has killed for memory: in the nearest group that counts, or on the machine."""
    counters = (*read(among, "memory.events"), *read(among, "memory.oom_control"), *read(["/proc"], "vmstat"))
    return next((int(words[words.index("oom_kill") + 1]) for words in counters if "oom_kill" in words), 0)
