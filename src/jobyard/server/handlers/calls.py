"""An executor's calls, from their submission to their results."""

import asyncio
from functools import partial
from typing import cast

import msgspec
from msgspec import Raw

from jobyard.core import events
from jobyard.core.events import Outcome
from jobyard.core.state import Yard
from jobyard.model.calls import MOST_BLOB_BYTES, MOST_BLOCKS, BlobWritten, CallsAdded, Discarded, is_key
from jobyard.model.codec import decode_any
from jobyard.model.errors import Refused
from jobyard.model.items import Calls
from jobyard.model.ranges import Ranges
from jobyard.model.records import Record
from jobyard.model.sharing import OWNER
from jobyard.model.stored import Step
from jobyard.model.tasks import UNFINISHED, State
from jobyard.server.access.vetting import PAGE_BYTES, is_sound, require
from jobyard.server.admission import admit
from jobyard.server.visits import Visit, answers, set_within
from jobyard.store.store import Store
from jobyard.wire import calls

PULSE_SECONDS = 5  # after which a client hears from the server, and is heard from again
WITHDRAWAL_SECONDS = 10  # that a launcher has to say whether a call has started
RESULT_BYTES = 2 << 20  # in one answer
_FALLEN: tuple[State, ...] = ("failed", "cancelled", "skipped")


@answers(calls.BeginCalls, for_users=True)
async def begin(visit: Visit, request: calls.BeginCalls) -> int:
    async def submit() -> int:
        job = await admit(visit, request.spec, request.id)
        visit.server.executors.watch(job)
        return job

    require([(step.items, step.open) for step in request.spec.steps] == [(Calls(), True)], "a job of calls")
    return await asyncio.shield(submit())  # a client that dies now must still be found to have


@answers(calls.AddCalls, for_users=True)
async def add(visit: Visit, request: calls.AddCalls) -> int:
    step, rows = await _step_of(visit, request.job), bytes(request.rows)
    require(len(rows) <= PAGE_BYTES, "a page of calls")
    try:
        count = len(decode_any(rows, list[Raw] if visit.user == OWNER else list[tuple[bytes, bytes, bytes]]))
    except msgspec.DecodeError:
        count = 0
    require(count and request.first >= 0, "a page of calls")
    if request.first + count <= step.size:  # a repeat
        return 0
    visit.server.storage.require_room(visit.user)
    page, event = CallsAdded(step.id, request.first, rows), events.Extended(step.job, request.first, count)
    return await visit.server.pump.request(event, new_work=True, besides=[page])


@answers(calls.WriteBlobs, for_users=True)
async def write_blobs(visit: Visit, request: calls.WriteBlobs) -> int:
    step = await _step_of(visit, request.job)
    sound = all(is_key(key) and 0 <= offset < MOST_BLOB_BYTES for key, offset, _ in request.blocks)
    require(sound and len(request.blocks) <= MOST_BLOCKS, "a blob")
    if not step.open:
        raise Refused(f"Job {step.job} takes no more calls.", f"`jobyard why {step.job}` says how it ended.")
    visit.server.storage.require_room(visit.user)
    written = Outcome([BlobWritten(step.job, *block) for block in request.blocks])
    return await visit.server.pump.request(written, new_work=True)


@answers(calls.SealCalls, for_users=True)
async def seal(visit: Visit, request: calls.SealCalls) -> int:
    return await visit.server.pump.request(events.Sealed((await _step_of(visit, request.job)).job))


@answers(calls.StartedCalls, for_users=True)
async def started(visit: Visit, request: calls.StartedCalls) -> Ranges:
    return _started(visit.yard, (await _step_of(visit, request.job)).id)


@answers(calls.WithdrawCalls, for_users=True)
async def withdraw(visit: Visit, request: calls.WithdrawCalls) -> Ranges:
    step, tasks = await _step_of(visit, request.job), request.tasks
    require(tasks and is_sound(tasks), "a set of tasks")

    def event(store: Store) -> events.Steered:
        unstarted = tasks - _started(visit.yard, step.id)
        return events.Steered("withdraw", store.reader.job_state(step.job), {step.id: unstarted})

    def settled() -> bool:
        live = visit.yard.steps.get(step.id)
        return not (live and (live.pending & tasks) - _started(visit.yard, step.id))

    def cancelled(store: Store) -> Ranges:
        found = Ranges()
        for pile in store.reader.piles(step.id, tasks.bounds[0], tasks.bounds[-1], ["cancelled"]):
            found.add(pile.tasks & tasks)
        return found

    await visit.server.pump.request(event)
    await visit.server.watchers.until(settled, WITHDRAWAL_SECONDS, step.job)
    return await visit.server.disk(cancelled)


