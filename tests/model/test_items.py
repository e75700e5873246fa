from jobyard.model.items import Grid, Indexes, IndexRun, Rows, Single


def test_indexes_and_positions_translate_both_ways():
    items = Indexes(5, (IndexRun(0, 0, 2), IndexRun(3, 10, 1)))
    assert [items.values(position, [])[0] for position in range(5)] == [b"0", b"2", b"4", b"10", b"11"]
    assert [items.position(name) for name in (b"0", b"4", b"11")] == [0, 2, 4]
    assert {items.position(name) for name in (b"1", b"6", b"12", b"-2", b"x", b"", b"9" * 5000)} == {None}


def test_the_last_parameter_changes_fastest():
    grid = Grid(6, (b"a", b"b"), ((b"1", b"2"), (b"x", b"y", b"z")))
    assert grid.values(1, []) == [b"2", b"a=1,b=y", b"1", b"y"]
    assert grid.values(3, []) == [b"4", b"a=2,b=x", b"2", b"x"]


def test_a_row_is_named_by_its_number_or_its_key():
    assert Rows(9).values(2, [b"a", b"b"]) == [b"3", b"a", b"a", b"b"]
    assert Rows(9, key=1).values(2, [b"a", b"b"]) == [b"b", b"b", b"a", b"b"]


def test_numbered_tasks_count_from_one():
    assert [Single().position(name) for name in (b"0", b"1", b"2")] == [None, 0, None]
