"""Writes where tasks stand, as runs."""

from collections import defaultdict

from jobyard.model.codec import encode
from jobyard.model.ranges import Ranges
from jobyard.model.stored import Span
from jobyard.model.tasks import UNFINISHED
from jobyard.store.database import Database


def runs_of(step: int, tasks: Ranges, **more: object) -> list[dict[str, object]]:
    """Parameters for a query on the tasks from :start up to :stop."""
    return [{"step": step, "start": start, "stop": stop, **more} for start, stop in tasks.runs()]


def paint(database: Database, spans: list[Span]) -> None:
    """Later spans cover earlier ones. Room is made once per unbroken run, however many standings share it."""
    covered: defaultdict[int, Ranges] = defaultdict(Ranges)
    rows: list[tuple[object, ...]] = []
    for span in reversed(spans):
        state, standing = span.standing.state, encode(span.standing)
        visible = span.tasks - covered[span.step]
        rows += [(span.step, start, stop, state, state in UNFINISHED, standing) for start, stop in visible.runs()]
        covered[span.step].add(visible)
    gaps = [gap for step, tasks in covered.items() for gap in runs_of(step, tasks)]
    for query in ("split_span", "trim_span", "clear_spans"):
        database.run_many(query, gaps)
    database.run_many("add_span", rows)
