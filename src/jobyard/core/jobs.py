"""Jobs enter the core's memory when they have unfinished tasks, and leave it when they have none."""

from jobyard.core import claims, quarantine
from jobyard.core.eligibility import unmet
from jobyard.core.events import Forgot, Submitted
from jobyard.core.moves import move
from jobyard.core.state import Step, Yard
from jobyard.model import stored
from jobyard.model.changes import JobAdded, JobForgotten, TasksForgotten
from jobyard.model.errors import Refused
from jobyard.model.ranges import Ranges
from jobyard.model.spec import Policy
from jobyard.model.tasks import History, Standing


def on_submitted(yard: Yard, event: Submitted) -> None:
    for spec in event.spec.steps:
        if not spec.notice:
            refuse_if_unmet(yard, spec.policy, "nothing was submitted")
    yard.counters.job += 1
    id = yard.outcome.answer = yard.counters.job
    steps = [stored.Step(yard.new_id(), id, spec.policy, {}, spec.notice) for spec in event.spec.steps]
    job = stored.Job(id, [step.id for step in steps], yard.now)
    yard.store(JobAdded(job, event.spec, event.upload))
    load(yard, stored.JobState(job, steps, []))
    for step, spec in zip(yard.steps_of(id), event.spec.steps, strict=True):
        if not spec.notice:
            standing = Standing("held", History(note="submitted with --hold")) if spec.hold else Standing("waiting")
            move(yard, step, Ranges.between(0, spec.items.count), None, standing)


def unmet_by_policy(yard: Yard, policy: Policy) -> str | None:
    return unmet(yard, claims.needs_under(policy, claims.limits_for(policy, History()).mem))


def refuse_if_unmet(yard: Yard, policy: Policy, consequence: str) -> None:
    if not policy.wait_for_hosts and (reason := unmet_by_policy(yard, policy)):
        raise Refused(
            f"N{reason[1:]}, so {consequence}.",
            "Ask for what `jobyard host list` shows, or add --wait-for-hosts to wait for a host that has it.",
        )


def load(yard: Yard, state: stored.JobState) -> None:
    yard.jobs[state.job.id] = state.job
    for kept in state.steps:
        step = yard.steps[kept.id] = Step(kept, tallies=dict(kept.suspects))
        yard.touched_steps[step] = None
        for host, tally in kept.suspects.items():
            step.failure_rates += tally.failure_rate
            if tally.probation:
                quarantine.await_probe(yard, host, tally.probation)


def note_endings(yard: Yard) -> None:
    """Each time a job's work ends, its notices gain a task."""
    for id in dict.fromkeys(step.stored.job for step in yard.touched_steps):
        job, steps = yard.jobs[id], yard.steps_of(id)
        ended = not any(step.piles for step in steps if not step.stored.notice)
        if ended == (job.ended_at is not None):
            continue
        job.ended_at = yard.now if ended else None
        yard.store(job)
        for step in steps:
            if ended and step.stored.notice:
                sent = sum(step.stored.counts.values())
                move(yard, step, Ranges.between(sent, sent + 1), None, Standing("waiting"))


def save_and_unload(yard: Yard) -> None:
    for step in yard.touched_steps:
        yard.store(step.stored)
    for id in dict.fromkeys(step.stored.job for step in yard.touched_steps):
        if not any(step.piles for step in yard.steps_of(id)):
            for step_id in yard.jobs.pop(id).steps:
                del yard.steps[step_id]
    yard.touched_steps.clear()


def on_forgot(yard: Yard, event: Forgot) -> None:
    if event.job in yard.jobs:
        raise Refused(
            f"Job {event.job} has not ended, so nothing of it was forgotten.",
            f"End it first: jobyard cancel {event.job} && jobyard wait {event.job}",
        )
    if event.selection is None:
        yard.store(JobForgotten(event.job))
    for step, tasks in (event.selection or {}).items():
        yard.store(TasksForgotten(step, tasks))
    yard.outcome.answer = 1
