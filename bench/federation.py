"""Many cores on one made-up clock, with workers that run nothing and guests that pass between them."""

import heapq
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from bench import fakes
from jobyard.core import events
from jobyard.core.door import Core
from jobyard.formats.submission import build
from jobyard.model.items import Indexes, IndexRun
from jobyard.model.orders import Allocate, Allocation, Delivery, Leave, Leaving, Recall, Release, Report, Run
from jobyard.model.peers import GUEST_OVERHEAD, Wish, handle
from jobyard.model.records import Record
from jobyard.model.spec import Policy
from jobyard.model.stored import Counters, Snapshot

LINK_SECONDS, GUEST_START_SECONDS = 0.01, 0.5
_ENDLESS_LEASE = 1e12
_SPEC = build(["/bin/true"], {}).spec
_STEP = replace(_SPEC.steps[0], items=Indexes(0, (IndexRun(0, 1, 1),)))
_GUEST = replace(_SPEC, steps=(replace(_STEP, program=replace(_STEP.program, guest=True)),))


class Federation:
    def __init__(self) -> None:
        self.now = 0.0
        self.cpu_seconds, self.events = 0.0, 0
        self.serials = count()
        self._agenda: list[tuple[float, int, Callable, tuple]] = []

    def after(self, seconds: float, action: Callable, *arguments: object) -> None:
        heapq.heappush(self._agenda, (self.now + seconds, next(self.serials), action, arguments))

    def advance(self, seconds: float) -> None:
        end = self.now + seconds
        while self._agenda and self._agenda[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(self._agenda)
            action(*arguments)
        self.now = end


@dataclass(eq=False)
class _Guest:
    id: str
    lender: "Site"
    borrower: "Site"
    run: Run  # the lender's
    arrived: bool = False
    evicted: bool = False


class Site:
    """One worker. A task takes `slowness` times its seconds here, and its record `claims` so many times that."""

    def __init__(self, world: Federation, name: str, cpus: int, lends: bool = True) -> None:
        self.world, self.name = world, name
        self.core = Core(Snapshot(Counters()), _ENDLESS_LEASE, world.now)
        self.slowness = self.claims = 1.0
        self.exit_code = 0  # of the tasks that it runs for others
        self.peers: dict[str, Site] = {}  # by handle
        self.guests: dict[int, _Guest] = {}  # that it has lent, by batch
        self._borrowed: dict[str, _Guest] = {}
        self._wishes: dict[Site, list[Wish]] = {}
        self._jobs: dict[int, tuple[Callable[[], float], Callable[[], None]]] = {}
        self._allocations: dict[int, Allocation] = {}
        self._running: dict[int, Run] = {}
        self._alarm = float("inf")
        if cpus:
            self.handle(events.Arrived(replace(fakes.hello("own", cpus), lends=lends), "", watched=True))

    def befriend(self, other: "Site") -> None:
        for site, peer in ((self, other), (other, self)):
            site.peers[handle(peer.name)] = peer
            site.handle(events.PeerAdded(peer.name, b""))

    def rename(self, name: str) -> None:
        """Call while it has no guests."""
        for peer in self.peers.values():
            del peer.peers[handle(self.name)]
            peer.handle(events.PeerRemoved(self.name))
            peer.peers[handle(name)] = self
            peer.handle(events.PeerAdded(name, b""))
        self.name = name

    def submit(
        self, tasks: int, seconds: Callable[[], float], ended: Callable[[], None] = lambda: None, **policy
    ) -> int:
        step = replace(_STEP, items=replace(_STEP.items, count=tasks), policy=Policy(**policy))
        self._jobs[self.core.yard.counters.job + 1] = seconds, ended
        return self.handle(events.Submitted(replace(_SPEC, steps=(step,))))

    def balance_of(self, peer: "Site") -> float:
        return self.core.yard.peers[handle(peer.name)].stored.balance

    def handle(self, event: events.Event) -> int:
        world, start = self.world, time.thread_time()
        outcome = self.core.handle(event, world.now)
        world.cpu_seconds, world.events = world.cpu_seconds + time.thread_time() - start, world.events + 1
        for effect in outcome.effects:
            if isinstance(effect, events.Wishes) and (peer := self.peers.get(handle(effect.peer.name))):
                self._wishes[peer] = effect.wishes
                self._wish(peer)
            elif isinstance(effect, events.Send):
                self._obey(effect.worker, effect.order)
        for job in [job for job in self._jobs if job not in self.core.yard.jobs]:
            self._jobs.pop(job)[1]()
        if (deadline := self.core.deadline) is not None and deadline < self._alarm:
            self._alarm = deadline
            world.after(max(deadline - world.now, 1e-6), self._tick, deadline)
        return outcome.answer

    def _tick(self, deadline: float) -> None:
        if deadline == self._alarm:
            self._alarm = float("inf")
            self.handle(events.Tick())

    def _wish(self, peer: "Site") -> None:
        self.world.after(LINK_SECONDS, peer.handle, events.Wished(self.name, self._wishes.get(peer, []), _GUEST))

    def _obey(self, worker: str, order: object) -> None:
        after = self.world.after
        match order:
            case Allocate(allocation):
                self._allocations[allocation.id] = allocation
            case Release(allocation):
                del self._allocations[allocation]
            case Run() if (step := self.core.yard.steps[order.step]).stored.guest:
                guest = _Guest(f"g{next(self.world.serials)}", self, self.peers[step.party.user], order)
                self.guests[order.batch] = guest
                after(GUEST_START_SECONDS, guest.borrower._welcome, guest, self._allocations[order.allocation])
            case Run():
                host = self._borrowed[worker].lender if worker in self._borrowed else self
                seconds = self._jobs[self._allocations[order.allocation].job][0]() * host.slowness
                ending = fakes.Ending(host.exit_code * (host is not self), seconds=seconds * host.claims)
                self._running[order.batch] = order
                after(seconds, self._end, worker, fakes.report(order, lambda _: ending))
            case Recall(batch=batch, stop=stop) if stop and batch in self.guests:
                self.guests[batch].evicted = True
                after(LINK_SECONDS, self.guests[batch].borrower._see_leave, self.guests[batch])
            case Recall(batch=batch, stop=stop) if stop and batch in self._running:
                after(LINK_SECONDS, self._end, worker, _ended(self._running[batch], stop))
            case Leave():
                guest = self._borrowed.pop(worker)
                after(LINK_SECONDS, guest.lender._take_back, guest)

    def _end(self, worker: str, report: Report) -> None:
        if self._running.pop(report.batch, None):
            self.handle(events.Heard(worker, Delivery(0, report)))

    def _welcome(self, guest: _Guest, allocation: Allocation) -> None:
        if guest.evicted:
            guest.lender._take_back(guest)
            return
        hello, resources = fakes.hello(guest.id, 1), allocation.resources
        offer = replace(hello.offer, cpus=resources.cpus, mem=resources.mem - GUEST_OVERHEAD)
        guest.arrived, self._borrowed[guest.id], lender = True, guest, guest.lender.name
        self.handle(events.Arrived(replace(hello, host=handle(lender), offer=offer), lender, False, peer=lender))

    def _see_leave(self, guest: _Guest) -> None:
        if guest.arrived:
            self.handle(events.Heard(guest.id, Leaving()))

    def _take_back(self, guest: _Guest) -> None:
        del self.guests[guest.run.batch]
        self.handle(events.Heard("own", Delivery(0, _ended(guest.run, "preempted" if guest.evicted else None))))
        if not guest.evicted and guest.borrower._wishes.get(self):
            self.world.after(1, guest.borrower._wish, self)


def _ended(run: Run, trouble: str | None) -> Report:
    record = Record(run.tasks.bounds[0], 1, wall=1, exit_code=None if trouble else 0, trouble=trouble)
    return Report(run.allocation, run.batch, run.step, run.number, [record], last=True)
