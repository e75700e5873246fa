"""Whatever befalls a yard, its books agree with the attempts that it has kept."""

import math
from collections import Counter
from contextlib import closing

import pytest

from tests.simulator.chaos import Chaos


def booked(store):
    bookings, cursor = store.accounts.read("job", 0, math.inf, None)
    assert cursor is None
    totals = Counter()
    for each in (each for each in bookings if each.subject.name is not None):
        totals[each.subject.job, each.heading, "attempts"] += each.spent.attempts
        totals[each.subject.job, each.heading, "seconds"] += each.spent.wall_seconds
    return dict(totals)


def kept(store, last_job):
    totals = Counter()
    for job in (job for job in range(1, last_job + 1) if store.reader.job(job)):
        steps = (step for step in store.reader.job_state(job).steps if step.role == "work")
        for each in (each for step in steps for each in store.archive.attempts(step.id, (0, 0), 2**62, -1)):
            saved = each.record.checkpointed and each.cause != "ok" and each.outcome != "spare"
            totals[job, "checkpointed" if saved else each.cause, "attempts"] += 1
            totals[job, "checkpointed" if saved else each.cause, "seconds"] += each.record.wall
    return dict(totals)


@pytest.mark.parametrize("seed", range(20))
def test_every_attempt_is_accounted_once(seed):
    chaos = Chaos(seed)
    with closing(chaos.world.server.store) as store:
        chaos.storm()
        chaos.calm()
        assert booked(store) == pytest.approx(kept(store, store.reader.snapshot().counters.job), abs=1e-3)
