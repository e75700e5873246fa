"""`--since` and `--until`."""

import math
from datetime import datetime

from jobyard.formats.given import Option
from jobyard.formats.options import Duration
from jobyard.formats.policy import read_moment
from jobyard.model.errors import Refused

Moment = Duration | datetime  # a duration is that long ago


def read_period(since: Moment | None, until: Moment | None) -> tuple[float, float]:
    start = 0 if since is None else _past(Option("--since", since))
    stop = math.inf if until is None else _past(Option("--until", until))
    if start >= stop:
        raise Refused("--since is not before --until, so the period is empty.", "Give the earlier time to --since.")
    return start, stop


def _past(option: Option) -> float:
    cure = "Give how long ago (7d), a time of day (09:30) or a date (2031-05-17, 2031-05-17T09:30)."
    if isinstance(option.value, str) and option.value.strip().isdecimal():  # 2031 may be a year, and 7 a week
        raise option.refused("the number has no unit", cure)
    try:
        return read_moment(option, ahead=False)
    except ValueError:
        raise option.refused("that is not a time", cure) from None
