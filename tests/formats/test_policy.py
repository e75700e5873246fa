import signal
import time
from datetime import UTC, datetime, timedelta

import pytest

from jobyard.formats.submission import amend
from jobyard.model.errors import Refused
from jobyard.model.spec import Ladder, Policy
from tests.formats.support import refusal, step_of


@pytest.mark.parametrize(
    ("key", "typed", "natural", "expected"),
    [
        ("cpus", "0.25", 0.25, 250),
        ("gpus", "2", 2, 2000),
        ("gpus", "0.5", 0.5, 500),
        ("mem", "512M", 512 << 20, Ladder(512 << 20, 512 << 20)),
        ("mem", "4G..16G", ("4G", 16 << 30), Ladder(4 << 30, 16 << 30)),
        ("time", "01:30:00..3h", (timedelta(minutes=90), 10800), Ladder(5400, 10800)),
        ("resource", ["matlab=2", "db=1"], {"matlab": 2, "db": 1}, (("db", 1), ("matlab", 2))),
        ("priority", "-5", -5, -5),
        ("grace", "0s", 0, 0),
        ("hold_on", ["099,segv", "Memory"], [99, signal.SIGSEGV, "memory"], {"99", "SIGSEGV", "memory"}),
        ("requeue_on", ["sigiot"], signal.SIGABRT, {"SIGABRT"}),
        ("start", "2031-05-17T22:30Z", datetime(2031, 5, 17, 22, 30, tzinfo=UTC), 1936823400),
    ],
)
def test_a_value_means_the_same_typed_or_from_python(key, typed, natural, expected):
    assert getattr(step_of(**{key: typed}).policy, key) == expected
    assert getattr(step_of(**{key: natural}).policy, key) == expected


@pytest.mark.parametrize(
    ("options", "cause", "cure"),
    [
        ({"mem": "4"}, "--mem 4: the size has no unit", "4M or 4G"),
        ({"mem": "16G..4G"}, "above its ceiling", "4G..16G"),
        ({"mem": "4G.."}, "--mem 4G..", "A..B"),
        ({"mem": float("inf")}, "not a size", "512M"),
        ({"time": "0"}, "no time to run", "none"),
        ({"time": "1:30"}, "--time 1:30: that is not a duration", "01:30:00"),
        ({"cpus": "0"}, "--cpus 0", "0.01"),
        ({"cpus": "nan"}, "not a number", "0.5"),
        ({"gpus": "1.5"}, "neither whole cards nor a share", "0.5"),
        ({"max_running": "0"}, "--max-running 0", "from 1"),
        ({"retries": "9" * 30}, "out of range", "1,000,000,000"),
        ({"resource": ["mem=4"]}, "an option of its own", "--mem"),
        ({"resource": ["matlab"]}, "no amount", "matlab=1"),
        ({"queue": "a b"}, "not a name", "letters"),
        ({"start": "25:00"}, "--start 25:00", "22:30"),
        ({"hold_on": ["0"]}, "0 is success", "1 to 255"),
        ({"hold_on": ["oom"]}, "--hold-on oom", "memory"),
        ({"hold_on": ["SEGV"], "requeue_on": ["1,sigsegv"]}, "both name SIGSEGV", "one of the two"),
        ({"checkpoint_at": "1h", "time": "1h..4h"}, "--time 1h ends the task", "shorter"),
        ({"where": "host == c1"}, "c1 is read as the name of a label", "'c1'"),
        ({"where": "host in [c1, 'c2']"}, "c1 is read", "'c1'"),
        ({"where": "host = 'c1'"}, "not an expression", "`==` in place of `=`"),
        ({"where": "cpus > 1 && gpus > 0"}, "not an expression", "`and` in place of `&&`"),
        ({"retrys": 1}, "no option retrys", "Did you mean retries?"),
    ],
)
def test_a_bad_value_is_refused_with_cause_and_cure(options, cause, cure):
    said_cause, said_cure = refusal(**options).split("\n")
    assert cause in said_cause
    assert cure in said_cure


@pytest.mark.parametrize("delay", ["2h", "+2h", "+02:00:00", timedelta(hours=2), 7200])
def test_a_delay_counts_from_now(delay):
    assert step_of(start=delay).policy.start == pytest.approx(time.time() + 7200, abs=60)


def test_a_time_of_day_that_has_passed_is_tomorrow():
    earlier = (datetime.now() - timedelta(minutes=5)).replace(second=0, microsecond=0)
    assert step_of(start=f"{earlier.hour}:{earlier:%M}").policy.start == (earlier + timedelta(days=1)).timestamp()


def test_a_requirement_is_kept_as_typed():
    requirement = "mem >= 64G and 'avx2' in flags and site != 'a=b'"
    assert step_of(where=requirement).policy.where == requirement


def test_retries_may_go_with_no_rerun():
    assert step_of(retries="2", no_rerun=True).policy == Policy(retries=2, no_rerun=True)


def test_an_amendment_names_only_what_was_given_and_none_clears_a_limit():
    amendment = amend({"mem": "none", "hold_on": ["none"], "retries": "3", "time": None, "resource": ()})
    assert set(amendment.fields) == {"mem", "hold_on", "retries"}
    assert amendment.values == Policy(retries=3)


def test_an_amendment_cannot_change_what_runs():
    with pytest.raises(Refused, match="no option cwd"):
        amend({"cwd": "elsewhere"})
