"""The core alone on a made-up clock, with workers that run nothing and never fail."""

import heapq
import time
from collections.abc import Callable
from itertools import count

from msgspec.structs import replace

from bench import fakes
from jobyard.core.door import Core
from jobyard.core.events import Arrived, Event, Heard, Send, Submitted, Tick
from jobyard.formats.submission import build
from jobyard.model.items import Indexes, IndexRun
from jobyard.model.orders import Allocate, Allocation, Delivery, Run
from jobyard.model.spec import Policy
from jobyard.model.stored import Counters, Snapshot

_SPEC = build(["/bin/true"], {}).spec
_ENDLESS_LEASE = 1e12


class Drill:
    """`seconds` says how long a job's next task takes, which must be long enough for it to go singly."""

    def __init__(self, seconds: Callable[[Allocation], float], users: frozenset[str] = frozenset()) -> None:
        self.now = 0.0
        self.core = Core(Snapshot(Counters()), _ENDLESS_LEASE, self.now)
        self.cpu_seconds, self.events = 0.0, 0
        self._seconds, self._users = seconds, users
        self._allocations: dict[int, Allocation] = {}
        self._running: list[tuple[float, int, str, Run, float]] = []  # by when they end
        self._serials = count()

    def add_workers(self, workers: int, cpus: int) -> None:
        for number in range(workers):
            self.handle(Arrived(replace(fakes.hello(f"node{number}", cpus), trust=self._users), "lab", watched=False))

    def submit(self, user: str, tasks: int = 1, **policy) -> int:
        step = replace(_SPEC.steps[0], items=Indexes(tasks, (IndexRun(0, 1, 1),)), policy=Policy(**policy))
        return self.handle(Submitted(replace(_SPEC, steps=(step,)), user=user))

    def run_until(self, moment: float) -> None:
        while self._running and self._running[0][0] <= moment:
            self.end_one()
        self.now = max(self.now, moment)

    def run_to_the_end(self) -> None:
        while self._running:
            self.end_one()

    def end_one(self) -> None:
        self.now, serial, worker, run, seconds = heapq.heappop(self._running)
        if self.core.deadline is not None and self.core.deadline <= self.now:
            self.handle(Tick())
        self.handle(Heard(worker, Delivery(serial, fakes.report(run, lambda _: fakes.Ending(seconds=seconds)))))

    def handle(self, event: Event) -> int:
        start = time.thread_time()
        outcome = self.core.handle(event, self.now)
        self.cpu_seconds, self.events = self.cpu_seconds + time.thread_time() - start, self.events + 1
        for effect in outcome.effects:
            match effect:
                case Send(_, Allocate(allocation)):
                    self._allocations[allocation.id] = allocation
                case Send(worker, Run() as run):
                    seconds = self._seconds(self._allocations[run.allocation]) * len(run.tasks)
                    heapq.heappush(self._running, (self.now + seconds, next(self._serials), worker, run, seconds))
        return outcome.answer
