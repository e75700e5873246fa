"""The core alone, on a made-up clock: its cost per event must not grow with the number of workers."""

import gc
import heapq
import random
import time
from functools import partial

from bench import fakes
from bench.figures import MICROSECONDS, TIMES, AtMost, Figure, ratios
from bench.harness import Plan, verify
from jobyard.core.door import Core
from jobyard.core.events import Arrived, Event, Heard, Send, Submitted, Tick
from jobyard.formats.submission import build
from jobyard.model.orders import Delivery, Run
from jobyard.model.settings import ServerSettings
from jobyard.model.stored import Counters, Snapshot

TASKS = 1_000_000
FEW_WORKERS = 100


class _Pool:
    """Workers of one slot. Tasks take a second or two, so each report holds one, however many workers there are."""

    def __init__(self) -> None:
        self._now = 0.0
        self._core = Core(Snapshot(Counters()), ServerSettings().lease_seconds(), self._now)
        self._chance = random.Random(0)
        self._running: list[tuple[float, str, Run]] = []  # by when they end
        self._core.handle(Submitted(build(["/bin/true"], {"array": f"1-{TASKS}"}).spec), self._now)

    def arrive(self, workers: int) -> float:
        """Returns the CPU seconds per arrival."""
        spent = sum(self._handle(Arrived(fakes.hello(f"node{n}", 1), "pool", watched=False)) for n in range(workers))
        verify("the workers with a task", len(self._running), workers)
        return spent / workers

    def report(self, reports: int, failing: float) -> float:
        """Returns the CPU seconds per report, with the ticks that fall between them."""
        spent, before = 0.0, self._ended()
        for serial in range(reports):
            self._now, worker, run = heapq.heappop(self._running)
            if self._core.deadline is not None and self._core.deadline <= self._now:
                spent += self._handle(Tick())
            report = fakes.report(run, lambda _: fakes.Ending(int(self._chance.random() < failing), seconds=1.5))
            spent += self._handle(Heard(worker, Delivery(serial, report)))
        verify("the tasks that ended", self._ended() - before, reports)
        return spent / reports

    def _ended(self) -> int:
        [step] = self._core.yard.steps.values()
        return sum(step.stored.counts.get(state, 0) for state in ("succeeded", "failed"))

    def _handle(self, event: Event) -> float:
        start = time.thread_time()
        outcome = self._core.handle(event, self._now)
        spent = time.thread_time() - start
        for effect in outcome.effects:
            if isinstance(effect, Send) and isinstance(effect.order, Run):
                heapq.heappush(self._running, (self._now + self._chance.uniform(1, 2), effect.worker, effect.order))
        return spent


def core(plan: Plan):
    """the core alone, with 10,000 workers and a million tasks"""
    sizes = {"many": plan.sized(10_000), "few": FEW_WORKERS}
    many, few = plan.in_turn({name: partial(_costs, plan, workers) for name, workers in sizes.items()}).values()
    for event in many[0]:
        costs = [each[event] for each in many]
        growth = ratios(costs, [each[event] for each in few])
        yield Figure(f"{event}: cost / that at {FEW_WORKERS} workers", growth, TIMES, AtMost(2))
        yield Figure(event, [cost * 1e6 for cost in costs], MICROSECONDS)


def _costs(plan: Plan, workers: int) -> dict[str, float]:
    gc.collect()  # or a small pool would pay for the large one before it
    pool = _Pool()
    return {
        "an arrival": pool.arrive(workers),
        "a report": pool.report(plan.sized(20_000), failing=0),
        "a report, if a tenth fail": pool.report(plan.sized(10_000), failing=0.1),
    }
