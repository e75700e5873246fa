"""Keeps waiting tasks sorted into claims, and claims in the order in which they are served."""

from bisect import bisect_left, insort
from functools import partial

from jobyard.core.state import Claim, Needs, Rank, Step, Yard
from jobyard.model.orders import Limits
from jobyard.model.resources import Resources
from jobyard.model.spec import Ladder, Policy
from jobyard.model.tasks import History, Standing
from jobyard.model.units import MILLI

COURIER_NEEDS = Needs(Resources(cpus=MILLI), where="", queue="", courier=True)


def rung(ladder: Ladder, reached: float) -> float:
    return min(max(reached, ladder.first), ladder.last)


def limits_for(policy: Policy, history: History) -> Limits:
    mem = int(rung(policy.mem, history.mem)) if policy.mem else None
    return Limits(policy.grace, mem, rung(policy.time, history.time) if policy.time else None, policy.checkpoint_at)


def needs_under(policy: Policy, mem: int | None) -> Needs:
    return Needs(Resources(policy.cpus, mem or 0, policy.gpus, policy.resource), policy.where, policy.queue, False)


def needs_of(step: Step, history: History) -> Needs:
    return COURIER_NEEDS if step.stored.notice else needs_under(step.policy, limits_for(step.policy, history).mem)


def due_time(step: Step, history: History) -> float:
    return max(history.not_before, step.policy.start)


def rank_of(step: Step, slots: int, mem: int = 0) -> Rank:
    """By priority; then whichever step holds less, so that a small job need not wait out a large one; then by age."""
    return (-step.policy.priority, slots, step.id, -mem)


def enlist(yard: Yard, step: Step, standing: Standing) -> None:
    """Let a pile of waiting tasks compete, now or when it is due."""
    if standing not in step.piles:
        return
    if (due := due_time(step, standing.history)) > yard.now:
        yard.at(due, partial(enlist, yard, step, standing))
        return
    needs = needs_of(step, standing.history)
    claim = step.claims.get(needs) or step.claims.setdefault(needs, Claim(step, needs))
    if standing not in claim.piles:
        claim.piles[standing] = None
        claim.piles.move_to_end(standing, last=not standing.history.attempts)
        yard.touched_claims[claim] = None
        _rerank(yard, claim)


def delist(yard: Yard, step: Step, standing: Standing) -> None:
    claim = step.claims.get(needs_of(step, standing.history))
    if claim and standing in claim.piles:
        del claim.piles[standing]
        if not claim.piles:
            del step.claims[claim.needs]
            _rerank(yard, claim)
        elif not standing.history.failed_on:  # those that are left may shun the hosts that keep room for them
            _unblock(yard, claim)


def rerank(yard: Yard, step: Step) -> None:
    """Call when the step has gained or lost a slot."""
    for claim in step.claims.values():
        _rerank(yard, claim)


def set_policy(yard: Yard, step: Step, policy: Policy) -> None:
    waiting = [standing for standing in step.piles if standing.state == "waiting"]
    for standing in waiting:
        delist(yard, step, standing)
    step.stored.policy = policy
    yard.touched_steps[step] = None
    for standing in waiting:
        enlist(yard, step, standing)


def _rerank(yard: Yard, claim: Claim) -> None:
    step, limit = claim.step, claim.step.policy.max_running
    contends = claim.piles and (limit is None or len(step.slots) < limit)
    rank = rank_of(step, len(step.slots), claim.needs.resources.mem) if contends else None
    if rank == claim.rank:
        return
    rivals = yard.contenders.setdefault(claim.needs, [])
    if claim.rank is None:
        yard.touched_claims[claim] = None
    else:
        del rivals[bisect_left(rivals, claim.rank, key=place_in_line)]
    claim.rank = rank
    if rank is None:
        if not rivals or rivals[0].step.policy.priority != step.policy.priority:  # or the next in line wants the room
            _unblock(yard, claim)
    else:
        insort(rivals, claim, key=place_in_line)
    if not rivals:
        del yard.contenders[claim.needs]


def _unblock(yard: Yard, claim: Claim) -> None:
    yard.touched_workers.update(yard.blocked.pop((claim.needs, claim.step.policy.priority), ()))


def place_in_line(claim: Claim) -> Rank:
    assert claim.rank is not None
    return claim.rank
