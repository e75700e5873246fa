"""Finds the steps that a submission or a retry is tied to, and the history that the core needs of them."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice

from jobyard.core.events import Submitted, Surroundings
from jobyard.model.codec import Text, decode
from jobyard.model.errors import Refused
from jobyard.model.items import TASK, Items, Row, Rows
from jobyard.model.ranges import Ranges, everything
from jobyard.model.spec import After, JobSpec, Page
from jobyard.model.stored import JobState, Link, Step
from jobyard.model.tasks import State
from jobyard.server.addresses import Target, resolve
from jobyard.store.store import Store
from jobyard.wire.requests import ItemPage

PAGES_AT_ONCE = 16
MOST_PAIRED_BY_NAME = 5_000_000
_FALLEN: tuple[State, ...] = ("failed", "cancelled", "skipped")
_Tasks = tuple[Items, str, int]  # a step's items, and the upload and ordinal of its pages


def submission(spec: JobSpec, upload: str, store: Store) -> Submitted:
    event, others = Submitted(spec, upload), dict[int, JobState]()
    for ordinal, step in enumerate(spec.steps):
        own: _Tasks = (step.items, upload, ordinal)
        for after in step.after:
            if after.step is not None:
                upstream: _Tasks = (spec.steps[after.step].items, upload, after.step)
                link = Link(ordinal, after.step, 0, after.kind, 0, upstream[0].count, reads=after.reads)
                event.links.append(_paired(store, link, upstream, own, f"step {spec.steps[after.step].name}"))
                continue
            target = _resolve(store, after)
            for part in target.parts:
                stored = store.reader.spec(part.step.id)
                link = Link(ordinal, part.step.id, target.id, after.kind, part.start, part.stop, reads=after.reads)
                upstream = (stored.spec.items, stored.upload, stored.ordinal)
                event.links.append(_paired(store, link, upstream, own, f"job {after.address}"))
                event.surroundings.fallen[part.step.id] = _fallen(store, part.step)
                if part.step.partner and target.id not in others:
                    others[target.id] = store.reader.job_state(target.id)
    event.surroundings.jobs = list(others.values())
    return event


def for_retry(store: Store, target: Target, job: JobState) -> Surroundings:
    """Adds to `job` the spans that may be reopened."""
    for part in target.parts:
        job.spans += store.reader.piles(part.step.id, part.start, part.stop, ["failed", "cancelled"])
    states = {job.job.id: job}
    for id in (queue := [job.job.id]):
        for dependent in store.reader.dependent_jobs(id):
            if dependent not in states:
                states[dependent] = store.reader.job_state(dependent)
                queue.append(dependent)
    surroundings = Surroundings([state for state in states.values() if state is not job])
    for state in states.values():
        for step in (step for step in state.steps if step.role != "notice"):
            wanted: list[State] = ["skipped", "cancelled"] if step.role == "tidy" else ["skipped"]
            if any(step.counts.get(each) for each in wanted):
                state.spans += store.reader.piles(step.id, 0, step.size, wanted)
        for upstream in {link.upstream for link in state.links} - surroundings.fallen.keys():
            known = store.reader.has_step(upstream)
            surroundings.fallen[upstream] = _fallen(store, store.reader.step(upstream)) if known else everything()
    return surroundings


def inheritance(address: Text, start: int, store: Store) -> ItemPage:
    stored = store.reader.spec(_resolve(store, After("each", address=address)).parts[0].step.id)
    with closing(store.reader.pages(stored.upload, stored.ordinal, start)) as pages:
        return ItemPage(stored.spec.items, [Page(0, first, rows) for first, rows in islice(pages, PAGES_AT_ONCE)])


def _resolve(store: Store, after: After) -> Target:
    target = resolve(store, after.address or "")
    if after.kind == "each" and len(target.parts) > 1:
        raise Refused(
            f"--after-each {after.address}: that job has several steps, so nothing was submitted.",
            f"Name one, as in {target.id}.{store.reader.spec(target.parts[-1].step.id).spec.name}",
        )
    return target


def _fallen(store: Store, step: Step) -> Ranges:
    tasks = Ranges()
    for span in store.reader.piles(step.id, 0, step.size, _FALLEN) if any(map(step.counts.get, _FALLEN)) else ():
        tasks.add(span.tasks)
    return tasks


def _paired(store: Store, link: Link, upstream: _Tasks, own: _Tasks, whose: str) -> Link:
    if link.kind != "each":
        return link
    items = own[0]
    whole = (link.start, link.stop) == (0, upstream[0].count)
    if (
        whole
        and items == upstream[0]
        and (not _keyed(items) or list(store.reader.pages(*own[1:])) == list(store.reader.pages(*upstream[1:])))
    ):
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
