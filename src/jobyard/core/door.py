"""The one way into the core."""

import heapq
from collections.abc import Callable
from typing import Any

from jobyard.core import (
    batches,
    dependencies,
    edges,
    events,
    hosts,
    jobs,
    placement,
    quarantine,
    replicas,
    steering,
    workers,
)
from jobyard.core.events import Event, Outcome
from jobyard.core.moves import pile_up
from jobyard.core.state import Yard
from jobyard.model.stored import Snapshot, Span


def _on_lease_set(yard: Yard, event: events.LeaseSet) -> None:
    yard.lease = event.seconds


def _on_tick(yard: Yard, _: events.Tick) -> None:
    while yard.timers and yard.timers[0][0] <= yard.now:
        heapq.heappop(yard.timers)[2]()


_HANDLERS: dict[type, Callable[[Yard, Any], None]] = {
    events.Submitted: jobs.on_submitted,
    events.Forgot: jobs.on_forgot,
    events.Steered: steering.on_steered,
    events.HostSteered: hosts.on_host_steered,
    events.Dismissed: hosts.on_dismissed,
    events.Closing: hosts.on_closing,
    events.Arrived: workers.on_arrived,
    events.Heard: workers.on_heard,
    events.Disconnected: workers.on_disconnected,
    events.Died: workers.on_died,
    events.LeaseSet: _on_lease_set,
    events.Tick: _on_tick,
}


def _leads(yard: Yard, span: Span) -> bool:
    return span.standing.in_flight or yard.steps[span.step].stored.role == "notice"


class Core:
    def __init__(self, snapshot: Snapshot, lease: float, now: float) -> None:
        """Every worker starts out absent, with a full lease ahead of it."""
        yard = self.yard = Yard(snapshot.counters, lease, now, hosts={host.name: host for host in snapshot.hosts})
        for host in snapshot.hosts:
            for each in host.quarantines.values():
                quarantine.await_probe(yard, host.name, each.probation)
        for worker in snapshot.workers:
            workers.enrol(yard, worker)
            workers.watch_leases(yard, worker.lease)
        jobs.load(yard, snapshot.jobs)
        for allocation in snapshot.allocations:
            placement.open_slot(yard, yard.workers[allocation.worker], allocation)
        spans = [span for job in snapshot.jobs for span in job.spans]
        # Batches in the order of their hand-out, and followers after the twins and notices that they wait for.
        for span in sorted(spans, key=lambda span: (not _leads(yard, span), span.standing.batch)):
            step, standing = yard.steps[span.step], span.standing
            if standing.batch and standing.batch not in yard.batches:
                batches.open_batch(yard, step.slots[standing.allocation], standing.batch, standing.history)
            pile_up(yard, step, span.tasks, standing)
        for copy in snapshot.copies:
            replicas.load(yard, copy)
        for step in yard.steps.values():
            edges.shut_gates_after(yard, step)
        yard.touched_steps.clear()

    def handle(self, event: Event, now: float) -> Outcome:
        """Raises `Refused` before it has changed anything. After any other exception, the core must be loaded anew.

        The changes share objects with the core, so commit them before the core moves far: a later event's changes
        must go in the same commit, or wait until it is done.
        """
        yard = self.yard
        yard.now, yard.outcome = now, Outcome()
        _HANDLERS[type(event)](yard, event)
        dependencies.propagate(yard)
        jobs.note_endings(yard)
        placement.place(yard)
        if yard.leavers:
            workers.see_off(yard)
            placement.place(yard)
        jobs.save_and_unload(yard)
        return yard.outcome

    @property
    def deadline(self) -> float | None:
        """When the next `Tick` is due."""
        return self.yard.timers[0][0] if self.yard.timers else None
