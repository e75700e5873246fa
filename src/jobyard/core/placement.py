"""Decides which step holds which resources. A pass looks only at what the event touched."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from itertools import chain, islice

from jobyard.core import batches, claims, evidence
from jobyard.core.eligibility import equipped_for, in_service, pile_for
from jobyard.core.room import Room
from jobyard.core.state import Claim, Needs, Rank, Slot, Worker, Yard
from jobyard.model.changes import AllocationRemoved
from jobyard.model.orders import Allocate, Allocation, Release
from jobyard.model.tasks import Standing, State, overall


def place(yard: Yard) -> None:
    while yard.touched_slots or yard.touched_workers or yard.touched_claims:
        if yard.touched_slots:
            _feed(yard, yard.touched_slots.popitem()[0])
        elif yard.touched_workers:
            _fill(yard, yard.touched_workers.popitem()[0])
        else:
            _seek_room(yard, yard.touched_claims.popitem()[0])


def open_slot(yard: Yard, worker: Worker, allocation: Allocation) -> Slot:
    step = yard.steps[allocation.step]
    slot = worker.slots[allocation.id] = step.slots[allocation.id] = Slot(allocation, step, worker)
    evidence.tally_of(step, worker.host.name)
    claims.rerank(yard, step)
    return slot


def order_for(yard: Yard, slot: Slot) -> Allocate:
    order = Allocate(slot.allocation, slot.step.policy.queue)
    if slot.step.stored.notice:
        work = [step.stored.counts for step in yard.steps_of(slot.allocation.job) if not step.stored.notice]
        counts: dict[State, int] = {
            state: sum(each.get(state, 0) for each in work) for state in ("failed", "cancelled", "skipped", "succeeded")
        }
        order.variables = {f"JOBYARD_{state.upper()}": str(count) for state, count in counts.items()}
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
    claim = next((each for each in step.claims.values() if each.needs.resources == slot.allocation.resources), None)
    within_limit = len(step.slots) <= (step.policy.max_running or len(step.slots))
    if claim and within_limit and _takes(yard, worker, claim.needs) and not _outranked(yard, slot):
        while (standing := pile_for(yard, claim, worker)) and batches.wants_more(yard, slot, standing):
            batches.hand_out(yard, slot, standing)
    if not slot.batches:
        del worker.slots[slot.allocation.id], step.slots[slot.allocation.id]
        claims.rerank(yard, step)
        yard.store(AllocationRemoved(slot.allocation.id))
        yard.send(worker, Release(slot.allocation.id))
        yard.touched_workers[worker] = None


def _outranked(yard: Yard, slot: Slot) -> bool:
    step, worker = slot.step, slot.worker
    for claim, _ in _candidates(yard, worker, before=claims.rank_of(step, len(step.slots) - 1)):
        if claim.step.policy.priority > step.policy.priority:
            if _would_fit_by_priority(worker, claim):
                return True
        elif room_on(worker, lambda other: other is not slot).fits(claim.needs.resources):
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
        resources, step = claim.needs.resources, claim.step
        cards = tuple(worker.stored.offer.gpu_ids[at] for at in room.pick_cards(resources.gpus))
        allocation = Allocation(yard.new_id(), step.stored.job, step.id, worker.id, resources, cards)
        slot = open_slot(yard, worker, allocation)
        yard.store(allocation)
        yard.send(worker, order_for(yard, slot))
        batches.hand_out(yard, slot, standing)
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
    if claim.rank is None or not yard.vacancies:
        return
    wanted = min(claim.step.stored.counts["waiting"], claim.step.policy.max_running or len(yard.workers))
    takers = list(islice(_takers(yard, claim), wanted))
    for worker in takers:
        if claim.rank is not None:
            _fill(yard, worker)
    if len(takers) == wanted:  # other claims may have got there first
        yard.touched_claims[claim] = None


def _takers(yard: Yard, claim: Claim) -> Iterator[Worker]:
    needs = claim.needs
    vacant = [workers for room, workers in yard.vacancies.items() if room.fits(needs.resources)]
    equipped = equipped_for(yard, needs)
    for worker in equipped if len(equipped) < sum(map(len, vacant)) else chain.from_iterable(vacant):
        if not (worker.room and worker.room.fits(needs.resources) and _takes(yard, worker, needs)):
            continue
        if pile_for(yard, claim, worker) and _choose(yard, worker, worker.room):
            yield worker
