"""The summaries say what counting every attempt would, and looking at a job does not cost more as it grows."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobyard.model.changes import Judgement
from jobyard.model.records import Record
from jobyard.server import pace, timeline
from jobyard.server.addresses import resolve
from jobyard.store.tallies import MOST_TICKS, Tallies
from tests.simulator import chaos


@pytest.mark.parametrize("seed", range(25))
def test_totals_agree_with_the_attempts_after_any_history(seed):
    store = chaos.run(seed).world.server.store
    connection, summaries = store._database._connection, store.summaries
    steps = connection.execute("SELECT step_id FROM specs").fetchall()
    for step in (store.reader.step(id) for (id,) in steps):
        assert sorted(map(repr, summaries.failures(step.id))) == sorted(map(repr, store.archive.failures(step.id, 0, 2**62)))
        if step.cache:
            counted = store.archive.successes(step.id, 0, 2**62)
            assert sorted(map(repr, summaries.cache_use(step.id))) == sorted(map(repr, counted))
        query = "SELECT host, sum(successes) FROM reports WHERE step_id = ? GROUP BY host"
        totals = {host: each.successes for host, each in summaries.host_totals(step.id).items()}
        assert totals == dict(connection.execute(query, [step.id]))
