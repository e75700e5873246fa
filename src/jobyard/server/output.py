"""Tasks' output, a page at a time: in task order, or in the order in which they ended."""

from jobyard.model.items import ITEM
from jobyard.model.views import Piece
from jobyard.server.addresses import Target
from jobyard.server.attempts import no_such_attempt
from jobyard.server.statuses import status
from jobyard.store.archive import ChunkPage
from jobyard.store.store import Store
from jobyard.wire.requests import Cursor, Output, OutputPage


def read(store: Store, target: Target, request: Output) -> tuple[OutputPage, bool]:
    """Also says whether there is more to read at once."""
    standing = status(store, target)
    waits = request.follow and not standing.settled
    if request.attempt is not None and target.size == 1 and not waits:
        _require_attempt(store, target, request.attempt)
    if request.in_order or target.size <= 1:
        page, cursor = _in_order(store, target, request, whole_tasks=waits and target.size > 1)
    else:
        page = store.archive.chunks_as_ended(target.id, _mark(request.cursor or (0, 0, -1)), request.streams)
        cursor = page.mark
    steps = {part.step.id for part in target.parts}
    pieces = [
        Piece(
            chunk.position,
            store.reader.values(chunk.step, chunk.position)[ITEM] if request.tags else b"",
            chunk.stream,
            chunk.data,
        )
        for chunk in page.chunks
        if chunk.step in steps
    ]
    return OutputPage(pieces, standing, cursor if waits or page.full else None), page.full


def _in_order(store: Store, target: Target, request: Output, whole_tasks: bool) -> tuple[ChunkPage, Cursor]:
    """With `whole_tasks`, it goes no further than the first task that may yet have more to say."""
    at, *mark = request.cursor or (0, target.parts[0].start, 0, -1)
    part = target.parts[at]
    unfinished = store.reader.first_unfinished(part.step.id) if whole_tasks else None
    stop = part.stop if unfinished is None else unfinished
    live = request.live and target.size == 1
    page = store.archive.chunks_in_order(
        target.id, part.step.id, _mark(tuple(mark)), stop, request.streams, request.attempt, live
    )
    if not page.full and unfinished is None and at + 1 < len(target.parts):
        page.full = True
        return page, (at + 1, target.parts[at + 1].start, 0, -1)
    return page, (at, *page.mark)


def _mark(cursor: Cursor) -> tuple[int, int, int]:
    major, minor, serial = cursor
    return major, minor, serial


def _require_attempt(store: Store, target: Target, number: int) -> None:
    part = target.parts[0]
    [(_, standing)] = store.reader.spans(part.step.id, part.start, part.stop)
    if not 1 <= number <= standing.history.attempts + (standing.state == "running"):
        raise no_such_attempt(store, target.id, part, number)
