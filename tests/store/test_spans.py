"""Painting spans into SQLite comes to the same as painting a plain list."""

from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from jobyard.model.ranges import Ranges
from jobyard.model.stored import Span
from jobyard.model.tasks import STATES, UNFINISHED, History, Standing
from jobyard.store.store import Store

SIZE = 24
STEPS = (1, 2)

positions = st.integers(0, SIZE - 1)
stretches = st.tuples(positions, positions).map(lambda ends: range(min(ends), max(ends) + 1))
standings = st.builds(Standing, st.sampled_from(STATES), st.builds(History, attempts=st.integers(0, 1)))
spans = st.builds(Span, st.sampled_from(STEPS), (stretches | st.sets(positions)).map(Ranges.of), standings)
commits = st.lists(st.lists(spans, max_size=6), max_size=8)


def paint(store, lists, commit):
    store.writer.commit(commit)
    for span in commit:
        for position in span.tasks:
            lists[span.step][position] = span.standing


def read(store, step, window, states=()):
    found = store.reader.spans(step, window.start, window.stop, states)
    return [(position, standing) for run, standing in found for position in run]


@given(commits)
def test_after_each_commit_every_task_stands_once_as_it_was_last_painted(commits):
    lists = {step: [None] * SIZE for step in STEPS}
    with closing(Store(":memory:", "unused")) as store:
        for commit in commits:
            paint(store, lists, commit)
            for step, plain in lists.items():
                painted = [(position, standing) for position, standing in enumerate(plain) if standing]
                unfinished = [position for position, standing in painted if standing.state in UNFINISHED]
                assert read(store, step, range(SIZE)) == painted
                assert store.reader.first_unfinished(step, 0) == min(unfinished, default=None)


@given(commits, stretches, st.sets(st.sampled_from(STATES), min_size=1))
def test_a_window_and_a_choice_of_states_select_what_they_would_in_a_list(commits, window, states):
    lists = {step: [None] * SIZE for step in STEPS}
    with closing(Store(":memory:", "unused")) as store:
        for commit in commits:
            paint(store, lists, commit)
        chosen = [(at, lists[1][at]) for at in window if lists[1][at] and lists[1][at].state in states]
        piles = store.reader.piles(1, window.start, window.stop, states)
        assert read(store, 1, window, states) == chosen
        assert {position: pile.standing for pile in piles for position in pile.tasks} == dict(chosen)
        assert len(piles) == len({standing for _, standing in chosen})


def test_a_billion_tasks_with_one_singled_out_are_three_runs(store):
    store.writer.commit([Span(1, Ranges.between(0, 10**9), Standing("waiting"))])
    store.writer.commit([Span(1, Ranges.of([500]), Standing("held"))])
    assert [run for run, _ in store.reader.spans(1, 0, 10**9)] == [range(500), range(500, 501), range(501, 10**9)]
