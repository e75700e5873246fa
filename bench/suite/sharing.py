"""How well, and how cheaply, the core shares a pool."""

import gc
import os
import random
from collections import Counter
from functools import partial
from pathlib import Path

from bench import workload
from bench.drill import Drill
from bench.figures import COUNT, MICROSECONDS, SHARE, TIMES, AtLeast, AtMost, Figure, Skipped, ratios
from bench.harness import Plan, verify
from jobyard.core.events import QueueSet
from jobyard.model.orders import Allocation
from jobyard.model.sharing import Queue
from jobyard.model.spec import Ladder
from jobyard.model.units import MILLI

POOLS = ((32, 6, 0.9), (64, 3, 0.9), (16, 8, 0.8))  # CPUs of a host, hosts, and the load
USERS, WORKERS, FEW_JOBS = 200, 1000, 1000


def weights(plan: Plan):
    """two queues of weights 3 and 1, both with a backlog, on a made-up clock"""
    for workers, cpus in ((1, 2), (1, 10), (25, 4)):
        shares = [_share_of_heavier(plan, workers, cpus, seed) for seed in range(plan.rounds)]
        name = f"{workers * cpus} CPUs: the heavier queue's share"
        yield Figure(f"{name}, at least", shares, SHARE, AtLeast(0.72), summarise=min)
        yield Figure(f"{name}, at most", shares, SHARE, AtMost(0.78), summarise=max)


def _share_of_heavier(plan: Plan, workers: int, cpus: int, seed: int) -> float:
    """Its tasks are a third as long as the other's, so that counting turns would not do."""
    chance, used = random.Random(seed), Counter[int]()

    def seconds(allocation: Allocation) -> float:
        used[allocation.job] += (each := chance.uniform(5, 15) * (3 if allocation.job == 1 else 1))
        return each

    drill = Drill(seconds)
    for name, weight in (("light", 1), ("heavy", 3)):
        drill.handle(QueueSet(Queue(name, weight=weight)))
        drill.submit("", 10_000_000, queue=name)
    drill.add_workers(workers, cpus)
    for _ in range(plan.sized(10_000)):
        drill.end_one()
    return used[2] / used.total()


def workload_log(plan: Plan):
    """the jobs of a cluster's log that fit one host, on a loaded pool and a made-up clock"""
    if not (path := os.environ.get("WORKLOAD_LOG")):
        yield Skipped("the log", "WORKLOAD_LOG names no file")
        return
    for host_cpus, hosts, load in POOLS:
        jobs = workload.read(Path(path), host_cpus, hosts, load)
        starts = {
            "Jobyard": _starts(jobs, host_cpus, hosts),
            "FCFS": workload.in_order_of_arrival(jobs, host_cpus, hosts, backfill=False),
            "EASY": workload.in_order_of_arrival(jobs, host_cpus, hosts, backfill=True),
        }
        slowdown = {name: workload.mean_slowdown(jobs, each) for name, each in starts.items()}
        longest = {
            name: max(at - job.submitted for job, at in zip(jobs, each, strict=True)) for name, each in starts.items()
        }
        pool = f"{hosts} hosts of {host_cpus} at {load:.0%}"
        yield Figure(f"{pool}: mean bounded slowdown", [slowdown["Jobyard"]], COUNT)
        yield Figure(f"{pool}: that / FCFS's", [slowdown["Jobyard"] / slowdown["FCFS"]], TIMES, AtMost(0.5))
        yield Figure(f"{pool}: that / EASY's", [slowdown["Jobyard"] / slowdown["EASY"]], TIMES, AtMost(1))
        yield Figure(f"{pool}: longest wait / FCFS's", [longest["Jobyard"] / longest["FCFS"]], TIMES)


def _starts(jobs: list[workload.Job], host_cpus: int, hosts: int) -> list[float]:
    starts: dict[int, float] = {}

    def seconds(allocation: Allocation) -> float:
        starts[allocation.job] = drill.now
        return jobs[allocation.job - 1].seconds

    drill = Drill(seconds, frozenset(job.user for job in jobs))
    drill.add_workers(hosts, host_cpus)
    for job in jobs:
        drill.run_until(job.submitted)
        drill.submit(job.user, cpus=job.cpus * MILLI, time=Ladder(job.limit, job.limit))
    drill.run_to_the_end()
    verify("the jobs that started", len(starts), len(jobs))
    return [starts[id] for id in sorted(starts)]


def backlog(plan: Plan):
    """the core alone, with 100,000 waiting jobs of 200 users on 1,000 workers"""
    sizes = {"many": plan.sized(100_000), "few": FEW_JOBS}
    many, few = plan.in_turn({name: partial(_cost, plan, jobs) for name, jobs in sizes.items()}).values()
    yield Figure(f"an event: cost / that with {FEW_JOBS:,} waiting jobs", ratios(many, few), TIMES, AtMost(2))
    yield Figure("an event", [cost * 1e6 for cost in many], MICROSECONDS)


def _cost(plan: Plan, waiting: int) -> float:
    """Jobs of several widths and limits come as fast as they end, so that the backlog stays."""
    gc.collect()
    chance, users = random.Random(0), [f"user{number}" for number in range(USERS)]
    drill = Drill(lambda _: chance.uniform(10, 600), frozenset(users))
    drill.add_workers(plan.sized(WORKERS), cpus=8)

    def submit() -> None:
        limit = chance.choice([600, 3600, 36000])
        drill.submit(chance.choice(users), cpus=chance.choice([1, 1, 2, 4, 8]) * MILLI, time=Ladder(limit, limit))

    def backlog() -> int:
        return len(drill.core.yard.jobs) - len(drill.core.yard.batches)

    while backlog() < waiting:
        submit()
    drill.cpu_seconds = drill.events = 0
    for _ in range(plan.sized(5000)):
        drill.end_one()
        while backlog() < waiting:
            submit()
    return drill.cpu_seconds / drill.events
