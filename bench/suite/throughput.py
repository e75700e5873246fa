"""How fast very short tasks run, beside the yardstick and the peers."""

import time
from functools import partial

from bench import peers
from bench.figures import COUNT, PER_SECOND, SHARE, TIMES, AtLeast, Figure, ratios
from bench.harness import Plan, verify
from bench.peers import HYPERQUEUE, PARALLEL, XARGS, numbered_lines
from bench.yard import Yard, default_yard

COMMIT_DELAY = 0.01
JOBYARD, SLOW_DISK = "Jobyard", "Jobyard with 10 ms commits"
YARDSTICKS = {"yardstick, one process": "one-process", "yardstick, a process per slot": "process-per-slot"}


def spawn(plan: Plan):
    """20,000 runs of /bin/true, from submit to the end of wait"""
    count = plan.sized(20_000)
    commits: list[int] = []
    present, skipped = peers.sort_out(
        {
            XARGS: partial(peers.xargs, "/bin/true", numbered_lines(count), prints=b""),
            # These two are so slow that their rate is taken from less work.
            HYPERQUEUE: partial(peers.hyperqueue, plan, plan.sized(5000)),
            PARALLEL: partial(peers.parallel, plan, "/bin/true", numbered_lines(plan.sized(1000)), prints=b""),
        }
    )
    rates = plan.in_turn(
        {name: partial(peers.yardstick, form, count) for name, form in YARDSTICKS.items()}
        | {JOBYARD: partial(_spawn_rate, plan, count), SLOW_DISK: partial(_slow_disk_rate, plan, count, commits)}
        | present
    )
    yardstick = list(map(max, *(rates[name] for name in YARDSTICKS)))
    for name in (JOBYARD, SLOW_DISK):
        yield Figure(f"{name} / faster yardstick", ratios(rates[name], yardstick), SHARE, AtLeast(0.75), AtLeast(0.9))
    for name in present:
        yield Figure(f"{name} / faster yardstick", ratios(rates[name], yardstick), SHARE)
    yield from skipped
    for name in (JOBYARD, *YARDSTICKS):
        yield Figure(name, rates[name], PER_SECOND)
    yield Figure("commits that were delayed", commits, COUNT)


def lines(plan: Plan):
    """10,000 lines through `run --each-line`, each printed by /bin/echo"""
    many, few = numbered_lines(plan.sized(10_000)), numbered_lines(plan.sized(1000))
    present, skipped = peers.sort_out(
        {
            XARGS: partial(peers.xargs, "/bin/echo", many, prints=many),
            PARALLEL: partial(peers.parallel, plan, "/bin/echo", few, prints=few),
        }
    )
    rates = plan.in_turn({JOBYARD: partial(_echo_rate, plan, many)} | present)
    for name in present:
        targets = (AtLeast(1), AtLeast(1.5)) if name == XARGS else ()
        yield Figure(f"Jobyard / {name}", ratios(rates[JOBYARD], rates[name]), TIMES, *targets)
    yield from skipped
    yield Figure(JOBYARD, rates[JOBYARD], PER_SECOND)


def _spawn_rate(plan: Plan, count: int) -> float:
    with default_yard(plan) as yard:
        return submit_and_wait(yard, count)


def _slow_disk_rate(plan: Plan, count: int, commits: list[int]) -> float:
    tally = plan.folder / "commits"
    env = {"PYTHONPATH": peers.PROGRAMS / "slow_commits", "COMMIT_DELAY": COMMIT_DELAY, "COMMIT_TALLY": tally}
    with default_yard(plan, {name: str(value) for name, value in env.items()}) as yard:
        yard.client.submit(["/bin/true"], hold=True)  # so that the client has made its imports
        start = time.perf_counter()
        yard.client.job("last").cancel()
        verify("that a request waits for the delay", time.perf_counter() - start >= COMMIT_DELAY, True)
        tally.write_bytes(b"")
        rate = submit_and_wait(yard, count)
        commits.append(tally.stat().st_size)
    verify("that the job's commits were delayed", commits[-1] > 0, True)
    return rate


def submit_and_wait(yard: Yard, count: int) -> float:
    seconds = yard("submit", "--array", f"1-{count}", "--", "/bin/true").seconds + yard("wait", "last").seconds
    verify("the tasks", yard.counts(), {"succeeded": count})
    verify("the records", sum(attempt.cause == "ok" for attempt in yard.client.job("last").attempts()), count)
    return count / seconds


def _echo_rate(plan: Plan, lines: bytes) -> float:
    with default_yard(plan) as yard:
        seconds, output = yard("run", "--each-line", "-", "--", "/bin/echo", feed=lines)
        peers.verify_lines("run", output, lines)
        peers.verify_lines("logs", yard("logs", "last").output, lines)
    return lines.count(b"\n") / seconds
