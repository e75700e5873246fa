"""Decides which step holds which resources. A pass looks only at what the event touched."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from itertools import chain, islice

from jobyard.core import batches, claims, evidence, replicas
from jobyard.core.eligibility import equipped_for, in_service, pile_for
from jobyard.core.room import Room
from jobyard.core.state import Batch, Claim, Needs, Rank, Slot, Step, Worker, Yard
from jobyard.model.changes import AllocationRemoved
from jobyard.model.orders import Allocate, Allocation, Release
from jobyard.model.tasks import STATES, UNFINISHED, Standing, overall

CACHE_HIT = 0.0004  # seconds; nothing that spawns is quicker, and among hits no order is better than another
SETUP_PAYBACK = 10  # a slot works so many times as long as its `--setup` took, before it yields to a later step


def place(yard: Yard) -> None:
    while yard.touched_slots or yard.touched_workers or yard.touched_claims:
        if yard.touched_slots:
            _feed(yard, yard.touched_slots.popitem()[0])
        elif yard.touched_workers:
            _fill(yard, yard.touched_workers.popitem()[0])
        else:
            _seek_room(yard, yard.touched_claims.popitem()[0])
    for step in list(yard.racing):
        _race(yard, step)


def open_slot(yard: Yard, worker: Worker, allocation: Allocation) -> Slot:
    step = yard.steps[allocation.step]
    slot = worker.slots[allocation.id] = step.slots[allocation.id] = Slot(allocation, step, worker, yard.now)
    slot.task_seconds = step.task_seconds.get(worker.is_courier)
    if not worker.is_courier:
        evidence.tally_of(step, worker.host.name)
    if step.stored.replicas > 1:
        yard.racing[step] = None
    claims.count_slot(yard, slot, 1)
    return slot


def _allocate(yard: Yard, worker: Worker, room: Room, step: Step, needs: Needs) -> Slot:
    cards = tuple(worker.stored.offer.gpu_ids[at] for at in room.pick_cards(needs.resources.gpus))
    slot = open_slot(
        yard, worker, Allocation(yard.new_id(), step.stored.job, step.id, worker.id, needs.resources, cards)
    )
    yard.store(slot.allocation)
    yard.send(worker, order_for(slot))
    return slot


def _release(yard: Yard, slot: Slot) -> None:
    step, worker, id = slot.step, slot.worker, slot.allocation.id
    del worker.slots[id], step.slots[id]
    if not step.slots:
        yard.racing.pop(step, None)
    claims.count_slot(yard, slot, -1)
    yard.store(AllocationRemoved(id))
    yard.send(worker, Release(id))
    yard.touched_workers[worker] = None
    yard.touched_steps[step] = None


def order_for(slot: Slot) -> Allocate:
    role, counts = slot.step.stored.role, slot.step.job.stored.counts
    order = Allocate(slot.allocation, slot.step.policy.queue, publishing=slot.worker.is_courier and role == "work")
    if role == "notice":
        ended = [state for state in STATES if state not in UNFINISHED]
        order.variables = {f"JOBYARD_{state.upper()}": str(counts.get(state, 0)) for state in ended}
        order.variables["JOBYARD_STATE"] = overall(counts)
    return order


def room_on(worker: Worker, staying: Callable[[Slot], bool] | None = None) -> Room:
    taken = [slot.allocation for slot in filter(staying, worker.slots.values())]
    return Room.left(worker.stored.offer, taken, worker.busy_gpus)


def _takes(yard: Yard, worker: Worker, needs: Needs) -> bool:
    return worker.connected and not yard.closing and in_service(worker, needs)


def _feed(yard: Yard, slot: Slot) -> None:
    """Keep a slot supplied from its step for as long as nothing has a better claim; release it once it is idle."""
    step, worker = slot.step, slot.worker
    if slot.allocation.id not in worker.slots:
        return
    alike = (each for each in step.claims.values() if each.needs.courier == worker.is_courier)
    claim = next((each for each in alike if each.needs.resources == slot.allocation.resources), None)
    within_limit = worker.is_courier or step.share <= (step.policy.max_running or step.share)
    if claim and within_limit and _takes(yard, worker, claim.needs) and not _outranked(yard, slot):
        while (standing := pile_for(yard, claim, worker)) and batches.wants_more(yard, slot, standing):
            batches.hand_out(yard, slot, standing)
    if not slot.batches:
        _release(yard, slot)


def _outranked(yard: Yard, slot: Slot) -> bool:
    step, worker, priority = slot.step, slot.worker, slot.step.policy.priority
    settled_in = yard.now - slot.opened >= SETUP_PAYBACK * slot.setup_seconds
    order_matters = settled_in and (slot.task_seconds or CACHE_HIT) >= CACHE_HIT
    without_this_slot = claims.rank_of(step, priority, step.job.share - 1)
    for claim, _ in _candidates(yard, worker, before=claims.rank_of(step, priority, step.job.share)):
        if claim.step.policy.priority > priority:
            if _would_fit_by_priority(worker, claim):
                return True
            continue
        later_step = claim.step.job is step.job and claim.step.stored.depth > step.stored.depth and order_matters
        deserving = later_step or claims.place_in_line(claim) < without_this_slot
        if deserving and room_on(worker, lambda other: other is not slot).fits(claim.needs.resources):
            return True
    return False


def _would_fit_by_priority(worker: Worker, claim: Claim) -> bool:
    priority = claim.step.policy.priority
    return room_on(worker, lambda slot: slot.step.policy.priority >= priority).fits(claim.needs.resources)


def _candidates(yard: Yard, worker: Worker, before: Rank | None = None) -> list[tuple[Claim, Standing]]:
    """For each kind of need, the first claim in line that this worker may serve; the best first."""
    found = []
    for needs, line in yard.contenders.items():
        for claim in line:
            if (before and claims.place_in_line(claim) >= before) or not _takes(yard, worker, needs):
                break
            if standing := pile_for(yard, claim, worker):
                found.append((claim, standing))
                break
    return sorted(found, key=lambda candidate: claims.place_in_line(candidate[0]))


def _fill(yard: Yard, worker: Worker) -> None:
    while (room := room_on(worker)).cpus > 0 and (chosen := _choose(yard, worker, room)):
        claim, standing = chosen
        batches.hand_out(yard, _allocate(yard, worker, room, claim.step, claim.needs), standing)
    _list_vacancy(yard, worker, room if worker.connected and room.cpus > 0 else None)


def _choose(yard: Yard, worker: Worker, room: Room) -> tuple[Claim, Standing] | None:
    """Small tasks may pass large ones, except that lower priorities leave room to gather for a higher."""
    too_large: list[Claim] = []
    for claim, standing in _candidates(yard, worker):
        if not room.fits(claim.needs.resources):
            too_large.append(claim)
            continue
        higher = (other for other in too_large if other.step.policy.priority > claim.step.policy.priority)
        if awaited := next((other for other in higher if _would_fit_by_priority(worker, other)), None):
            yard.blocked.setdefault((awaited.needs, awaited.step.policy.priority), {})[worker] = None
            return None
        return claim, standing
    return None


def _list_vacancy(yard: Yard, worker: Worker, room: Room | None) -> None:
    if room == worker.room:
        return
    if worker.room is not None:
        del yard.vacancies[worker.room][worker]
        if not yard.vacancies[worker.room]:
            del yard.vacancies[worker.room]
    worker.room = room
    if room is not None:
        yard.vacancies.setdefault(room, OrderedDict())[worker] = None


def _seek_room(yard: Yard, claim: Claim) -> None:
    if claim.priority is None or not yard.vacancies:
        return
    wanted = min(claim.step.stored.counts["waiting"], len(yard.workers))
    takers = list(islice(_takers(yard, claim), wanted))
    for worker in takers:
        if claim.priority is not None:
            _fill(yard, worker)
    if len(takers) == wanted:  # other claims may have got there first
        yard.touched_claims[claim] = None


def _race(yard: Yard, step: Step) -> None:
    """Room that no first attempt has a use for goes to replicas."""
    if not yard.vacancies or any(not needs.courier for needs in step.claims):
        return
    for batch in replicas.stragglers(step):
        needs = claims.needs_of(step, batch.history)
        while replicas.wants_copy(batch) and step.may_grow and (worker := _spare_worker(yard, batch, needs)):
            replicas.start_copy(yard, _allocate(yard, worker, room_on(worker), step, needs), batch)
            _fill(yard, worker)


def _spare_worker(yard: Yard, batch: Batch, needs: Needs) -> Worker | None:
    """One that could run a replica, and is not keeping its room for a higher priority."""
    for worker in _with_room(yard, needs):
        if replicas.suits(batch, worker) and not any(worker in kept for kept in yard.blocked.values()):
            return worker
    return None


def _takers(yard: Yard, claim: Claim) -> Iterator[Worker]:
    for worker in _with_room(yard, claim.needs):
        if worker.room and pile_for(yard, claim, worker) and _choose(yard, worker, worker.room):
            yield worker


def _with_room(yard: Yard, needs: Needs) -> Iterator[Worker]:
    vacant = [workers for room, workers in yard.vacancies.items() if room.fits(needs.resources)]
    equipped = equipped_for(yard, needs)
    for worker in equipped if len(equipped) < sum(map(len, vacant)) else chain.from_iterable(vacant):
        if worker.room and worker.room.fits(needs.resources) and _takes(yard, worker, needs):
            yield worker
