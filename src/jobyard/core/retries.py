"""`retry` reopens tasks that failed or were cancelled, and revives what was skipped for them, in any job."""

from collections import defaultdict

from jobyard.core import dependencies
from jobyard.core.events import Surroundings
from jobyard.core.moves import move
from jobyard.core.state import Step, Yard
from jobyard.model.changes import Reopened
from jobyard.model.ranges import Ranges
from jobyard.model.stored import JobState, Span
from jobyard.model.tasks import History, Standing


def retry(yard: Yard, job: JobState, surroundings: Surroundings) -> int:
    """Returns how many tasks will run again."""
    spans: defaultdict[Step, list[Span]] = defaultdict(list)
    for state in (job, *surroundings.jobs):
        for span in state.spans:
            spans[yard.steps[span.step]].append(span)
    fallen, reopened = {step: tasks.copy() for step, tasks in surroundings.fallen.items()}, 0
    # A step's id is above those of the steps that it waits for, unless it tidies up after them.
    steps = sorted(spans, key=lambda step: (step.stored.role == "tidy", step.id))
    for step in steps:
        still_doomed = dependencies.doomed(step, fallen)
        for span in spans[step]:
            tasks = span.tasks - still_doomed if span.standing.history.blocked else span.tasks
            _reopen(yard, step, tasks, span.standing)
            fallen.get(step.id, Ranges()).remove(tasks)
            reopened += len(tasks) * (step.stored.role == "work")
    for step in steps:
        for edge in yard.dependents.get(step.id, ()):
            if edge.link.kind != "each" and dependencies.outstanding(yard, edge):
                edge.step.gates[edge] = None
        dependencies.admit(yard, step, fallen={})
    return reopened


def _reopen(yard: Yard, step: Step, tasks: Ranges, standing: Standing) -> None:
    """Budgets are fresh. Checkpoints and doubled limits are kept, and so is the wish to avoid hosts where it failed."""
    past = standing.history
    history = History(
        past.attempts,
        failed_on=past.failed_on,
        checkpoint=past.checkpoint,
        resumed=past.resumed,
        mem=past.mem,
        time=past.time,
        issued=past.issued,
        blocked=bool(step.edges),
    )
    move(yard, step, tasks, standing, Standing("waiting", history))
    if tasks and standing.state != "skipped":
        step.stored.failures_excused = step.stored.counts.get("failed", 0)
        yard.store(Reopened(step.id, tasks))
