"""How fast a job's tasks have been ending, and when the last of them would at that rate."""

from jobyard.model.insight import Progress
from jobyard.model.tasks import UNFINISHED
from jobyard.server.addresses import Target
from jobyard.server.statuses import status
from jobyard.store.store import Store

WINDOW_SECONDS = 30
WINDOW_ATTEMPTS = 10  # the window is at least as long as so many, one after another


def progress(store: Store, target: Target, now: float) -> Progress:
    standing = status(store, target)
    extent = store.summaries.extent(target.id) if target.whole and standing.counts["running"] else None
    if extent is None:
        return Progress(standing)
    # The window closes with the last ending and not now, since long tasks end in waves.
    window = max(WINDOW_SECONDS, WINDOW_ATTEMPTS * extent.seconds / extent.attempts, extent.tick_seconds)
    began = max(extent.first, store.summaries.reopened_at(target.id))
    tick = extent.tick(max(began, extent.last - window))
    seconds = extent.last - max(began, tick * extent.tick_seconds)
    if seconds <= 0 or not (ended := store.summaries.decided_since(target.id, tick)):
        return Progress(standing)
    rate, silence = ended / seconds, max(0, now - extent.last)
    if silence > window:  # what runs now is not like what ran then
        return Progress(standing)
    left = sum(standing.counts[state] for state in UNFINISHED if state != "held") / rate - silence
    return Progress(standing, rate, left if left > 0 else None)
