"""What Jobyard costs when it has nothing to do."""

import time

from bench.counters import cpu_seconds
from bench.figures import AtMost, Figure
from bench.harness import Plan, verify
from bench.yard import default_yard

SETTLING_SECONDS = 1
WATCHED_SECONDS = 3


def idle(plan: Plan):
    """a server, its worker and their launchers, after a job has ended"""
    with default_yard(plan) as yard:
        time.sleep(SETTLING_SECONDS)
        pids = [process.pid for process in yard.processes()]
        verify("that the server and more are watched", yard.server_pid in pids and len(pids) > 1, True)
        shares = plan.repeat(lambda: _share_of_a_core(pids, WATCHED_SECONDS * plan.scale))
    yield Figure("share of one core", shares, "{:.3%}", AtMost(0.001), summarise=max)


def _share_of_a_core(pids: list[int], seconds: float) -> float:
    before = sum(map(cpu_seconds, pids))
    time.sleep(seconds)
    return (sum(map(cpu_seconds, pids)) - before) / seconds
