"""Holds the core's books against each other, and against its store."""

from collections import Counter

from jobyard.core.claims import needs_of
from jobyard.core.door import Core
from jobyard.core.eligibility import could_ever, probations
from jobyard.core.placement import room_on
from jobyard.model.ranges import Ranges
from jobyard.model.tasks import UNFINISHED
from tests.simulator.witness import overdrawn, require


def check_core(core):
    yard = core.yard
    for step in yard.steps.values():
        _check_piles(step)
    for worker in yard.workers.values():
        held = [slot.allocation for slot in worker.slots.values()]
        require(not (held and overdrawn(worker.stored.offer, held)), "no worker is over-committed", held)
        require(all(slot.batches for slot in worker.slots.values()), "no allocation stands idle", held)
    if not yard.closing and (core.deadline is None or core.deadline > yard.now):
        _check_no_room_is_wasted(yard)


def check_reload(core, store):
    reloaded = Core(store.reader.snapshot(), core.yard.lease, core.yard.now)
    live, kept = _essence(core.yard), _essence(reloaded.yard)
    for part in live:
        require(live[part] == kept[part], f"a reloaded core has the same {part}", live[part], kept[part])


def _check_piles(step):
    counted, everyone = Counter(), Ranges()
    for standing, pile in step.piles.items():
        counted[standing.state] += len(pile)
        everyone.add(pile)
    require(len(everyone) == counted.total(), "a task is in one pile", step.piles)
    counts = step.stored.counts
    require(all(counts.get(state, 0) == counted[state] for state in UNFINISHED), "counts equal piles", counts, counted)


def _check_no_room_is_wasted(yard):
    ready = [
        (step, standing.history)
        for step in yard.steps.values()
        if step.policy.start <= yard.now and len(step.slots) < (step.policy.max_running or len(step.slots) + 1)
        for standing in step.piles
        if standing.state == "waiting" and standing.history.not_before <= yard.now
    ]
    for worker in yard.workers.values() if ready else ():
        room = room_on(worker)
        if room.cpus <= 0 or not worker.connected or worker.stored.leaving or worker.host.draining:
            continue
        suited = [(step, history) for step, history in ready if _suits(worker, needs_of(step, history))]
        highest = max((step.policy.priority for step, _ in suited), default=0)  # room may be kept for those
        for step, history in suited:
            shunned = probations(step, worker.host) or worker.host.name in history.failed_on
            if step.policy.priority == highest and not shunned:
                fits = room.fits(needs_of(step, history).resources)
                require(not fits, "no task waits beside free room", step.id, history, worker.host.name)


def _suits(worker, needs):
    offered = worker.stored
    return needs.courier == (offered.kind == "courier") and could_ever(needs, offered.host, offered.offer)


def _essence(yard):
    return {
        "counters": yard.counters,
        "jobs": {id: (job.stored, job.unfinished, job.slots, job.share) for id, job in yard.jobs.items()},
        "steps": {id: step.stored for id, step in yard.steps.items()},
        "piles": {id: step.piles for id, step in yard.steps.items()},
        "hosts": yard.hosts,
        "workers": {id: (worker.stored, set(worker.slots)) for id, worker in yard.workers.items()},
        "batches": {id: (each.slot.allocation, each.history, set(each.piles)) for id, each in yard.batches.items()},
    }
