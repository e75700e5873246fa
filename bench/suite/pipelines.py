"""Pipelines with declared files, beside make and Snakemake: run, run again, and grown 25 times."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench import peers
from bench.chain import Chain, new_chain
from bench.counters import peak_megabytes
from bench.figures import MEGABYTES, MICROSECONDS, SECONDS, TIMES, AtLeast, AtMost, Figure, ratios
from bench.harness import Plan, verify
from bench.peers import MAKE, SNAKEMAKE
from bench.yard import Yard, default_yard

SMALL, LARGE = 2000, 50_000  # samples
JOBYARD = "Jobyard"
FIRST, AGAIN = "first run", "nothing changed"
TARGETS = {(FIRST, SNAKEMAKE): AtLeast(10), (FIRST, MAKE): AtLeast(0.5), (AGAIN, SNAKEMAKE): AtLeast(10)}

Runner = Callable[[Path], float]  # runs the pipeline in a folder, and returns the seconds that it took


class _Run(NamedTuple):
    tasks: int
    seconds: float
    server_megabytes: float


def pipeline(plan: Plan):
    """3 steps x 2,000 samples with declared files, then again with nothing changed"""
    samples = plan.sized(SMALL)
    with new_chain(plan, samples) as snakemakes:
        present, skipped = peers.sort_out(
            {MAKE: partial(_make_twice, plan, samples), SNAKEMAKE: _SnakemakeTwice(snakemakes)}
        )
        rounds = plan.in_turn({JOBYARD: partial(_jobyard_twice, plan, samples)} | present)
    for run in (FIRST, AGAIN):
        seconds = {name: [each[run] for each in rounds[name]] for name in rounds}
        for peer in present:
            speed = ratios(seconds[peer], seconds[JOBYARD])
            yield Figure(f"{run}: speed / that of {peer}", speed, TIMES, TARGETS.get((run, peer)))
        for name in seconds:
            yield Figure(f"{run}: {name}", seconds[name], SECONDS)
    yield from skipped


def large_pipeline(plan: Plan):
    """3 steps x 50,000 samples"""
    run = partial(_jobyard_once, plan)
    runs = plan.in_turn({"one": partial(run, 1), "small": partial(run, plan.sized(SMALL))})
    large = run(plan.sized(LARGE))  # once, as it takes minutes

    def seconds_per_task(run: _Run, one: _Run) -> float:
        """Less the cost of any pipeline, which would flatter the larger."""
        return (run.seconds - one.seconds) / (run.tasks - one.tasks)

    large_costs = [seconds_per_task(large, one) for one in runs["one"]]
    small_costs = list(map(seconds_per_task, runs["small"], runs["one"]))
    yield Figure("time per task / that of 2,000 samples", ratios(large_costs, small_costs), TIMES, AtMost(1.3))
    yield Figure("the server's peak memory", [large.server_megabytes], MEGABYTES, AtMost(300))
    yield Figure("time per task", [cost * 1e6 for cost in large_costs], MICROSECONDS)


class _SnakemakeTwice:
    """Its first run takes minutes, so one stands for every round."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._first: float | None = None

    def __call__(self) -> dict[str, float]:
        self._first = self._first or _first_run(self._chain, peers.snakemake)
        return {FIRST: self._first, AGAIN: _rerun(self._chain, peers.snakemake)}


def _make_twice(plan: Plan, samples: int) -> dict[str, float]:
    with new_chain(plan, samples) as chain:
        return {FIRST: _first_run(chain, peers.make), AGAIN: _rerun(chain, peers.make)}


def _jobyard_twice(plan: Plan, samples: int) -> dict[str, float]:
    with new_chain(plan, samples) as chain, default_yard(plan) as yard:
        first = _first_run(chain, partial(_jobyard, yard))
        _verify_causes(yard, {"ok": chain.tasks})
        again = _rerun(chain, partial(_jobyard, yard))
        _verify_causes(yard, {"cached": chain.tasks})
    return {FIRST: first, AGAIN: again}


def _jobyard_once(plan: Plan, samples: int) -> _Run:
    with new_chain(plan, samples) as chain, default_yard(plan) as yard:
        seconds = _first_run(chain, partial(_jobyard, yard))
        verify("the tasks", yard.counts(), {"succeeded": chain.tasks})
        return _Run(chain.tasks, seconds, peak_megabytes(yard.server_pid))


def _jobyard(yard: Yard, folder: Path) -> float:
    return yard("run", "-f", "chain.yaml", cwd=folder).seconds


def _first_run(chain: Chain, runner: Runner) -> float:
    seconds = runner(chain.folder)
    chain.verify_outputs()
    return seconds


def _rerun(chain: Chain, runner: Runner) -> float:
    with chain.untouched():
        return runner(chain.folder)


def _verify_causes(yard: Yard, expected: dict[str, int]) -> None:
    verify("the records", Counter(attempt.cause for attempt in yard.client.job("last").attempts()), expected)
