"""What it costs to hand work in, from one task to ten million."""

import json
import sys
from functools import partial
from typing import NamedTuple

from bench.counters import peak_megabytes
from bench.figures import MEGABYTES, TIMES, AtMost, Figure, in_milliseconds, ratios
from bench.harness import Plan, timed, verify
from bench.peers import numbered_lines
from bench.yard import Yard, default_yard

# Tasks that outlast the measurement, so that small jobs and large have as many running.
SLEEPER = ("sh", "-c", "exec sleep 600")


class _Submission(NamedTuple):
    seconds: float
    server_megabytes: float


def start(plan: Plan):
    """`jobyard run -- true` with the server up"""
    with default_yard(plan) as yard:
        seconds = plan.in_turn(
            {
                "jobyard run -- true": lambda: yard("run", "--", "true").seconds,
                "python -c pass": lambda: timed(sys.executable, "-c", "pass").seconds,
            },
            repeats=10,
        )
        verify("the task", yard.counts(), {"succeeded": 1})
    yield Figure("in bare interpreter starts", ratios(*seconds.values()), TIMES, AtMost(8), AtMost(5))
    yield from map(in_milliseconds, seconds, seconds.values())


def huge_array(plan: Plan):
    """submit, show and cancel `--array 1-10000000`"""
    with default_yard(plan) as yard:
        sizes = (plan.sized(10_000_000), 10)
        huge, small = plan.in_turn({size: partial(_submit_show_cancel, yard, size) for size in sizes}, 3).values()
        megabytes = peak_megabytes(yard.server_pid)
    yield Figure("time / that of 1-10", ratios(huge, small), TIMES, AtMost(2), AtMost(1.05))
    yield _server_memory([megabytes])
    yield in_milliseconds("the three commands", huge)


def million_lines(plan: Plan):
    """submit a million lines"""
    counts = {"one": 1, "tenth": plan.sized(100_000), "all": plan.sized(1_000_000)}
    runs = plan.in_turn({name: partial(_submit_lines, plan, count) for name, count in counts.items()})

    def seconds_per_line(name: str) -> list[float]:
        """Less the cost of any submission, which would flatter the larger."""
        return [(run.seconds - one.seconds) / counts[name] for run, one in zip(runs[name], runs["one"], strict=True)]

    growth = ratios(seconds_per_line("all"), seconds_per_line("tenth"))
    yield Figure("time per line / that of 100,000 lines", growth, TIMES, AtMost(1.25))
    yield _server_memory([run.server_megabytes for run in runs["all"]])
    yield in_milliseconds("submit", [run.seconds for run in runs["all"]])


def _server_memory(megabytes: list[float]) -> Figure:
    return Figure("the server's peak memory", megabytes, MEGABYTES, AtMost(150), summarise=max)


def _submit_show_cancel(yard: Yard, size: int) -> float:
    submitted = yard("submit", "--array", f"1-{size}", "--", *SLEEPER)
    shown = yard("status", "last", "--json")
    cancelled = yard("cancel", "last")
    verify("the tasks shown", json.loads(shown.output)["total"], size)
    yard("wait", "last", expect=1)
    verify("the tasks", yard.counts(), {"cancelled": size})
    return submitted.seconds + shown.seconds + cancelled.seconds


def _submit_lines(plan: Plan, count: int) -> _Submission:
    path = plan.folder / "lines.txt"
    path.write_bytes(lines := numbered_lines(count))
    with default_yard(plan) as yard:
        submitted = yard("submit", "--each-line", path, "--", *SLEEPER)
        submission = _Submission(submitted.seconds, peak_megabytes(yard.server_pid))
        verify("the tasks", sum(yard.counts().values()), count)
        [last] = yard.client.job(f"last.{count}").tasks()
        verify("the last item", last.item.encode(), lines.rsplit(maxsplit=1)[-1])
    return submission
