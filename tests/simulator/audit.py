"""Holds the core's books against each other, and against its store."""

from collections import Counter
from itertools import chain

from jobyard.core.calendar import room_on
from jobyard.core.claims import due_time, needs_of, pending_notice, running_twin
from jobyard.core.door import Core
from jobyard.core.eligibility import could_ever, probations
from jobyard.model.ranges import Ranges
from jobyard.model.tasks import UNFINISHED
from tests.simulator.promises import require
from tests.simulator.witness import overdrawn


def check_core(core):
    yard = core.yard
    for step in yard.steps.values():
        _check_piles(step)
    for job in yard.jobs.values():
        _check_counters(job, yard.steps_of(job.stored.id))
    for worker in yard.workers.values():
        held = [slot.allocation for slot in worker.slots.values()]
        require(not (held and overdrawn(worker.stored.offer, held)), "no worker is over-committed", held)
        require(all(slot.batches for slot in worker.slots.values()), "no allocation stands idle", held)
    if not yard.closing and _is_up_to_date(core):
        _check_no_room_is_wasted(yard)


def check_reload(core, store):
    reloaded = Core(store.reader.snapshot(), core.yard.lease, core.yard.now)
    live, kept = _essence(core.yard), _essence(reloaded.yard)
    if not _is_up_to_date(core):
        del live["contenders"]
    for part in live:
        require(live[part] == kept[part], f"a reloaded core has the same {part}", live[part], kept[part])


def _is_up_to_date(core):
    return core.deadline is None or core.deadline > core.yard.now


def _check_counters(job, steps):
    active = idle = 0
    for step in steps:
        for standing, pile in step.piles.items():
            if standing.state == "waiting" and standing.history.idle:
                idle += len(pile) if step.stored.role == "work" else 0
            elif standing.state != "held":
                active += len(pile)
    require((job.stored.active, job.stored.idle) == (active, idle), "counts equal piles", job.stored, active, idle)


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
        for standing in step.piles
        if standing.state == "waiting" and _may_start(yard, step, standing.history)
    ]
    for worker in yard.workers.values() if ready else ():
        room = room_on(worker)
        if room.cpus <= 0 or not worker.connected or worker.stored.leaving or worker.host.draining or worker.hold:
            continue
        suited = [(step, history) for step, history in ready if _suits(worker, needs_of(step, history))]
        highest = max((step.policy.priority for step, _ in suited), default=0)  # room may be kept for those
        for step, history in suited:
            shunned = probations(step, worker.host) or worker.host.name in history.failed_on
            if step.policy.priority == highest and not shunned:
                fits = room.fits(needs_of(step, history).resources)
                require(not fits, "no task waits beside free room", step.id, history, worker.host.name)


def _may_start(yard, step, history):
    if history.idle or due_time(step, history) > yard.now or running_twin(yard, history) or pending_notice(step):
        return False
    working = sum(not slot.worker.is_courier for slot in step.slots.values())
    return history.candidate or working < (step.policy.max_running or working + 1)


def _suits(worker, needs):
    offered = worker.stored
    return needs.courier == (offered.kind == "courier") and could_ever(needs, offered.host, offered.offer)


def _line(yard, needs):
    """A task whose twin has started anew may be in line or not: it is deferred again if it is handed out."""
    claims = [
        (claim.step.id, {standing for standing in claim.piles if not running_twin(yard, standing.history)})
        for claim in yard.contenders[needs]
    ]
    return {step: piles for step, piles in claims if piles}


def _essence(yard):
    return {
        "counters": yard.counters,
        "jobs": {id: (job.stored, job.unfinished, job.slots, job.held.cpus) for id, job in yard.jobs.items()},
        "steps": {id: step.stored for id, step in yard.steps.items()},
        "piles": {id: (step.piles, step.pending, step.dormant) for id, step in yard.steps.items()},
        "edges": {id: [(edge.link, edge in step.gates) for edge in step.edges] for id, step in yard.steps.items()},
        "copies": {
            (each.copy.position, each.id) for step in yard.steps.values() for each in chain(*step.copies.values())
        },
        "racing": {step.id for step in yard.racing},
        "contenders": [
            (needs, claims) for needs in sorted(yard.contenders, key=repr) if (claims := _line(yard, needs))
        ],
        "hosts": yard.hosts,
        "workers": {id: (worker.stored, set(worker.slots)) for id, worker in yard.workers.items()},
        "batches": {
            id: (each.slot.allocation, each.number, each.copy or (each.history, set(each.piles)))
            for id, each in yard.batches.items()
        },
    }
