"""Whether batching leaves slots idle when tasks differ widely in length."""

import random
from itertools import count

from bench.figures import SHARE, AtLeast, Figure
from bench.harness import PATIENCE, SLOTS, Plan, verify
from bench.yard import default_yard

# How many tasks sleep how long. Most are short, so that batches form and long tasks turn up inside them.
MIX = {"0.001": 110, "0.01": 50, "0.1": 30, "0.5": 6, "2": 4}


def mixed(plan: Plan):
    """200 tasks of mixed length, 1 ms to 2 s"""
    seeds = count()
    shares = plan.repeat(lambda: _slot_use(plan, next(seeds)))
    yield Figure("slots busy while tasks wait", shares, SHARE, AtLeast(0.95), AtLeast(0.99))


def _slot_use(plan: Plan, seed: int) -> float:
    lengths = [seconds for seconds, tasks in MIX.items() for _ in range(plan.sized(tasks))]
    random.Random(seed).shuffle(lengths)
    with default_yard(plan) as yard:
        job = yard.client.submit(["sleep", "{item}"], each=lengths)
        job.wait(PATIENCE)
        verify("the tasks", yard.counts(), {"succeeded": len(lengths)})
        commands = [phase for attempt in job.attempts() for phase in attempt.phases]
        submitted = job.status().submitted_at
    verify("the records", len(commands), len(lengths))
    last_start = max(command.started_at for command in commands)  # from then on, nothing waits
    busy = sum(min(command.wall_seconds, last_start - command.started_at) for command in commands)
    return busy / (SLOTS * (last_start - submitted))
