"""Finds the steps that a submission or a retry is tied to, and the history that the core needs of them."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from itertools import islice

from jobyard.core.events import Submitted, Surroundings
from jobyard.model.codec import Text, decode
from jobyard.model.errors import Refused
from jobyard.model.items import TASK, Items, Row, Rows
from jobyard.model.ranges import Ranges, everything
from jobyard.model.sharing import OWNER
from jobyard.model.spec import After, JobSpec, Page
from jobyard.model.stored import JobState, Link, Span, Step
from jobyard.model.tasks import STATES, State
from jobyard.server.addresses import Target, resolve
from jobyard.store.store import Store
from jobyard.wire.requests import ItemPage

PAGES_AT_ONCE = 16
MOST_PAIRED_BY_NAME = 5_000_000
_FALLEN: tuple[State, ...] = ("failed", "cancelled", "skipped")
_Tasks = tuple[Items, str, int]  # a step's items, and the upload and ordinal of its pages


def submission(spec: JobSpec, upload: str, store: Store, user: str = OWNER) -> Submitted:
    event = Submitted(spec, upload, user=user)
    for ordinal, step in enumerate(spec.steps):
        own: _Tasks = (step.items, upload, ordinal)
        for after in step.after:
            if after.step is None:
                event.links += _links_to_job(store, after, own, event)
                continue
            earlier = spec.steps[after.step]
            link = Link(
                ordinal, after.step, 0, after.kind, 0, earlier.items.count, reads=after.reads, lenient=after.lenient
            )
            event.links.append(_paired(store, link, (earlier.items, upload, after.step), own, f"step {earlier.name}"))
    return event


def _links_to_job(store: Store, after: After, own: _Tasks, event: Submitted) -> Iterator[Link]:
    target, surroundings = _resolve(store, after, event.user), event.surroundings
    for part in target.parts:
        surroundings.fallen[part.step.id] = _tasks_in(store, part.step, _FALLEN)
        if part.step.partner:
            _add_tidier(store, store.reader.step(part.step.partner), surroundings)
        stored = store.reader.spec(part.step.id)
        link = Link(
            own[2], part.step.id, target.id, after.kind, part.start, part.stop, reads=after.reads, lenient=after.lenient
        )
        yield _paired(store, link, (stored.spec.items, stored.upload, stored.ordinal), own, f"job {after.address}")


def _add_tidier(store: Store, tidier: Step, surroundings: Surroundings) -> None:
    """It may gain tasks, and those wait for the temps' earlier consumers too."""
    job = next((state for state in surroundings.jobs if state.job.id == tidier.job), None)
    if job is None:
        surroundings.jobs.append(job := store.reader.job_state(tidier.job))
    surroundings.consumed[tidier.id] = _tasks_in(store, tidier, STATES)
    for upstream in {link.upstream for link in job.links if link.step == tidier.id}:
        if store.reader.has_step(upstream):
            surroundings.fallen[upstream] = _tasks_in(store, store.reader.step(upstream), _FALLEN)


def for_retry(store: Store, target: Target, job: JobState) -> Surroundings:
    """Adds to `job` the spans that may be reopened."""
    for part in target.parts:
        states: list[State] = ["failed"] if part.step.role == "tidy" else ["failed", "cancelled"]  # see `_revivable`
        job.spans += store.reader.piles(part.step.id, part.start, part.stop, states)
    surroundings = Surroundings(_dependents(store, job.job.id))
    for state in (job, *surroundings.jobs):
        state.spans += [span for step in state.steps for span in _revivable(store, step)]
        for upstream in {link.upstream for link in state.links} - surroundings.fallen.keys():
            known = store.reader.has_step(upstream)
            fallen = _tasks_in(store, store.reader.step(upstream), _FALLEN) if known else everything()
            surroundings.fallen[upstream] = fallen
    return surroundings


def _dependents(store: Store, job: int) -> list[JobState]:
    """The other jobs that wait for this one, directly or not."""
    seen = {job}
    for id in (queue := [job]):
        new = [dependent for dependent in store.reader.dependent_jobs(id) if dependent not in seen]
        seen.update(new)
        queue += new
    return [store.reader.job_state(id) for id in queue[1:]]


