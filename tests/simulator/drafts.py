"""Random jobs."""

from jobyard.model.spec import Ladder
from tests.simulator.jobs import Job
from tests.simulator.steps import after, after_any, after_each, step
from tests.simulator.work import Work
from tests.simulator.world import GIB

# Each is given to a few jobs. The first host can meet them all.
POLICIES = {
    "retries": [1, 2],
    "no_rerun": [True],
    "cpus": [500, 2000],
    "gpus": [500, 1000, 2000],
    "mem": [Ladder(GIB, 4 * GIB), Ladder(3 * GIB, 3 * GIB)],
    "time": [Ladder(0.5, 8), Ladder(1, 1)],
    "resource": [(("licence", 1),)],
    "where": ["site == 'lab'", "cpus >= 2"],
    "queue": ["night"],
    "priority": [-1, 1, 2],
    "max_running": [1, 2],
    "max_failures": [1, 3],
    "checkpoint_at": [0.7],
    "requeue_on": [frozenset({"99"})],
    "hold_on": [frozenset({"42"}), frozenset({"memory", "SIGSEGV"})],
}


def array(world, earlier):
    """One step. `earlier` are the jobs that it may wait for."""
    random = world.random
    size, longest = random.choice([(2, 15), (4, 6), (8, 1.5), (30, 0.02)])
    others = [each for job in earlier for each in job.steps]
    waits = [_wait_for_all(random, random.choice(others), alone=True)] if others and random.random() < 0.15 else []
    options = _options(world, longest, oddity=1) | (_sandbox(random) if random.random() < 0.25 else {})
    return Job(world, [step("", size, *waits, **options)], Work(0.1) if random.random() < 0.15 else None)


def resident(world):
    """One step, whose processes take a while to initialise, and may fail to."""
    random = world.random
    size, longest = random.choice([(1, 1.5), (4, 1.5), (30, 0.02)])
    frailty = random.choice([0, 0, 0.3, 1])
    options = {"ready_in": random.choice([0.05, 1]), "initialises": lambda _: random.random() >= frailty}
    options |= _options(world, longest, oddity=0.6) | {"resident": True, "open": random.random() < 0.7}
    return Job(world, [step("", size, **options)])


def pipeline(world, earlier, oddity):
    """`oddity`, from 0 to 1, is how much goes wrong. The cache comes into play only after successes."""
    random, steps = world.random, []
    size, longest = random.choice([(1, 1.5), (2, 0.5), (3, 0.5), (6, 0.02)])
    others = [each for job in earlier for each in job.steps if each.size <= 8]
    cached = random.random() < 0.7
    for name in "abcd"[: random.randint(1 if others else 2, 4)]:
        options = _options(world, longest, oddity) | (_sandbox(random) if random.random() < 0.2 else {})
        options |= {"writes": random.choice(["out", "temp", "temp"]), "cache": cached and random.random() < 0.9}
        candidates = steps[-2:] + (random.sample(others, 1) if others and random.random() < 0.4 else [])
        upstreams = random.sample(candidates, min(len(candidates), random.choice([1, 1, 2])))
        names, waits = size, []
        if upstreams and random.random() < 0.7:
            paired = upstreams.pop()
            names, waits = _namesakes(random, paired), [after_each(paired, reads=random.random() < 0.9)]
        waits += [_wait_for_all(random, each, alone=each not in steps) for each in upstreams]
        steps.append(step(name, names, *waits, **options))
    return Job(world, steps)


def again(world, job):
    """The same job file. Samples may have been mended, and steps may fare worse than before."""
    random, copy = world.random, job.again()
    for task in random.sample(job.tasks, random.randint(0, min(2, job.size))):
        world.files.edit_source(task)
    for each in copy.steps:
        if random.random() < 0.4:
            worse = step("", **_options(world, longest=0.5, oddity=1))
            each.work, each.policy, each.hold = worse.work, worse.policy, random.random() < 0.3
    return copy


def _namesakes(random, other):
    """The same array, or some of its names in another order."""
    if random.random() < 0.6:
        return other.names
    return random.sample(other.names, random.choice([other.size, random.randint(1, other.size)]))


def _wait_for_all(random, other, alone):
    """With `alone`, perhaps for only one of its tasks."""
    awaited = random.choice(other.tasks) if alone and random.random() < 0.4 else other
    return after_any(awaited) if random.random() < 0.25 else after(awaited, reads=random.random() < 0.8)


def _sandbox(random):
    options = {"sandbox": True, "check": random.random() < 0.5, "replicas": random.choice([1, 2, 2, 3])}
    return options | {"check_ends": random.choice([1, 127]) if random.random() < 0.1 else 0}


def _options(world, longest, oddity):
    random = world.random

    def happens(chance):
        return random.random() < chance * oddity

    bad_endings = random.choice([[1], [1, -11, 42, 99, "start"]]) if happens(0.5) else []
    return {name: random.choice(values) for name, values in POLICIES.items() if happens(0.17)} | {
        "hold": happens(0.05),
        "seconds": lambda _: 2 if random.random() < 0.02 else random.uniform(0, longest),
        "ends": lambda _: random.choice(bad_endings) if bad_endings and random.random() < 0.4 else 0,
        "uses_mem": random.choice([3 * GIB, 5 * GIB]) if happens(0.5) else 0,
        "saves": random.random() < 0.8,
        "stops_in": random.choice([0.01, 1.5]),
        "start": world.now + 1 if happens(0.1) else 0,
        "wait_for_hosts": True,
    }
