import pytest

from jobyard.model.units import counted, parse_duration, parse_size, show_duration, show_milli, show_size


def test_sizes_are_binary():
    assert list(map(parse_size, ["100B", "512M", " 4g ", "1.5GiB", "2 KB"])) == [100, 2**29, 2**32, 3 * 2**29, 2048]


@pytest.mark.parametrize("text", ["", "4", "G", "-1G", "4X", "1e3M", "4G4"])
def test_other_text_is_no_size(text):
    with pytest.raises(ValueError):
        parse_size(text)


def test_durations_in_units_or_as_a_clock():
    typed = ["90", "90s", "1h30m", "1H 30M", "01:30:00", "2-00:00:01", "250ms", ".5d"]
    assert list(map(parse_duration, typed)) == [90, 90, 5400, 5400, 5400, 172801, 0.25, 43200]


@pytest.mark.parametrize("text", ["", "1:30", "1h30", "-5s", "1:60:00", "inf", "soon"])
def test_other_text_is_no_duration(text):
    with pytest.raises(ValueError):
        parse_duration(text)


def test_amounts_are_shown_briefly():
    assert list(map(show_size, [0, 1023, 1536, 500 << 20, 4 << 30])) == ["0B", "1023B", "1.5K", "500M", "4G"]
    assert list(map(show_duration, [0.004, 0.9999, 1.26, 59.99, 5400])) == ["4ms", "1s", "1.3s", "1m", "1h30m"]
    assert list(map(show_milli, [500, 4000])) == ["0.5", "4"]
    assert [counted(1, "task"), counted(1200, "task")] == ["1 task", "1,200 tasks"]