def _revivable(store: Store, step: Step) -> list[Span]:
    """What a retry may reopen without being asked to."""
    return _piles(store, step, ["skipped", "cancelled"] if step.role == "tidy" else ["skipped"])


def inheritance(address: Text, start: int, user: str, store: Store) -> ItemPage:
    stored = store.reader.spec(_resolve(store, After("each", address=address), user).parts[0].step.id)
    with closing(store.reader.pages(stored.upload, stored.ordinal, start)) as pages:
        return ItemPage(stored.spec.items, [Page(0, first, rows) for first, rows in islice(pages, PAGES_AT_ONCE)])


def _resolve(store: Store, after: After, user: str) -> Target:
    target = resolve(store, after.address or "", user)
    if store.reader.spec(target.job.first_step).spec.open and (
        after.kind == "each" or (target.whole and target.steps[0].open)
    ):
        raise Refused(
            f"Job {target.id} is an executor's, whose tasks are known only as they come, so nothing was submitted.",
            "Submit this once its futures have resolved, or with --after once the executor is shut down.",
        )
    if after.kind == "each" and len(target.parts) > 1:
        raise Refused(
            f"--after-each {after.address}: that job has several steps, so nothing was submitted.",
            f"Name one, as in {target.id}.{store.reader.spec(target.parts[-1].step.id).spec.name}",
        )
    return target


def _piles(store: Store, step: Step, states: Collection[State]) -> list[Span]:
    return store.reader.piles(step.id, 0, step.size, states) if any(map(step.counts.get, states)) else []


def _tasks_in(store: Store, step: Step, states: Collection[State]) -> Ranges:
    tasks = Ranges()
    for span in _piles(store, step, states):
        tasks.add(span.tasks)
    return tasks


def _paired(store: Store, link: Link, upstream: _Tasks, own: _Tasks, whose: str) -> Link:
    if link.kind != "each":
        return link
    items = own[0]
    if (link.start, link.stop) == (0, upstream[0].count) and _named_alike(store, own, upstream):
        link.pairs = [(0, 0, items.count)]
        return link
    if max(items.count, upstream[0].count if _keyed(upstream[0]) else 0) > MOST_PAIRED_BY_NAME:
        raise Refused(
            f"--after-each pairs at most {MOST_PAIRED_BY_NAME:,} tasks of unlike arrays.", "Give both the same array."
        )
    keys = {name: position for position, name in enumerate(_names(store, upstream))} if _keyed(upstream[0]) else None
    partners = []
    for position, name in enumerate(_names(store, own)):
        partner = upstream[0].position(name) if keys is None else keys.get(name)
        if partner is None or not link.start <= partner < link.stop:
            raise Refused(
                f"--after-each: {whose} has no task `{name.decode(errors='replace')}` to pair with.",
                "Tasks are paired by name. Give both the same array or --key, or use --after.",
            )
        partners.append((partner, position))
    link.pairs = _runs(partners)
    return link


def _named_alike(store: Store, own: _Tasks, other: _Tasks) -> bool:
    if own[0] != other[0]:
        return False
    return not _keyed(own[0]) or list(store.reader.pages(*own[1:])) == list(store.reader.pages(*other[1:]))


def _keyed(items: Items) -> bool:
    return isinstance(items, Rows) and items.key is not None


def _names(store: Store, tasks: _Tasks) -> Iterator[bytes]:
    items, upload, ordinal = tasks
    if _keyed(items):
        return (
            items.values(0, row)[TASK]
            for _, page in store.reader.pages(upload, ordinal)
            for row in decode(page, list[Row])
        )
    return (items.values(position, [b""])[TASK] for position in range(items.count))


def _runs(partners: Iterable[tuple[int, int]]) -> list[tuple[int, int, int]]:
    runs: list[tuple[int, int, int]] = []
    for there, here in partners:
        if runs and (runs[-1][0] + runs[-1][2], runs[-1][1] + runs[-1][2]) == (there, here):
            runs[-1] = (runs[-1][0], runs[-1][1], runs[-1][2] + 1)
        else:
            runs.append((there, here, 1))
    return runs
