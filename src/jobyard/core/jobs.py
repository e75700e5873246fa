"""Jobs enter the core's memory when they have unfinished tasks, and leave it when they have none."""

from msgspec.structs import replace

from jobyard.core import claims, dependencies, quarantine
from jobyard.core.eligibility import unmet
from jobyard.core.events import Forgot, Submitted
from jobyard.core.moves import move
from jobyard.core.state import Job, Step, Yard
from jobyard.model import stored
from jobyard.model.changes import JobAdded, JobForgotten, TasksForgotten
from jobyard.model.errors import Refused
from jobyard.model.ranges import Ranges
from jobyard.model.spec import Policy
from jobyard.model.tasks import UNFINISHED, History, Standing


def on_submitted(yard: Yard, event: Submitted) -> None:
    for spec in event.spec.steps:
        if not spec.chore:
            refuse_if_unmet(yard, spec.policy, "nothing was submitted" + f" (step {spec.name})" * bool(spec.name))
    yard.counters.job += 1
    yard.outcome.answer = yard.counters.job
    state = _new_job(yard, event)
    yard.store(JobAdded(state.job, event.spec, event.upload))
    load(yard, [*event.surroundings.jobs, state])
    for link in state.links:
        yard.store(link)
    fallen = event.surroundings.fallen
    steps = yard.steps_of(state.job.id)
    for step, spec in zip(steps, event.spec.steps, strict=True):
        if not spec.chore:
            history = History(note="submitted with --hold" * spec.hold, blocked=bool(step.edges))
            move(
                yard,
                step,
                Ranges.between(0, step.stored.size),
                None,
                Standing("held" if spec.hold else "waiting", history),
            )
    tidies = dict.fromkeys(
        tidy for step in steps for edge in step.edges if (tidy := dependencies.await_consumer(yard, edge))
    )
    for step in (*steps, *tidies):
        dependencies.admit(yard, step, fallen)


def _new_job(yard: Yard, event: Submitted) -> stored.JobState:
    id, ids = yard.counters.job, [yard.new_id() for _ in event.spec.steps]
    steps = [
        stored.Step(
            step,
            id,
            spec.policy,
            {},
            0 if spec.notice else spec.items.count,
            cache=spec.program.cache,
            replicas=spec.replicas,
        )
        for step, spec in zip(ids, event.spec.steps, strict=True)
    ]
    links = []
    for link in sorted(event.links, key=lambda link: link.step):
        if not link.upstream_job:
            steps[link.step].depth = max(steps[link.step].depth, steps[link.upstream].depth + 1)
            link = replace(link, upstream=ids[link.upstream], upstream_job=id)
        links.append(replace(link, step=ids[link.step]))
    for step, spec in zip(steps, event.spec.steps, strict=True):
        step.role = "notice" if spec.notice else "tidy" if spec.chore else "work"
        step.publishes = bool(spec.program.staging and (spec.program.outputs or spec.program.check))
        if spec.tidies is not None:
            step.partner, steps[spec.tidies].partner = ids[spec.tidies], step.id
            links.append(stored.Link(step.id, step.partner, id, "each", 0, step.size, [(0, 0, step.size)]))
    return stored.JobState(stored.Job(id, ids[0], len(ids), yard.now), steps, [], links)


def unmet_by_policy(yard: Yard, policy: Policy) -> str | None:
    return unmet(yard, claims.needs_under(policy, claims.limits_for(policy, History()).mem))


def refuse_if_unmet(yard: Yard, policy: Policy, consequence: str) -> None:
    if not policy.wait_for_hosts and (reason := unmet_by_policy(yard, policy)):
        raise Refused(
            f"N{reason[1:]}, so {consequence}.",
            "Ask for what `jobyard host list` shows, or add --wait-for-hosts to wait for a host that has it.",
        )


def load(yard: Yard, states: list[stored.JobState]) -> None:
    """Those that are not in memory yet. Their tasks are not piled up."""
    for state in states:
        if state.job.id in yard.jobs:
            continue
        job = yard.jobs[state.job.id] = Job(state.job)
        for kept in state.steps:
            step = yard.steps[kept.id] = Step(kept, job, tallies=dict(kept.suspects))
            yard.touched_steps[step] = None
            job.notices += [step] * (kept.role == "notice")
            for host, tally in kept.suspects.items():
                step.failure_rates += tally.failure_rate
                if tally.probation:
                    quarantine.await_probe(yard, host, tally.probation)
        for link in state.links:
            dependencies.connect(yard, link)


def note_endings(yard: Yard) -> None:
    """Each time a job's work ends, its notices gain a task."""
    for job in dict.fromkeys(step.job for step in yard.touched_steps):
        ended = not any(job.stored.counts.get(state) for state in UNFINISHED)
        if ended == (job.stored.ended_at is not None):
            continue
        job.stored.ended_at = yard.now if ended else None
        for step in job.notices if ended else ():
            step.stored.size += 1
            move(yard, step, Ranges.between(step.stored.size - 1, step.stored.size), None, Standing("waiting"))


def save_and_unload(yard: Yard) -> None:
    for step in yard.touched_steps:
        yard.store(step.stored)
    for job in dict.fromkeys(step.job for step in yard.touched_steps):
        yard.store(job.stored)
        if not (job.unfinished or job.slots):
            del yard.jobs[job.stored.id]
            for id in job.stored.steps:
                dependencies.disconnect(yard, yard.steps.pop(id))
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
