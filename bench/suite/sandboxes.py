"""Work in sandboxes: moving a large file to and from a worker, and racing a slow host."""

import hashlib
import os
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.counters import watch_growth
from bench.figures import MEGABYTES, SECONDS, TIMES, AtLeast, AtMost, Figure, ratios
from bench.harness import Plan, timed, verify
from bench.yard import bare_server, yard_over_tls

YARDSTICK = "sha256sum plus cp"
RACING_TASKS = 12
RACING_HOSTS = ["a", "b", "c", "slow"]
RACER = 'if [ "$JOBYARD_HOST" = slow ]; then sleep {slow}; else sleep {usual}; fi; echo {{task}} > {{task}}.out'


class _Transfer(NamedTuple):
    seconds: float
    growth_megabytes: float = 0


def staging(plan: Plan):
    """staging 1 GB over loopback TLS, to a worker and from one"""
    original, copy = plan.folder / "original", plan.folder / "copy"
    checksum = _write_noise(original, megabytes=plan.sized(1000))

    def verified(transfer):
        result = transfer()
        verify("the checksum of the copy", _checksum(copy), checksum)
        copy.unlink()
        return result

    # The tasks only make a hard link across the sandbox's wall, so all their time is that of staging.
    transfers = {
        YARDSTICK: lambda: _Transfer(timed("sha256sum", original).seconds + timed("cp", original, copy).seconds),
        "in": partial(_stage, plan, "--in", original.name, "--", "ln", original.name, copy),
        "out": partial(_stage, plan, "--out", copy.name, "--", "ln", original, copy.name),
    }
    runs = plan.in_turn({name: partial(verified, transfer) for name, transfer in transfers.items()})
    original.unlink()
    seconds = {name: [run.seconds for run in runs[name]] for name in runs}
    for way in ("in", "out"):
        yield Figure(f"{way}: time / that of {YARDSTICK}", ratios(seconds[way], seconds[YARDSTICK]), TIMES, AtMost(2))
        growth = [run.growth_megabytes for run in runs[way]]
        yield Figure(f"{way}: the most that a process grew", growth, MEGABYTES, AtMost(100), summarise=max)
    for name in seconds:
        yield Figure(name, seconds[name], SECONDS)


def replicas(plan: Plan):
    """12 tasks of 0.5 s on 4 one-slot hosts, of which one is 20 times slower"""
    seconds = plan.in_turn({"without": partial(_race, plan), "with": partial(_race, plan, "--replicas", "2")})
    yield Figure("time without / time with --replicas 2", ratios(*seconds.values()), TIMES, AtLeast(3))
    yield Figure("with --replicas 2", seconds["with"], SECONDS)


def _stage(plan: Plan, *arguments: object) -> _Transfer:
    """In a home of its own, since a worker keeps what it was sent."""
    with yard_over_tls(plan) as yard, watch_growth(yard.processes) as growth:
        seconds = yard("run", "--sandbox", *arguments, cwd=plan.folder).seconds
    return _Transfer(seconds, max(growth.values()))


def _race(plan: Plan, *options: str) -> float:
    line = RACER.format(usual=0.5 * plan.scale, slow=10 * plan.scale)
    with bare_server(plan) as yard, tempfile.TemporaryDirectory(dir=plan.folder) as folder:
        yard.add_workers(RACING_HOSTS, slots=1)
        array = ("--array", f"1-{RACING_TASKS}", "--out", "{task}.out")
        seconds = yard("run", *array, *options, "--shell", "--", line, cwd=folder).seconds
        outputs = {path.name: path.read_text() for path in Path(folder).glob("*.out")}
        verify("the outputs", outputs, {f"{task}.out": f"{task}\n" for task in range(1, RACING_TASKS + 1)})
        verify("the tasks", yard.counts(), {"succeeded": RACING_TASKS})
        hosts = {attempt.host for attempt in yard.client.job("last").attempts()}
        verify("the hosts that were tried", hosts, set(RACING_HOSTS))
    return seconds


def _write_noise(path: Path, megabytes: int) -> str:
    """Returns its checksum. It is flushed, so that no contender pays for that."""
    with path.open("wb") as file:
        file.writelines(os.urandom(1_000_000) for _ in range(megabytes))
        file.flush()
        os.fsync(file)
    return _checksum(path)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
