"""The server under many records: taking them in, restarting on top of them, and explaining them."""

import json
import time
from functools import partial

from bench.counters import cpu_seconds
from bench.fakes import Ending, all_succeed
from bench.figures import PER_SECOND, TIMES, AtLeast, AtMost, Figure, in_milliseconds, ratios
from bench.harness import Plan, verify
from bench.instant_workers import instant_workers, run_array
from bench.yard import Yard, bare_server

HELD_CODE = 75
HELD_EVERY = 1001  # scattered through the job, the unfinished tasks cannot be stored as one range
FAULTS = (
    (1, "FileNotFoundError: [Errno 2] No such file or directory: 'data/sample-{0}.txt'"),
    (1, "ValueError: could not convert string to float at line {0}"),
    (2, "error: reference index is older than the reference"),
    (3, "licence server refused request {0}: all seats are taken"),
    (74, "write failed at offset {0}: Disk quota exceeded"),
)


def records(plan: Plan):
    """the server with workers that answer at once, 200,000 tasks"""
    rates = plan.repeat(partial(_records_per_cpu_second, plan, plan.sized(200_000)))
    yield Figure("records committed per second of server CPU", rates, PER_SECOND, AtLeast(50_000))


def restart(plan: Plan):
    """restart with a million finished and 1,000 unfinished tasks"""
    unfinished = plan.sized(1000)
    total = unfinished * HELD_EVERY
    with bare_server(plan) as full, bare_server(plan) as empty:
        with instant_workers(full, lambda position: Ending(0 if position % HELD_EVERY else HELD_CODE)):
            run_array(full, total, hold_on=HELD_CODE)
        seconds = plan.in_turn({"full": partial(_restart, full), "empty": partial(_restart, empty)}, repeats=3)
        verify("the tasks", full.counts(), {"succeeded": total - unfinished, "held": unfinished})
    yield Figure("time / that of an empty home", ratios(*seconds.values()), TIMES, AtMost(2))
    yield in_milliseconds("restart", seconds["full"])


def why(plan: Plan):
    """`why` on 100,000 failures of five kinds"""
    count = plan.sized(100_000)
    with bare_server(plan) as yard:
        with instant_workers(yard, _planted_fault):
            run_array(yard, count)
        verify("the tasks", yard.counts(), {"failed": count})
        seconds = plan.in_turn({name: lambda name=name: yard(name, "last").seconds for name in ("why", "status")}, 3)
        findings = json.loads(yard("why", "last", "--json").output)["findings"]
    problems = [finding["count"] for finding in findings if finding["state"] == "failed"]
    verify("the problems found, and their tasks", (len(problems), sum(problems)), (len(FAULTS), count))
    yield Figure("time / that of status", ratios(*seconds.values()), TIMES, AtMost(5))
    yield in_milliseconds("why", seconds["why"])


def _records_per_cpu_second(plan: Plan, count: int) -> float:
    with bare_server(plan) as yard, instant_workers(yard, all_succeed):
        server = yard.server_pid
        before = cpu_seconds(server)
        run_array(yard, count)
        spent = cpu_seconds(server) - before
        verify("the tasks", yard.counts(), {"succeeded": count})
        verify("the last record", [each.cause for each in yard.client.job(f"last.{count}").attempts()], ["ok"])
    return count / spent


def _restart(yard: Yard) -> float:
    """Through the client, as the start of a command would dilute the difference."""
    old = yard.server_pid
    start = time.perf_counter()
    new = yard.client.restart_server().pid
    seconds = time.perf_counter() - start
    verify("that the server is a new one", new != old, True)
    return seconds


def _planted_fault(position: int) -> Ending:
    exit_code, message = FAULTS[position % len(FAULTS)]
    return Ending(exit_code, message.format(position))
