"""Whether blame falls on a broken host and never on a healthy one, and what that costs. The workers are real."""

import random
from functools import partial
from typing import NamedTuple

from bench.figures import COUNT, SHARE, TIMES, AtLeast, AtMost, Figure, ratios
from bench.harness import PATIENCE, Plan, verify
from bench.yard import bare_server

SLOTS_EACH = 4
HEALTHY = ["a", "b", "c"]
TASK = ("sh", "-c", 'test "$JOBYARD_HOST" != broken || exit 1; sleep 0.05; exit "$0"', "{item}")


class _Outcome(NamedTuple):
    seconds: float
    failed: int
    quarantined: int


def broken_host(plan: Plan):
    """1,000 tasks of 50 ms on 4 hosts, of which one fails everything at once"""
    run = partial(_run, plan, exit_codes=[0] * plan.sized(1000))
    healthy, default, retried = plan.in_turn(
        {
            "healthy": partial(run, hosts=HEALTHY),
            "default": partial(run, hosts=[*HEALTHY, "broken"]),
            "retried": partial(run, hosts=[*HEALTHY, "broken"], retries=1),
        }
    ).values()
    yield Figure("tasks failed", [each.failed for each in default], COUNT, AtMost(20), summarise=max)
    yield Figure("tasks failed with --retries 1", [each.failed for each in retried], COUNT, AtMost(0), summarise=max)
    slowdown = ratios(_seconds(retried), _seconds(healthy))
    yield Figure("time with --retries 1 / that of the 3 healthy hosts", slowdown, TIMES, AtMost(1.15))


def broken_job(plan: Plan):
    """1,000 tasks of 50 ms on 4 healthy hosts, failing everywhere or half the time"""
    count, chance = plan.sized(1000), random.Random(0)
    run = partial(_run, plan, hosts=[*HEALTHY, "d"])
    outcomes = plan.in_turn(
        {
            "sound": lambda: run([0] * count),
            "all fail": lambda: run([1] * count),
            "half fail": lambda: run(chance.choices((0, 1), k=count)),
        }
    )
    sound = outcomes.pop("sound")
    for name, runs in outcomes.items():
        yield Figure(f"{name}: hosts quarantined", [each.quarantined for each in runs], COUNT, AtMost(0), summarise=max)
        yield Figure(
            f"{name}: throughput / a sound job's", ratios(_seconds(sound), _seconds(runs)), SHARE, AtLeast(0.9)
        )


def _run(plan: Plan, exit_codes: list[int], hosts: list[str], retries: int = 0) -> _Outcome:
    """In a home of its own, since blame carries over from job to job."""
    with bare_server(plan) as yard:
        yard.add_workers(hosts, SLOTS_EACH)
        job = yard.client.submit(TASK, each=exit_codes, retries=retries)
        job.wait(PATIENCE)
        status, attempts = job.status(), list(job.attempts())
        quarantined = sum(host.state == "quarantined" for host in yard.client.hosts())
    verify("the tasks that ended", status.counts["succeeded"] + status.counts["failed"], len(exit_codes))
    verify("the hosts that were tried", {attempt.host for attempt in attempts}, set(hosts))
    failures_elsewhere = sum(attempt.cause != "ok" and attempt.host != "broken" for attempt in attempts)
    verify("the failures on healthy hosts", failures_elsewhere, sum(exit_codes))
    return _Outcome(status.ended_at - status.submitted_at, status.counts["failed"], quarantined)


def _seconds(outcomes: list[_Outcome]) -> list[float]:
    return [outcome.seconds for outcome in outcomes]