@answers(calls.CollectCalls, for_users=True)
async def collect(visit: Visit, request: calls.CollectCalls) -> calls.Harvest:
    step = await _step_of(visit, request.job)
    visit.server.executors.watch(step.job)
    with visit.server.watchers.on(step.job) as changed:
        was_open = step.open
        while (live := visit.yard.steps.get(step.id)) and _has_no_news(live.stored, request.ended, was_open):
            changed.clear()
            if not await set_within(changed, min(PULSE_SECONDS, visit.yard.lease / 4)):
                break
    return await visit.server.disk(partial(_harvest, step.id, request))


@answers(calls.FetchResults, for_users=True)
async def fetch_results(visit: Visit, request: calls.FetchResults) -> calls.ResultPage:
    step = await _step_of(visit, request.job)
    require(is_sound(request.tasks) and all(abs(each) < 2**62 for each in request.cursor), "a set of tasks")
    return await visit.server.disk(partial(_results, step.id, request))


@answers(calls.DiscardCalls, for_users=True)
async def discard(visit: Visit, request: calls.DiscardCalls) -> int:
    step = await _step_of(visit, request.job)
    require(all(map(is_key, request.blobs or ())) and is_sound(request.results), "a list of blobs")
    return await visit.server.pump.request(Outcome([Discarded(step.job, step.id, request.blobs, request.results)]))


async def _step_of(visit: Visit, job: int) -> Step:
    """Only if it is the visitor's. The store is asked only about a job that has ended, or is none of theirs."""
    live = visit.yard.jobs.get(job)
    if live and visit.may_see(live.stored.user):
        step = visit.yard.steps[live.stored.first_step].stored
    else:
        step = await visit.read(str(job), lambda store, target: store.reader.step(target.job.first_step))
    require(step.resident, "a job of calls")
    return step


def _ended(step: Step) -> int:
    return sum(count for state, count in step.counts.items() if state not in UNFINISHED)


def _has_no_news(step: Step, ended: int, was_open: bool) -> bool:
    return _ended(step) <= ended and step.open == was_open and (step.open or ended < step.size)


def _started(yard: Yard, step: int) -> Ranges:
    """An allocation runs its tasks in order, so its oldest has started."""
    slots = yard.steps[step].slots.values() if step in yard.steps else ()
    return Ranges.of(next(iter(slot.batches.values())).open_tasks().bounds[0] for slot in slots if slot.batches)


def _results(step: int, request: calls.FetchResults, store: Store) -> calls.ResultPage:
    pieces, mark, room = list[tuple[int, bytes]](), request.cursor, RESULT_BYTES
    for start, stop in request.tasks.runs():
        mark, full = max(mark, (start, 0, -1)), True
        while full and mark[0] < stop:
            if room <= 0:
                return calls.ResultPage(pieces, mark)
            page = store.archive.chunks_in_order(request.job, step, mark, stop, ("result",), only=None)
            pieces += [(chunk.position, chunk.data) for chunk in page.chunks]
            mark, full, room = page.mark, page.full, room - sum(len(chunk.data) for chunk in page.chunks)
    return calls.ResultPage(pieces, None)


def _harvest(id: int, request: calls.CollectCalls, store: Store) -> calls.Harvest:
    if not store.reader.has_step(id):
        raise Refused(f"Job {request.job} has been forgotten.", "Make a new executor.")
    step = store.reader.step(id)
    encoded, cursor, more = store.calls.records(request.job, request.cursor)
    records = cast(list[Record], list(map(Raw, encoded)))  # sent as they were stored
    harvest = calls.Harvest(records, [], cursor, request.ended + len(encoded), step.open)
    if not more and harvest.ended < _ended(step):
        piles = store.reader.piles(id, request.oldest, step.size, _FALLEN)
        harvest.dropped = [calls.Dropped(pile.tasks, pile.standing.history.note) for pile in piles]
        harvest.ended = _ended(step)
    harvest.finished = not (more or step.open) and harvest.ended >= step.size
    return harvest
