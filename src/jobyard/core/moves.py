"""The life cycle of tasks. Every change of a task's standing goes through `move`."""

from jobyard.core import claims
from jobyard.core.state import Step, Yard
from jobyard.model.ranges import Ranges
from jobyard.model.stored import Span
from jobyard.model.tasks import UNFINISHED, Standing, State

LEGAL_MOVES: dict[State | None, set[State]] = {
    None: {"waiting", "held"},
    "waiting": {"running", "held", "cancelled"},
    "held": {"waiting", "cancelled", "running"},  # running: its lost attempt has turned up
    "running": {"running", "waiting", "held", "succeeded", "failed", "cancelled"},  # running: with a new intent
    "failed": {"waiting"},  # only `retry` reopens a task
    "cancelled": {"waiting"},
    "skipped": {"waiting"},
    "succeeded": set(),
}


class IllegalMove(Exception):
    pass


def move(yard: Yard, step: Step, tasks: Ranges, source: Standing | None, target: Standing) -> None:
    """`source` is None for new tasks."""
    if not tasks:
        return
    if target.state not in LEGAL_MOVES[source.state if source else None]:
        raise IllegalMove(f"step {step.id}, tasks {tasks.bounds[:10]}: from {source} to {target}")
    tasks, counts = tasks.copy(), step.stored.counts
    amount = len(tasks)
    counts[target.state] = counts.get(target.state, 0) + amount
    if target.state in UNFINISHED:
        pile_up(yard, step, tasks, target)
    if source:
        counts[source.state] -= amount
        if source.state in UNFINISHED and source != target:
            _take_out(yard, step, tasks, source)
    yard.store(Span(step.id, tasks, target))
    yard.touched_steps[step] = None


def pile_up(yard: Yard, step: Step, tasks: Ranges, standing: Standing) -> None:
    is_new = standing not in step.piles
    step.piles.setdefault(standing, Ranges()).add(tasks)
    if standing.state == "running":
        yard.batches[standing.batch].piles[standing] = None
    elif standing.state == "waiting" and (is_new or claims.due_time(step, standing.history) <= yard.now):
        claims.enlist(yard, step, standing)


def _take_out(yard: Yard, step: Step, tasks: Ranges, standing: Standing) -> None:
    pile = step.piles[standing]
    pile.remove(tasks)
    if pile:
        return
    del step.piles[standing]
    if standing.state == "waiting":
        claims.delist(yard, step, standing)
    elif standing.state == "running":
        batch = yard.batches[standing.batch]
        del batch.piles[standing]
        if not batch.piles:
            del yard.batches[batch.id], batch.slot.batches[batch.id]
            yard.touched_slots[batch.slot] = None
