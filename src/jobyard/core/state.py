"""What the core holds in memory: unfinished work, and the workers that may do it."""

import heapq
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from msgspec import Struct

from jobyard.core.events import Outcome, Send
from jobyard.core.pairing import Pairing
from jobyard.core.room import Room
from jobyard.model import stored
from jobyard.model.changes import Change
from jobyard.model.orders import Allocation, Limits, Order
from jobyard.model.ranges import Ranges
from jobyard.model.resources import Resources
from jobyard.model.spec import Policy
from jobyard.model.stored import Copy, Host, Link, Tally
from jobyard.model.tasks import History, Standing

COURIER = "(courier)"  # in place of its host's name, so that nothing said of that host applies to it
Rank = tuple[int, ...]  # the lowest goes first


class Needs(Struct, frozen=True, cache_hash=True):
    """Everything about a task that decides which workers can take it."""

    resources: Resources
    where: str
    queue: str
    courier: bool


@dataclass(eq=False, slots=True)
class Job:
    stored: stored.Job
    notices: list["Step"] = field(default_factory=list)
    unfinished: int = 0  # tasks, chores too
    slots: int = 0
    share: int = 0  # its slots, but for the courier's
    lines: Counter[tuple[Needs, int]] = field(default_factory=Counter)  # its contenders, by needs and priority


@dataclass(eq=False, slots=True)
class Edge:
    link: Link
    step: "Step"  # the one that waits
    pairing: Pairing


@dataclass(eq=False, slots=True)
class Step:
    stored: stored.Step
    job: Job
    piles: dict[Standing, Ranges] = field(default_factory=dict)  # every unfinished task is in exactly one
    claims: dict[Needs, "Claim"] = field(default_factory=dict)
    slots: dict[int, "Slot"] = field(default_factory=dict)
    tallies: dict[str, Tally] = field(default_factory=dict)  # by host
    failure_rates: float = 0  # the sum of the tallies'
    share: int = 0  # its slots, but for the courier's
    task_seconds: dict[bool, float] = field(default_factory=dict)  # what a new slot expects, in the courier or not
    pending: Ranges = field(default_factory=Ranges)  # unfinished, and not dormant
    dormant: Ranges = field(default_factory=Ranges)
    edges: list[Edge] = field(default_factory=list)
    paired_edges: list[Edge] = field(default_factory=list)  # those of them that are `each`
    gates: dict[Edge, None] = field(default_factory=dict)  # the others, while they hold back all its tasks
    followers: dict[int, list[Callable[[], None]]] = field(default_factory=dict)  # to call when a task stops running
    copies: dict[int, list["Batch"]] = field(default_factory=dict)  # that may yet win, by position

    @property
    def id(self) -> int:
        return self.stored.id

    @property
    def policy(self) -> Policy:
        return self.stored.policy

    @property
    def may_grow(self) -> bool:
        """`--max-running` allows it another slot."""
        return self.policy.max_running is None or self.share < self.policy.max_running

    def split(self, tasks: Ranges) -> list[tuple[Standing, Ranges]]:
        """Those of these tasks that are unfinished, by pile."""
        if not tasks:
            return []
        return [(standing, found) for standing, pile in self.piles.items() if (found := pile & tasks)]

    def is_in_flight(self, position: int) -> bool:
        return position in self.pending and any(position in pile for each, pile in self.piles.items() if each.in_flight)


@dataclass(eq=False, slots=True)
class Claim:
    """The tasks of one step that may start now, and have the same needs."""

    step: Step
    needs: Needs
    piles: OrderedDict[Standing, None] = field(default_factory=OrderedDict)  # those that have had an attempt first
    priority: int | None = None  # None while it is not among the contenders


@dataclass(eq=False, slots=True)
class Worker:
    stored: stored.Worker
    host: Host
    heard: float
    connected: bool = False
    granted: float | None = None  # the lease of its last welcome, which it may not have received
    busy_gpus: frozenset[str] = frozenset()
    slots: dict[int, "Slot"] = field(default_factory=dict)
    room: Room | None = None  # None while it is not among the vacancies

    @property
    def id(self) -> str:
        return self.stored.id

    @property
    def is_courier(self) -> bool:
        return self.stored.kind == "courier"


