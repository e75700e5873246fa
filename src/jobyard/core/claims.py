"""Keeps waiting tasks sorted into claims, and claims in the order in which they are served."""

from bisect import bisect_left, insort
from functools import partial

from jobyard.core.state import Claim, Needs, Rank, Slot, Step, Yard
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
    if step.stored.role != "work" or history.candidate:
        return COURIER_NEEDS
    return needs_under(step.policy, limits_for(step.policy, history).mem)


def due_time(step: Step, history: History) -> float:
    return 0 if history.candidate else max(history.not_before, step.policy.start)


def rank_of(step: Step, priority: int, share: int, mem: int = 0) -> Rank:
    """By priority; then whichever job holds less, so that a small one need not wait out a large one; then by age.

    Within a job later steps go first, so that samples finish and temps are freed.
    """
    return (-priority, share, step.stored.job, -step.stored.depth, step.id, -mem)


def place_in_line(claim: Claim) -> Rank:
    assert claim.priority is not None
    return rank_of(claim.step, claim.priority, claim.step.job.share, claim.needs.resources.mem)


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


def count_slot(yard: Yard, slot: Slot, change: int) -> None:
    """Call with 1 or -1 when a step gains or loses a slot. A job's claims stand together, and move as one."""
    step, job = slot.step, slot.step.job
    job.slots += change
    if slot.worker.is_courier:
        return

    def find(needs: Needs, priority: int) -> int:
        first: Rank = (-priority, job.share, job.stored.id)
        return bisect_left(yard.contenders[needs], first, key=place_in_line)

    lifted = {}
    for (needs, priority), count in job.lines.items():
        line, start = yard.contenders[needs], find(needs, priority)
        lifted[needs, priority] = line[start : start + count]
        del line[start : start + count]
    job.share += change
    step.share += change
    for (needs, priority), claims in lifted.items():
        start = find(needs, priority)
        yard.contenders[needs][start:start] = claims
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
    contends = bool(claim.piles) and (claim.needs.courier or claim.step.may_grow)
    if contends == (claim.priority is not None):
        return
    if contends:
        _join_line(yard, claim)
    else:
        _leave_line(yard, claim)


def _join_line(yard: Yard, claim: Claim) -> None:
    claim.priority = claim.step.policy.priority
    insort(yard.contenders.setdefault(claim.needs, []), claim, key=place_in_line)
    claim.step.job.lines[claim.needs, claim.priority] += 1
    yard.touched_claims[claim] = None


def _leave_line(yard: Yard, claim: Claim) -> None:
    assert claim.priority is not None
    line, lines = yard.contenders[claim.needs], claim.step.job.lines
    del line[bisect_left(line, place_in_line(claim), key=place_in_line)]
    lines[claim.needs, claim.priority] -= 1
    if not lines[claim.needs, claim.priority]:
        del lines[claim.needs, claim.priority]
    if not line:
        del yard.contenders[claim.needs]
    claim.priority = None
    if not line or line[0].priority != claim.step.policy.priority:  # or the next in line wants the room
        _unblock(yard, claim)


def _unblock(yard: Yard, claim: Claim) -> None:
    yard.touched_workers.update(yard.blocked.pop((claim.needs, claim.step.policy.priority), ()))
