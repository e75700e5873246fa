"""What every benchmark needs: how much to run, taking turns, a stopwatch, and a check of each result."""

import os
import subprocess
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

CHECKOUT = Path(__file__).parent.parent
SLOTS = len(os.sched_getaffinity(0))
PATIENCE = 600  # seconds, for any one thing

Name = TypeVar("Name", bound=Hashable)
Sample = TypeVar("Sample")


@dataclass(frozen=True)
class Plan:
    folder: Path  # for homes and inputs
    rounds: int
    scale: float

    def sized(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def repeat(self, measure: Callable[[], Sample]) -> list[Sample]:
        return [measure() for _ in range(self.rounds)]

    def in_turn(self, contenders: Mapping[Name, Callable[[], Sample]], repeats: int = 1) -> dict[Name, list[Sample]]:
        """A sample of each per round. The order rotates, so that drift in the machine favours none."""
        names = list(contenders)
        samples = {name: [] for name in names}
        for turn in range(self.rounds * repeats):
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                samples[name].append(contenders[name]())
        return samples


class WrongResult(Exception):
    """A run did not do its work, so its time means nothing."""


def verify(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise WrongResult(f"{what}: expected {expected!r:.300}, found {found!r:.300}")


class Timed(NamedTuple):
    seconds: float
    output: bytes


def timed(*argv: object, expect: int = 0, feed: bytes = b"", **options) -> Timed:
    """Runs a program to its end. No timeout: with one, `subprocess` polls for the exit and so adds to the time."""
    start = time.perf_counter()
    done = subprocess.run([str(word) for word in argv], input=feed, capture_output=True, **options)
    seconds = time.perf_counter() - start
    verify(f"the exit code of {done.args}, which said {done.stderr[-500:]!r}", done.returncode, expect)
    return Timed(seconds, done.stdout)


def wait_until(what: str, condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain until {what}")
        time.sleep(0.02)
