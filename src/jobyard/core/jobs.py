"""Jobs enter the core's memory when they have unfinished tasks, and leave it when they have none."""

from msgspec.structs import replace

from jobyard.core import claims, dependencies, edges, quarantine, temps
from jobyard.core.eligibility import unmet
from jobyard.core.events import Forgot, Submitted
from jobyard.core.moves import move
from jobyard.core.state import Job, Step, Yard
from jobyard.model import stored
from jobyard.model.changes import JobAdded, JobForgotten, TasksForgotten
from jobyard.model.errors import Refused
from jobyard.model.ranges import Ranges
from jobyard.model.spec import Policy, StepSpec
from jobyard.model.tasks import UNFINISHED, History, Standing


def on_submitted(yard: Yard, event: Submitted) -> None:
    for spec in event.spec.steps:
        if not spec.chore:
            which = f" (step {spec.name})" if spec.name else ""
            refuse_if_unmet(yard, spec.policy, f"nothing was submitted{which}")
    yard.counters.job += 1
    yard.outcome.answer = yard.counters.job
    state = _new_job(yard, event)
    yard.store(JobAdded(state.job, event.spec, event.upload))
    for link in state.links:
        yard.store(link)
    load(yard, [*event.surroundings.jobs, state])
    steps = yard.steps_of(state.job.id)
    for step, spec in zip(steps, event.spec.steps, strict=True):
        if not spec.chore:
            move(yard, step, Ranges.between(0, step.stored.size), None, _first_standing(step, spec))
            edges.shut_gates_after(yard, step)
    tidiers = [temps.keep_for(yard, edge, event.surroundings.consumed) for step in steps for edge in step.edges]
    for step in dict.fromkeys([*steps, *filter(None, tidiers)]):
        dependencies.skip(yard, step, edges.doomed(step, event.surroundings.fallen))


def _first_standing(step: Step, spec: StepSpec) -> Standing:
    if spec.hold:
        return Standing("held", History(note="submitted with --hold", blocked=bool(step.edges)))
    return Standing("waiting", History(blocked=bool(step.edges)))


def _new_job(yard: Yard, event: Submitted) -> stored.JobState:
    id, specs = yard.counters.job, event.spec.steps
    steps = [_new_step(yard.new_id(), id, spec) for spec in specs]
    links = []
    for link in sorted(event.links, key=lambda link: link.step):
        step = steps[link.step]
        if not link.upstream_job:
            upstream = steps[link.upstream]
            step.depth = max(step.depth, upstream.depth + 1)
            link = replace(link, upstream=upstream.id, upstream_job=id)
        links.append(replace(link, step=step.id))
    for step, spec in zip(steps, specs, strict=True):
        if spec.tidies is not None:
            producer = steps[spec.tidies]
            step.partner, producer.partner = producer.id, step.id
            links.append(stored.Link(step.id, producer.id, id, "each", 0, step.size, [(0, 0, step.size)]))
    return stored.JobState(stored.Job(id, steps[0].id, len(steps), yard.now), steps, [], links)


def _new_step(id: int, job: int, spec: StepSpec) -> stored.Step:
    program = spec.program
    step = stored.Step(id, job, spec.policy, {}, spec.items.count, cache=program.cache, replicas=spec.replicas)
    step.publishes = bool(program.staging and (program.outputs or program.check))
    if spec.notice:
        step.role, step.size = "notice", 0
    elif spec.tidies is not None:
        step.role = "tidy"
    return step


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
            if kept.role == "notice":
                job.notices.append(step)
            for host, tally in kept.suspects.items():
                step.failure_rates += tally.failure_rate
                if tally.probation:
                    quarantine.await_probe(yard, host, tally.probation)
        for link in state.links:
            edges.connect(yard, link)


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
                edges.disconnect(yard, yard.steps.pop(id))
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
