"""Accounting over a long history."""

import json

from bench.fakes import all_succeed
from bench.figures import TIMES, AtMost, Figure, in_milliseconds, ratios
from bench.harness import Plan, verify
from bench.instant_workers import instant_workers, run_array
from bench.yard import bare_server

JOBS = 500


def usage(plan: Plan):
    """`usage` over a million attempts of 500 jobs"""
    jobs, tasks = plan.sized(JOBS), 1_000_000 // JOBS
    with bare_server(plan) as yard:
        with instant_workers(yard, all_succeed):
            for job in range(jobs):
                run_array(yard, tasks, project=f"project {job % 10}")
        commands = {"usage": ("usage", "--by", "project"), "status": ("status", "last")}
        seconds = plan.in_turn({name: lambda words=words: yard(*words).seconds for name, words in commands.items()}, 3)
        counted = sum(json.loads(line)["attempts"] for line in yard(*commands["usage"], "--json").output.splitlines())
    verify("the attempts counted", counted, jobs * tasks)
    yield Figure("time / that of status", ratios(*seconds.values()), TIMES, AtMost(2))
    yield in_milliseconds("usage", seconds["usage"])
