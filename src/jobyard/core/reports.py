"""Takes in what launchers report. Only a task that is still open in the reported batch can be decided by it."""

from collections import defaultdict

from msgspec.structs import replace

from jobyard.core import evidence, quarantine, steering
from jobyard.core.claims import needs_of
from jobyard.core.eligibility import could_ever, equipped_for, has_trusted_host, quarantines
from jobyard.core.moves import move
from jobyard.core.state import Batch, Needs, Slot, Worker, Yard
from jobyard.core.verdicts import Case, Ending, Verdict, follow_intent, judge, next_history
from jobyard.model.changes import Accounted, AccountedLate, CheckpointsDropped, Circumstances, Judgement, OutputKept
from jobyard.model.orders import Report
from jobyard.model.ranges import Ranges
from jobyard.model.records import Conditions, Record
from jobyard.model.stored import WHOLE_HOST
from jobyard.model.tasks import UNFINISHED, History, Standing

LAUNCH_SECONDS = 0.0001  # what a task costs beyond its own run time


def on_report(yard: Yard, worker: Worker, report: Report) -> None:
    batch = yard.batches.get(report.batch)
    if batch and batch.slot.worker is not worker:
        batch = None
    still_open = batch.open_tasks() if batch else Ranges()
    records, chunks = report.records, report.chunks
    if Ranges.of([record.position for record in records] + [chunk.position for chunk in chunks]) - still_open:
        yard.store(AccountedLate(worker.host.name, report))  # repeated, or given up as lost
        records = [record for record in records if record.position in still_open]
        chunks = [chunk for chunk in chunks if chunk.position in still_open]
    if batch is None:
        return
    slot = batch.slot
    if chunks:
        yard.store(OutputKept(slot.step.id, batch.history.attempts + 1, chunks))
        yard.touched_steps[slot.step] = None
    if report.progress is not None:
        slot.progress = report.progress
    if records:
        _learn_pace(slot, records)
        _settle(yard, batch, records, report.conditions)
    if report.returned:
        _take_back(yard, batch, report.returned)
        slot.stalled = True
    if report.lost:
        lose(yard, batch, "its launcher died")
    slot.stalled = slot.stalled and bool(slot.batches)


def lose(yard: Yard, batch: Batch, reason: str) -> None:
    """Any of the batch's tasks may have started, so each has a lost attempt."""
    tasks = batch.open_tasks()
    _settle(yard, batch, [Record(task, yard.now, trouble="lost", error=reason, gist=reason) for task in tasks], None)


def _learn_pace(slot: Slot, records: list[Record]) -> None:
    """Quick to shrink batches, slower to grow them."""
    seconds = sum([record.wall for record in records]) / len(records) + LAUNCH_SECONDS
    slot.task_seconds = max(seconds, (seconds + (slot.task_seconds or 0)) / 2)
    slot.progress = ""


def _take_back(yard: Yard, batch: Batch, tasks: Ranges) -> None:
    step = batch.slot.step
    for standing in list(batch.piles):
        intent, history = standing.intent, standing.history
        target = Standing(*follow_intent(intent, "waiting", history)) if intent else Standing("waiting", history)
        move(yard, step, tasks & step.piles[standing], standing, target)


def _settle(yard: Yard, batch: Batch, records: list[Record], conditions: Conditions | None) -> None:
    if not records:
        return
    slot, step = batch.slot, batch.slot.step
    already_stopped = steering.failed_too_often(step)
    endings = defaultdict(list)
    for record in records:
        endings[record.trouble, record.exit_code, record.signal, record.checkpointed].append(record.position)
    verdicts: dict[int, Verdict] = {}
    judgements: dict[int, Judgement] = {}
    for seen, positions in endings.items():  # tasks that ended alike are judged together
        ended = Ranges.of(positions)
        for standing in list(batch.piles):
            if tasks := ended & step.piles[standing]:
                verdict = judge(_case(yard, batch, standing, Ending(*seen)))
                _carry_out(yard, batch, tasks, standing, verdict)
                verdicts |= dict.fromkeys(tasks, verdict)
                judgements |= dict.fromkeys(tasks, Judgement(verdict.cause, verdict.blame, verdict.state))
    circumstances = Circumstances(slot.allocation, batch.limits, conditions)
    yard.store(Accounted(batch.history.attempts + 1, slot.worker.host.name, circumstances, records, judgements))
    _weigh_host(yard, batch, records, verdicts)
    if not already_stopped:
        steering.enforce_max_failures(yard, step)


def _case(yard: Yard, batch: Batch, standing: Standing, ending: Ending) -> Case:
    step, host = batch.slot.step, batch.slot.worker.host
    silent_batch = 0 if batch.slot.worker.id in yard.workers else batch.id
    history = next_history(batch.history, ending)
    case = Case(ending, step.policy, history, host.name, silent_batch, yard.now, standing.intent)
    if ending.cause != "ok":
        needs = needs_of(step, batch.history)
        case.elsewhere = has_trusted_host(yard, step, needs, besides=(*batch.history.failed_on, host.name))
        at_fault = {name for name, tally in step.stored.suspects.items() if tally.blamed}
        if quarantines(host, step.policy.queue):
            at_fault.add(host.name)
        if host.name in at_fault and not has_trusted_host(yard, step, needs):
            at_fault.remove(host.name)  # free retries on the only host there is would never end
        case.at_fault = at_fault
        if ending.cause == "memory":
            case.most_mem = _most_memory(yard, needs)
    return case


def _most_memory(yard: Yard, needs: Needs) -> int:
    """That any host could give. The search ends at one that allows a full doubling."""
    most = 0
    for offered in (worker.stored for worker in equipped_for(yard, needs) if worker.stored.kind != "courier"):
        if offered.offer.mem > most and could_ever(needs, offered.host, offered.offer):
            most = offered.offer.mem
        if most >= 2 * needs.resources.mem:
            break
    return most


def _carry_out(yard: Yard, batch: Batch, tasks: Ranges, standing: Standing, verdict: Verdict) -> None:
    step, history = batch.slot.step, verdict.history
    if verdict.state == "succeeded":
        elsewhere = [host for host in history.failed_on if host != batch.slot.worker.host.name]
        evidence.refute(yard, step, elsewhere, len(tasks))
        history = History(history.attempts)
    elif verdict.state not in UNFINISHED:
        history = replace(history, lost_batch=0)
    if batch.history.checkpoint != history.checkpoint or verdict.history.checkpoint != history.checkpoint:
        yard.store(CheckpointsDropped(step.id, tasks, keep=history.checkpoint))
    move(yard, step, tasks, standing, Standing(verdict.state, history))


def _weigh_host(yard: Yard, batch: Batch, records: list[Record], verdicts: dict[int, Verdict]) -> None:
    step, host = batch.slot.step, batch.slot.worker.host
    bearings = [verdicts[record.position].bearing for record in records]
    if failures := [bearing == "against" for bearing in bearings if bearing in ("for", "against")]:
        evidence.weigh(yard, step, host, failures, seconds=records[-1].wall)
    if "quarantine" in bearings:
        quarantine.impose(yard, host, step.policy.queue, records[bearings.index("quarantine")].error)
    elif batch.probe and "for" in bearings and quarantines(host, step.policy.queue):
        quarantine.lift(yard, host, [WHOLE_HOST, step.policy.queue])
