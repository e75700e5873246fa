"""A log in the Standard Workload Format, and the two textbook schedulers that Jobyard's is held against."""

import heapq
from pathlib import Path
from statistics import mean
from typing import NamedTuple

SHORTEST = 10  # seconds; a shorter job's slowdown is reckoned as if it took this long


class Job(NamedTuple):
    submitted: float
    seconds: float
    cpus: int
    limit: float
    user: str


def read(path: Path, host_cpus: int, hosts: int, load: float) -> list[Job]:
    """The jobs that ran and fit one host, with their arrivals brought closer until they ask that much of the pool."""
    rows = (line.split() for line in path.read_text().splitlines() if line.strip() and not line.startswith(";"))
    jobs = [Job(float(r[1]), float(r[3]), int(r[4]), max(float(r[8]), float(r[3])), f"user{r[11]}") for r in rows]
    jobs = sorted(job for job in jobs if job.seconds >= 1 and 0 < job.cpus <= host_cpus)
    work, span = sum(job.seconds * job.cpus for job in jobs), jobs[-1].submitted - jobs[0].submitted
    squeeze = work / (load * hosts * host_cpus) / span
    return [job._replace(submitted=(job.submitted - jobs[0].submitted) * squeeze) for job in jobs]


def mean_slowdown(jobs: list[Job], starts: list[float]) -> float:
    turnarounds = (start - job.submitted + job.seconds for job, start in zip(jobs, starts, strict=True))
    return mean(max(1, each / max(job.seconds, SHORTEST)) for job, each in zip(jobs, turnarounds, strict=True))


def in_order_of_arrival(jobs: list[Job], host_cpus: int, hosts: int, backfill: bool) -> list[float]:
    """When each starts, on the fullest host that it fits. With `backfill`, by EASY's rule."""
    free, starts, waiting, arrived = [host_cpus] * hosts, [0.0] * len(jobs), [], 0
    running: list[tuple[float, int, int]] = []  # end, host and job

    def start(at: int, allowed: list[int]) -> int | None:
        host = min((host for host in allowed if free[host] >= jobs[at].cpus), key=free.__getitem__, default=None)
        if host is not None:
            free[host], starts[at] = free[host] - jobs[at].cpus, now
            heapq.heappush(running, (now + jobs[at].seconds, host, at))
            waiting.remove(at)
        return host

    def earliest_room(cpus: int) -> tuple[float, int, int]:
        """By the limits: when, where, and how many CPUs will be to spare."""
        will_be_free = free.copy()
        for end, host, at in sorted((starts[at] + jobs[at].limit, host, at) for _, host, at in running):
            will_be_free[host] += jobs[at].cpus
            if will_be_free[host] >= cpus:
                return end, host, will_be_free[host] - cpus
        raise ValueError("a job fits no host")

    while running or arrived < len(jobs):
        if running and (arrived == len(jobs) or running[0][0] <= jobs[arrived].submitted):
            now, host, at = heapq.heappop(running)
            free[host] += jobs[at].cpus
        else:
            now, arrived = jobs[arrived].submitted, arrived + 1
            waiting.append(arrived - 1)
        while waiting and start(waiting[0], list(range(hosts))) is not None:
            pass
        if backfill and waiting:
            shadow, kept, spare = earliest_room(jobs[waiting[0]].cpus)
            for at in waiting[1:]:
                outlasts = now + jobs[at].limit > shadow
                allowed = [host for host in range(hosts) if host != kept or not outlasts or jobs[at].cpus <= spare]
                if start(at, allowed) == kept and outlasts:
                    spare -= jobs[at].cpus
    return starts
