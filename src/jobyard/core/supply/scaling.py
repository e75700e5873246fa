"""Asks pools for the workers that waiting work could use, and lets go of those that it cannot."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from msgspec import structs

from jobyard.core.placing import calendar, claims, fairness, lines
from jobyard.core.placing.eligibility import pile_for, takes
from jobyard.core.placing.room import Room
from jobyard.core.state import Claim, Needs, Party, PoolState, Worker, Yard
from jobyard.core.supply import prospects, requisitions
from jobyard.core.supply.requisitions import is_awaited
from jobyard.model.pools import Place, Requisition
from jobyard.model.resources import Resources
from jobyard.model.sharing import Portion
from jobyard.model.tasks import History

WORTH_A_SLOT = 10  # seconds of work
LONGEST_UNNEEDED = 10  # seconds for which a queued worker keeps its place, in case work returns
START_SECONDS = 60  # that a worker for one task is given beyond the task's own time
MOST_MISSES = 20  # claims for which no worker can be had, before others that need no less are taken to be alike


@dataclass(slots=True)
class _Berth:
    """A worker that has yet to come, and what is reckoned to fill it."""

    pool: PoolState
    requisition: Requisition
    taken: list[Portion]
    full: bool = False


def review(yard: Yard) -> None:
    if not yard.pools or yard.closing:
        return
    berths = [
        _Berth(pool, each, [])
        for pool in yard.pools.values()
        for each in pool.requisitions.values()
        if is_awaited(each)
    ]
    unserved = [claim for party in fairness.in_order(yard) for claim in _provide_for(yard, berths, party)]
    needed = {berth.requisition.name for berth in berths if berth.full or berth.taken}
    for pool in yard.pools.values():
        due = [
            _review_requisition(yard, pool, each, each.name in needed, unserved)
            for each in list(pool.requisitions.values())
        ]
        due += [place.not_before for place in pool.stored.places.values() if unserved and place.not_before > yard.now]
        if (soonest := min(due, default=math.inf)) < math.inf:
            yard.stir_at(soonest)
        _forget_ended_steps(yard, pool)


def _provide_for(yard: Yard, berths: list[_Berth], party: Party) -> Iterator[Claim]:
    """Yields claims for which there will not be room."""
    expected = replace(party, held=copy(party.held))  # all its claims are under the one limit
    for shelf in sorted(party.shelves.values(), key=lambda shelf: lines.place(shelf.heads[0])):
        misses, least_missed = 0, math.inf
        for needs in (head.needs for head in shelf.heads):
            if misses >= MOST_MISSES and needs.resources.mem >= least_missed:
                continue
            if expected.headroom(needs.resources) < 1:
                break
            hopeless = not any(prospects.sources(yard, needs))
            left = [] if hopeless else list(islice(_provide_for_line(yard, berths, expected, needs), MOST_MISSES))
            if hopeless or left:
                misses, least_missed = misses + max(len(left), 1), min(least_missed, needs.resources.mem)
            yield from left


def _provide_for_line(yard: Yard, berths: list[_Berth], expected: Party, needs: Needs) -> Iterator[Claim]:
    for claim in takewhile(lambda _: expected.headroom(needs.resources) >= 1, yard.contenders[needs]):
        for history, wanted in claims.demand(claim, _worth(yard)):
            count = int(min(wanted, expected.headroom(needs.resources)))
            fairness.add(expected.held, needs.resources, count)
            if not _provide(yard, berths, claim, history, count):
                yield claim
                break


def _worth(yard: Yard) -> float:
    return 0 if any(pool.stored.terms.per_task for pool in yard.pools.values()) else WORTH_A_SLOT


def _provide(yard: Yard, berths: list[_Berth], claim: Claim, history: History, count: int) -> bool:
    """True if there will be room for that many of its tasks."""
    life = calendar.life_needed(claim.step.policy, history)
    for berth in berths:
        if count and not berth.full:
            count -= _fill(berth, claim, life, count)
    for pool, place in prospects.sources(yard, claim.needs, life):
        sized_for = prospects.sized_for(pool, place, claim.step, claim.needs)
        while count and _may_ask(yard, pool, place, sized_for):
            requisition = requisitions.new(yard, pool, place)
            if pool.stored.terms.per_task:
                _size_to_task(requisition, claim, life)
            elif sized_for:
                _enlarge(requisition, claim)
            requisitions.ask(yard, pool, requisition)
            berths.append(_Berth(pool, requisition, []))
            count -= _fill(berths[-1], claim, life, count)
    return not count


def _fill(berth: _Berth, claim: Claim, life: float, count: int) -> int:
    """Returns how many of the tasks it has room for."""
    pool, requisition, resources = berth.pool, berth.requisition, claim.needs.resources
    if requisition.step and pool.stored.terms.per_task:
        in_time = not requisition.time or life <= calendar.usable(requisition.time)
        berth.full = in_time and (requisition.step, requisition.needs) == (claim.step.id, resources)
        placed = int(berth.full)
    elif prospects.could_send(pool, requisition.place, claim.needs, life):
        offer = prospects.usual_offer(pool, requisition.place, claim.needs)
        if requisition.step:
            offer = structs.replace(offer, cpus=requisition.cpus or offer.cpus, mem=requisition.mem or offer.mem)
        room, placed = Room.left(offer, berth.taken), 0
        while placed < count and room.fits(resources):
            cards = tuple(offer.gpu_ids[at] for at in room.pick_cards(resources.gpus))
            berth.taken.append(Portion("", resources, cards))
            room, placed = room.after(offer, berth.taken[-1], -1), placed + 1
        berth.full = room.cpus <= 0
    else:
        return 0
    return placed


def _may_ask(yard: Yard, pool: PoolState, place: str, sized_for: int) -> bool:
    terms, asked = pool.stored.terms, pool.requisitions.values()
    if len(asked) >= terms.max_workers or (place and not terms.per_task and any(each.place == place for each in asked)):
        return False
    key = requisitions.record_key(place, sized_for)
    record = pool.stored.places.get(key, Place())
    if not record.failures:
        return True
    on_trial = any(is_awaited(each) and requisitions.record_key(each.place, each.step) == key for each in asked)
    return record.not_before <= yard.now and not on_trial


def _size_to_task(requisition: Requisition, claim: Claim, life: float) -> None:
    policy, resources = claim.step.policy, claim.needs.resources
    requisition.step, requisition.needs = claim.step.id, resources
    requisition.priority, requisition.queue = policy.priority, policy.queue
    requisition.cpus, requisition.gpus = prospects.granted(resources)
    requisition.mem = resources.mem or requisition.mem
    if life:
        enough = life + policy.grace + calendar.LAST_WORDS_SECONDS + START_SECONDS
        requisition.time = min(enough, requisition.time or math.inf)


def _enlarge(requisition: Requisition, claim: Claim) -> None:
    resources = claim.needs.resources
    requisition.step, requisition.needs = claim.step.id, resources
    requisition.cpus = requisition.cpus or prospects.granted(resources)[0]
    requisition.mem = requisition.mem or resources.mem or None


def _review_requisition(
    yard: Yard, pool: PoolState, requisition: Requisition, needed: bool, unserved: list[Claim]
) -> float:
    """Returns when to look at it again."""
    terms, worker = pool.stored.terms, yard.workers.get(requisition.worker)
    if is_awaited(requisition) and not requisition.trial:
        if needed:
            pool.unneeded_since.pop(requisition.name, None)
            return math.inf
        due = pool.unneeded_since.setdefault(requisition.name, yard.now) + min(terms.idle, LONGEST_UNNEEDED)
        if due > yard.now and not requisition.step:
            return due
        requisitions.withdraw(yard, pool, requisition)
    elif worker and not (worker.slots or worker.stored.leaving):
        due = worker.idle_since + terms.idle
        if lacks := Room.left(worker.stored.offer).shortfalls(requisition.needs or Resources()):
            requisitions.note_mishap(yard, pool, requisition, f"its worker was granted too little: {', '.join(lacks)}")
        elif due > yard.now and _is_worth_keeping(yard, pool, worker, unserved):
            return due
        yard.dismiss(worker)
    return math.inf


def _is_worth_keeping(yard: Yard, pool: PoolState, worker: Worker, unserved: list[Claim]) -> bool:
    """While it is idle. One that cannot take its task just now stays, or the engine would be asked again and again."""
    requisition = pool.requisitions[worker.stored.requisition]
    step = yard.steps.get(requisition.step)
    if requisition.step and not (step and any(needs.resources == requisition.needs for needs in step.claims)):
        return False
    in_the_way = (_too_old_for(yard, worker, each) or _too_small_for(pool, worker, each) for each in unserved)
    return not (requisition.trial or any(in_the_way))


def _too_small_for(pool: PoolState, worker: Worker, claim: Claim) -> bool:
    """And its pool would send a larger one in its place."""
    if pool.stored.terms.places or len(pool.requisitions) < pool.stored.terms.max_workers:
        return False
    fits = Room.left(worker.stored.offer).fits(claim.needs.resources)
    return not fits and prospects.could_send(pool, "", claim.needs, 0)


def _too_old_for(yard: Yard, worker: Worker, claim: Claim) -> bool:
    """It stands in the way of a worker that could run the claim."""
    standing = takes(yard, worker, claim.needs) and pile_for(yard, claim, worker)
    return bool(standing and not calendar.has_time_for(yard, worker, claim.step, standing.history))


def _forget_ended_steps(yard: Yard, pool: PoolState) -> None:
    places = pool.stored.places
    for key in [key for key in places if key.startswith("step ") and int(key[5:]) not in yard.steps]:
        del places[key]
        yard.store(pool.stored)
