"""Short tasks on a cluster, beside the engines' own arrays and other pilots; and what TLS costs."""

import os
import tempfile
from functools import partial

from bench.figures import PER_SECOND, SHARE, TIMES, AtLeast, Figure, Skipped, ratios
from bench.harness import CHECKOUT, SLOTS, Plan, timed, verify
from bench.peers import PROGRAMS
from bench.schedulers import GRID_ENGINE, SLURM, Scheduler
from bench.suite.throughput import submit_and_wait
from bench.yard import default_yard, started_yard, yard_over_tls

PEERS_PROGRAMS = CHECKOUT / "build" / "pool-peers" / "bin"
PEERS = {"Parsl": "parsl_run.py", "dask-jobqueue": "dask_run.py"}
SLOW_RATE = "{:,.1f}/s"


def pool(plan: Plan):
    """20,000 runs of /bin/true through a pool, from no worker to the end of wait"""
    count = plan.sized(20_000)
    for scheduler in map(Scheduler, (SLURM, GRID_ENGINE)):
        if reason := scheduler.why_missing():
            yield Skipped(scheduler.name, reason)
            continue
        with scheduler.running():
            ours = plan.repeat(partial(_pool_rate, plan, scheduler, count))
            # The others take about a minute each, so they are timed once.
            array = scheduler.array_rate(plan.folder, plan.sized(200))
            name = f"Jobyard on {scheduler.name}"
            yield Figure(f"{name} / its own array", [rate / array for rate in ours], TIMES, AtLeast(100))
            yield Figure(name, ours, PER_SECOND)
            yield Figure(f"{scheduler.name}'s array of {plan.sized(200)}", [array], SLOW_RATE)
            if scheduler.name == SLURM:
                yield from _beside_peers(plan, scheduler, count, ours)


def tls(plan: Plan):
    """20,000 runs of /bin/true on a worker over TLS, and on the local worker"""

    def rate(make_yard) -> float:
        with make_yard(plan) as yard:
            return submit_and_wait(yard, plan.sized(20_000))

    yards = {"over TLS": partial(yard_over_tls, slots=SLOTS), "local": default_yard}
    rates = plan.in_turn({name: partial(rate, make_yard) for name, make_yard in yards.items()})
    yield Figure("over TLS / local", ratios(rates["over TLS"], rates["local"]), SHARE, AtLeast(0.9))
    yield from (Figure(name, samples, PER_SECOND) for name, samples in rates.items())


def _pool_rate(plan: Plan, scheduler: Scheduler, count: int) -> float:
    with started_yard(plan, "--no-local-worker", "--listen", "127.0.0.1:0", prefix=scheduler.prefix) as yard:
        yard("pool", "add", scheduler.kind, "--cpus", SLOTS, "--max-workers", 1, env=scheduler.env)
        rate = submit_and_wait(yard, count)
        verify("that an engine's job ran them", bool(next(iter(yard.client.job("last").attempts())).engine_job), True)
        verify("that no job is left", yard.client.pools.remove(scheduler.kind), True)
    return rate


def _beside_peers(plan: Plan, slurm: Scheduler, count: int, ours: list[float]):
    if not (PEERS_PROGRAMS.parent / ".installed").exists():
        yield from (Skipped(name, "not installed") for name in PEERS)
        return
    rates = {name: _peer_rate(plan, slurm, program, count) for name, program in PEERS.items()}
    best = max(rates.values())
    yield Figure(f"Jobyard / the better of {' and '.join(PEERS)}", [rate / best for rate in ours], TIMES, AtLeast(2))
    yield from (Figure(name, [rate], PER_SECOND) for name, rate in rates.items())


def _peer_rate(plan: Plan, slurm: Scheduler, program: str, count: int) -> float:
    env = os.environ | slurm.env | {"PATH": f"{PEERS_PROGRAMS}:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory(dir=plan.folder) as folder:
        printed = timed(PEERS_PROGRAMS / "python", PROGRAMS / program, count, SLOTS, cwd=folder, env=env).output
    return count / float(printed.split()[-1])
