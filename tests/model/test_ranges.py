from hypothesis import given, settings
from hypothesis import strategies as st

from jobyard.model.ranges import Ranges, everything

seeded = settings(derandomize=True, deadline=None)
sets = st.sets(st.integers(0, 24), max_size=20)


@seeded
@given(sets)
def test_ranges_hold_what_a_set_holds(positions):
    ranges = Ranges.of([*positions, *positions])
    assert list(ranges) == sorted(positions)
    assert (len(ranges), bool(ranges)) == (len(positions), bool(positions))
    assert {position for position in range(-1, 27) if position in ranges} == positions
    assert ranges.bounds == sorted(set(ranges.bounds))  # no run is empty, and none touches the next


@seeded
@given(sets, sets)
def test_operators_agree_with_sets_and_change_neither_side(left, right):
    one, other = Ranges.of(left), Ranges.of(right)
    assert one & other == Ranges.of(left & right)
    assert one - other == Ranges.of(left - right)
    assert (one, other) == (Ranges.of(left), Ranges.of(right))


@seeded
@given(st.lists(st.tuples(st.booleans(), sets), max_size=6))
def test_adding_and_removing_agree_with_sets(changes):
    ranges, expected = Ranges(), set()
    for adds, positions in changes:
        (ranges.add if adds else ranges.remove)(Ranges.of(positions))
        expected = expected | positions if adds else expected - positions
        assert ranges == Ranges.of(expected)


@seeded
@given(sets, st.integers(0, 25))
def test_first_takes_the_lowest(positions, count):
    assert Ranges.of(positions).first(count) == Ranges.of(sorted(positions)[:count])


def test_a_billion_positions_are_two_numbers():
    ranges = Ranges.between(0, 10**9) & everything()
    ranges.remove(Ranges.of([5]))
    assert (ranges.bounds, len(ranges)) == ([0, 5, 6, 10**9], 10**9 - 1)
    assert not Ranges.between(3, 3)
