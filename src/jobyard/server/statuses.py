"""How jobs and tasks stand, as users see it."""

from itertools import islice

from jobyard.core.state import Yard
from jobyard.model.codec import Text
from jobyard.model.items import ITEM, Single
from jobyard.model.tasks import STATES, Standing, State, overall
from jobyard.model.views import JobStatus, RunningTask, TaskInfo
from jobyard.server.addresses import Part, Target, task_name
from jobyard.store.store import Store
from jobyard.wire.requests import Cursor, TaskPage

PAGE_TASKS = 2000
PAGE_BYTES = 1 << 20
SHOWN_RUNNING = 20

Running = tuple[int, int, str, str]  # step, position, host, progress


def status(store: Store, target: Target) -> JobStatus:
    counts = dict.fromkeys(STATES, 0)
    for part in target.parts:
        for state, count in _counts(store, part, target.whole).items():
            counts[state] += count
    notices = [step.counts for step in target.job.steps if step.notice and target.whole]
    settled = not any(each.get("running") or each.get("waiting") for each in (counts, *notices))
    spec, job = store.reader.spec(target.parts[0].step.id).spec, target.job.job
    command = (
        spec.command
        if target.whole
        else spec.program.show(store.reader.values(target.parts[0].step.id, target.parts[0].start))
    )
    array = target.whole and (len(target.parts) > 1 or not isinstance(spec.items, Single))
    return JobStatus(
        job.id,
        target.name,
        overall(counts),
        counts,
        target.size,
        command,
        array,
        job.submitted_at,
        job.ended_at,
        settled,
    )


def _counts(store: Store, part: Part, whole: bool) -> dict[State, int]:
    if not whole:
        return {
            standing.state: len(tasks) for tasks, standing in store.reader.spans(part.step.id, part.start, part.stop)
        }
    counts = dict(part.step.counts)
    if counts.get("running", 0) > 1:  # an allocation runs one task at a time, and the rest of its batches wait
        queued = max(0, counts["running"] - store.reader.allocation_count(part.step.id))
        counts["running"] -= queued
        counts["waiting"] = counts.get("waiting", 0) + queued
    return counts


def running_now(yard: Yard, target: Target) -> list[Running]:
    """Call on the event loop, which owns the core."""
    found = []
    for part in target.parts:
        slots = yard.steps[part.step.id].slots.values() if part.step.id in yard.steps else ()
        firsts = ((next(iter(slot.batches.values())).open_tasks().bounds[0], slot) for slot in slots)
        chosen = islice(((at, slot) for at, slot in firsts if part.start <= at < part.stop), SHOWN_RUNNING)
        found += [(part.step.id, at, slot.worker.host.name, slot.progress) for at, slot in chosen]
    return sorted(found)


def named(store: Store, running: list[Running]) -> list[RunningTask]:
    return [RunningTask(task_name(store, step, at), host, progress) for step, at, host, progress in running]


def tasks(store: Store, target: Target, state: State | None, cursor: Cursor) -> TaskPage:
    first_part, start = cursor or (0, 0)
    entries: list[TaskInfo] = []
    room = PAGE_BYTES
    for at, part in enumerate(target.parts[first_part:], first_part):
        for positions, standing in store.reader.spans(
            part.step.id, max(start, part.start), part.stop, [state] if state else []
        ):
            for position in positions:
                if len(entries) == PAGE_TASKS or room < 0:
                    return TaskPage(entries, (at, position))
                entries.append(_task(store, part.step.id, position, standing))
                room -= len(entries[-1].item or "")
        start = 0
    return TaskPage(entries, None)


def _task(store: Store, step: int, position: int, standing: Standing) -> TaskInfo:
    single = isinstance(store.reader.spec(step).spec.items, Single)
    item = None if single else Text.of(store.reader.values(step, position)[ITEM])
    running = standing.state == "running"
    reason = (standing.intent.note if standing.intent else "") if running else standing.history.note
    return TaskInfo(task_name(store, step, position), item, standing.state, standing.history.attempts + running, reason)
