"""Sorts waiting tasks into claims, and says which of those contend for room."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache, partial

from msgspec.structs import replace

from jobyard.core.placing import lines
from jobyard.core.state import Claim, Kind, Needs, Rank, Step, Yard
from jobyard.core.tasks import residents
from jobyard.model.orders import Limits
from jobyard.model.resources import Resources
from jobyard.model.spec import Ladder, Policy
from jobyard.model.tasks import History, Standing
from jobyard.model.units import MILLI

_ERRAND, _VIGIL = Resources(cpus=MILLI), Resources(cpus=1)  # of the courier's; the second lasts


def rung(ladder: Ladder, reached: float) -> float:
    return min(max(reached, ladder.first), ladder.last)


def limits_for(policy: Policy, history: History) -> Limits:
    mem = int(rung(policy.mem, history.mem)) if policy.mem else None
    return Limits(policy.grace, mem, rung(policy.time, history.time) if policy.time else None, policy.checkpoint_at)


def needs_under(policy: Policy, mem: int | None, user: str = "", account: str = "") -> Needs:
    resources = Resources(policy.cpus, mem or 0, policy.gpus, policy.resource)
    return Needs(
        resources, policy.where, policy.queue, False, user, bool(account), policy.reservation, borrow=policy.borrow
    )


def needs_of(step: Step, history: History) -> Needs:
    job = step.job.stored
    if step.stored.role != "work" or history.candidate or step.stored.external:
        return Needs(_VIGIL if step.stored.external else _ERRAND, "", "", True, job.user, origin=job.origin)
    needs = needs_under(step.policy, limits_for(step.policy, history).mem, job.user, job.account)
    if job.user and step.stored.sandboxed and not (step.policy.gpus or step.policy.needs):
        needs = replace(needs, confinable=True)
    return replace(needs, borrow=False) if history.homebound else needs


def may_grow(step: Step) -> bool:
    """It may have another slot."""
    if step.unserved or (step.policy.max_running is not None and step.share >= step.policy.max_running):
        return False
    return not step.stored.resident or residents.worth_another(step)


def demand(claim: Claim, worth: float) -> Iterator[tuple[History, int]]:
    """How many more slots it could use, pile by pile, if each is to have work for `worth` seconds."""
    step = claim.step
    most = min(step.party.headroom(claim.needs.resources), (step.policy.max_running or math.inf) - step.share)
    if step.stored.guest:
        worth = 0
    if step.stored.resident:
        most = min(most, max(step.share, 1))
    if worth and (seconds := step.task_seconds.get(False)) and not any(slot.stalled for slot in step.slots.values()):
        most = min(most, math.ceil((step.stored.counts["waiting"] + step.share) * seconds / worth) - step.share)
    for standing in claim.piles:
        if (count := int(min(most, len(step.piles[standing])))) <= 0:
            return
        most -= count
        yield standing.history, count


def due_time(step: Step, history: History) -> float:
    return 0 if history.candidate else max(history.not_before, step.policy.start)


def kind_of(claim: Claim) -> Kind:
    return claim.needs, claim.step.policy.priority


def appetite(yard: Yard, kind: Kind) -> int:
    """Roughly how many more slots such claims could use; none unless they head their line."""
    line = yard.contenders.get(kind[0])
    if not line or line[0].priority != kind[1]:
        return 0
    lower: Rank = (1 - kind[1],)
    return bisect_left(line, lower, key=lines.place) - 1 + line[0].step.stored.counts["waiting"]


def trim_holds(yard: Yard, kind: Kind) -> None:
    while kind in yard.holds and len(yard.holds[kind]) > appetite(yard, kind):
        yard.drop_hold(next(reversed(yard.holds[kind])))


def running_twin(yard: Yard, history: History) -> Step | None:
    """The step of the identical task that this one waits for, while that is running."""
    if history.twin is None:
        return None
    id, position = history.twin
    step = yard.steps.get(id)
    return step if step and step.is_in_flight(position) else None


def pending_notice(step: Step) -> Step | None:
    """When a job ends, a notice clears its staging folder. A `retry` may stage nothing until that is done."""
    return next((notice for notice in step.job.notices if notice.pending), None) if step.stored.publishes else None


def enlist(yard: Yard, step: Step, standing: Standing) -> None:
    """Let a pile of waiting tasks compete, now or when it is due."""
    history = standing.history
    if standing not in step.piles or history.idle:
        return
    if (due := due_time(step, history)) > yard.now:
        yard.at(due, partial(enlist, yard, step, standing))
        return
    if history.twin and (leader := running_twin(yard, history)):
        leader.followers.setdefault(history.twin[1], []).append(partial(enlist, yard, step, standing))
        return
    if notice := pending_notice(step):
        notice.followers.setdefault(notice.pending.bounds[0], []).append(partial(enlist, yard, step, standing))
        return
    needs = needs_of(step, standing.history)
    claim = step.claims.get(needs) or step.claims.setdefault(needs, Claim(step, needs, _without_memory(needs)))
    if standing not in claim.piles:
        claim.piles[standing] = None
        claim.piles.move_to_end(standing, last=not standing.history.attempts)
        yard.touched_claims[claim] = None
    _rerank(yard, claim)
    if step.idle_slots:
        yard.touched_slots.update(step.idle_slots)
    if step.policy.needs:
        yard.touched_steps[step] = None


def delist(yard: Yard, step: Step, standing: Standing) -> None:
    claim = step.claims.get(needs_of(step, standing.history))
    if claim and standing in claim.piles:
        del claim.piles[standing]
        if not claim.piles:
            del step.claims[claim.needs]
            _rerank(yard, claim)
        elif not standing.history.failed_on:  # those that are left may shun the hosts that keep room for them
            yard.touched_workers.update(yard.holds.get(kind_of(claim), ()))


def rerank(yard: Yard, step: Step) -> None:
    """Call when `may_grow` may have changed."""
    for claim in step.claims.values():
        _rerank(yard, claim)


def _rerank(yard: Yard, claim: Claim) -> None:
    contends = bool(claim.piles) and (claim.needs.courier or may_grow(claim.step))
    if contends and claim.priority is None:
        lines.join(yard, claim)
        for (needs, priority), holders in yard.holds.items():  # room may have gathered for one that it now passes
            if needs == claim.needs and priority < claim.step.policy.priority:
                yard.touched_workers.update(holders)
    elif not contends and claim.priority is not None:
        kind = claim.needs, claim.priority
        lines.leave(yard, claim)
        trim_holds(yard, kind)


@lru_cache(maxsize=1024)
def _without_memory(needs: Needs) -> Needs:
    return replace(needs, resources=replace(needs.resources, mem=0))
