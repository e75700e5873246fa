"""From their options to queues and reservations. Values are as in `options.py`."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypedDict

from jobyard.formats import policy
from jobyard.formats.given import Given, Option, is_on, take
from jobyard.formats.limits import MAX_AMOUNT
from jobyard.formats.options import Duration, Names, Size
from jobyard.model.errors import Refused
from jobyard.model.resources import Resources
from jobyard.model.sharing import OWNER, Queue, ReservationTerms
from jobyard.model.units import MILLI

RESERVATION_SECONDS = 3600
_LATENESS = 300  # seconds; a start further back is a mistyped date


class QueueOptions(TypedDict, total=False):
    """The value `none` restores a default."""

    priority: str | int | None
    weight: str | float | None
    preemptible: bool | None
    no_preemptible: bool | None
    max_cpus_per_user: str | float | None
    max_gpus_per_user: str | float | None
    max_time: Duration | None
    users: Names | None
    no_rerun: bool | None
    rerun: bool | None


class ReservationOptions(TypedDict, total=False):
    cpus: str | float | None
    gpus: str | int | None
    mem: Size | None
    whole_host: bool | None
    host: str | None
    where: str | None
    start: Duration | datetime | None
    duration: Duration | None  # `--for`
    users: Names | None
    name: str | None
    project: str | None


def read_queue(name: str, options: QueueOptions) -> tuple[Queue, tuple[str, ...]]:
    """And the fields that were given."""
    given = take(options, QueueOptions.__optional_keys__)
    given = policy.with_opposite(policy.with_opposite(given, "preemptible", "no_preemptible"), "no_rerun", "rerun")
    fields = tuple(field for field in _QUEUE_READERS if field in given)
    values = {field: _QUEUE_READERS[field](given[field]) for field in fields if not policy.clears(field, given[field])}
    return Queue(queue_name(name), **values), fields


def queue_name(name: str) -> str:
    return policy.read_name(Option("The queue", name))


def read_reservation(options: ReservationOptions) -> ReservationTerms:
    given = take(options, ReservationOptions.__optional_keys__)
    whole_host = is_on(given, "whole_host")
    asked = policy.read_policy({key: option for key, option in given.items() if key != "mem"})
    if asked.values.gpus % MILLI:
        raise given["gpus"].refused("only whole cards can be reserved", "Give a whole number.")
    if 0 < asked.values.start < time.time() - _LATENESS:
        raise given["start"].refused("that time has passed", "Give a later one, or leave --start out to begin now.")
    cpus = 0 if whole_host and "cpus" not in given else asked.values.cpus
    mem = policy.read_size(given["mem"]) if "mem" in given else 0
    return ReservationTerms(
        OWNER,
        seconds=_duration(given["duration"]) if "duration" in given else RESERVATION_SECONDS,
        start=asked.values.start,
        resources=Resources(cpus, mem, asked.values.gpus),
        whole_host=whole_host,
        where=_on_host(given) if "host" in given else asked.values.where,
        users=_users(given["users"]) if "users" in given else frozenset(),
        name=given["name"].title() if "name" in given else "",
        project=given["project"].title() if "project" in given else "",
    )


def _on_host(given: Given) -> str:
    if "where" in given:
        raise Refused("--host and --where both say which host to take.", "Keep one of the two.")
    return policy.read_policy({"where": given["host"].part(f"host == {given['host'].title()!r}")}).values.where


def _duration(option: Option) -> float:
    if not (seconds := option.seconds()):
        raise option.refused("that is no time at all", "Give how long it is to last, as in 2h.")
    return seconds


def _users(option: Option) -> frozenset[str]:
    return frozenset(
        policy.read_name(name.part(name.text().strip())) for use in option.repeats() for name in use.split(",")
    )


def _weight(option: Option) -> float:
    return policy.read_number(option, 0.001, MAX_AMOUNT, "Give a number from 0.001: 3 gets thrice what 1 gets.")


def _limit(option: Option) -> int:
    return round(MILLI * policy.read_number(option, 0, MAX_AMOUNT, "Give a number from 0, or none for no limit."))


_QUEUE_READERS: dict[str, Callable[[Option], Any]] = {
    "priority": lambda option: option.whole(-MAX_AMOUNT),
    "weight": _weight,
    "preemptible": Option.flag,
    "max_cpus_per_user": _limit,
    "max_gpus_per_user": _limit,
    "max_time": policy.read_time_limit,
    "users": _users,
    "no_rerun": Option.flag,
}