@dataclass(eq=False, slots=True)
class Slot:
    """An allocation, and what is going on in it."""

    allocation: Allocation
    step: Step
    worker: Worker
    opened: float
    setup_seconds: float = 0
    batches: dict[int, "Batch"] = field(default_factory=dict)
    task_seconds: float | None = None  # how long its tasks have been taking
    stalled: bool = False  # one is taking far longer
    progress: str = ""


@dataclass(eq=False, slots=True)
class Batch:
    id: int
    slot: Slot
    history: History
    limits: Limits
    number: int
    started: float
    probe: bool = False  # it tries out a host on probation
    piles: dict[Standing, None] = field(default_factory=dict)  # several, if there are intents
    copy: Copy | None = None  # then it has no piles

    def open_tasks(self) -> Ranges:
        tasks = Ranges.of([self.copy.position] if self.copy else [])
        for standing in self.piles:
            tasks.add(self.slot.step.piles[standing])
        return tasks


@dataclass(eq=False)
class Yard:
    """Dictionaries with None for values are ordered sets: the same events must give the same decisions."""

    counters: stored.Counters
    lease: float
    now: float
    closing: bool = False
    lease_period: float = float("inf")  # between checks of the leases
    jobs: dict[int, Job] = field(default_factory=dict)
    steps: dict[int, Step] = field(default_factory=dict)
    hosts: dict[str, Host] = field(default_factory=dict)
    workers: dict[str, Worker] = field(default_factory=dict)
    workers_on: dict[str, dict[Worker, None]] = field(default_factory=dict)  # by host; couriers are on none
    own_workers: dict[Worker, None] = field(default_factory=dict)  # those that the server starts
    leavers: dict[Worker, None] = field(default_factory=dict)
    batches: dict[int, Batch] = field(default_factory=dict)

    dependents: dict[int, dict[Edge, None]] = field(default_factory=dict)  # by the step that they wait for
    racing: dict[Step, None] = field(default_factory=dict)  # steps with replicas, while they hold slots

    # Placement's indexes. Between events, no contender that may start fits any vacancy.
    contenders: dict[Needs, list[Claim]] = field(default_factory=dict)  # each list by rank
    vacancies: dict[Room, OrderedDict[Worker, None]] = field(default_factory=dict)
    blocked: dict[tuple[Needs, int], dict[Worker, None]] = field(default_factory=dict)  # room kept for such a priority
    equipped: dict[Needs, dict[Worker, None]] = field(default_factory=dict)  # see `eligibility.equipped_for`
    shunned: dict[Worker, None] = field(default_factory=dict)  # passed over because another host would do

    # What the present event has touched.
    touched_steps: dict[Step, None] = field(default_factory=dict)
    touched_slots: dict[Slot, None] = field(default_factory=dict)
    touched_workers: dict[Worker, None] = field(default_factory=dict)
    touched_claims: dict[Claim, None] = field(default_factory=dict)
    fallen: deque[tuple[Step, Ranges]] = field(default_factory=deque)  # ended without success
    passed: deque[tuple[Step, Ranges]] = field(default_factory=deque)  # succeeded, or fell dormant
    reviews: deque[tuple[Step, Ranges]] = field(default_factory=deque)  # perhaps to be let go, or skipped
    outcome: Outcome = field(default_factory=Outcome)

    timers: list[tuple[float, int, Callable[[], None]]] = field(default_factory=list)
    _timer_serials: "count[int]" = field(default_factory=count)

    def store(self, change: Change) -> None:
        self.outcome.changes.append(change)

    def send(self, worker: Worker, order: Order) -> None:
        """An absent worker is brought up to date when it returns."""
        if worker.connected:
            self.outcome.effects.append(Send(worker.id, order))

    def at(self, when: float, action: Callable[[], None]) -> None:
        heapq.heappush(self.timers, (when, next(self._timer_serials), action))

    def new_id(self) -> int:
        self.counters.serial += 1
        self.store(self.counters)
        return self.counters.serial

    def steps_of(self, job: int) -> list[Step]:
        return [self.steps[step] for step in self.jobs[job].stored.steps]

    def touch_host(self, name: str) -> None:
        self.touched_workers.update(self.own_workers if name == COURIER else self.workers_on.get(name, ()))

    def roster_changed(self) -> None:
        """A host has come, gone, or gained or lost trust, so those passed over in its favour get another look."""
        self.touched_workers.update(self.shunned)
        self.shunned.clear()
        while self.blocked:
            self.touched_workers.update(self.blocked.popitem()[1])
