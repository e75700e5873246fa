"""Merges failures whose last words differ in a word or two, so that thousands read as a few problems."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from jobyard.model.records import Cause
from jobyard.store.archive import FailureGroup

MOST_PATTERNS = 12  # for each ending and number of words; further messages are lumped together
WILD = "*"


@dataclass(slots=True)
class Problem:
    cause: Cause
    status: int  # the exit code, or minus the signal
    words: list[str] | None  # None: various
    example: int  # a position
    hosts: Counter[str] = field(default_factory=Counter)

    @property
    def gist(self) -> str:
        return "various messages" if self.words is None else " ".join(self.words)


def problems(groups: Iterable[FailureGroup]) -> list[Problem]:
    """The largest first."""
    alike: defaultdict[tuple[Cause, int, int], list[Problem]] = defaultdict(list)
    for group in sorted(groups, key=lambda group: -group.count):
        words = group.gist.split()
        status = group.status if group.cause in ("exit", "signal") else 0  # a task that is stopped may end in any way
        known = alike[group.cause, status, len(words)]
        problem = next((problem for problem in known if _absorbs(problem, words)), None)
        if problem is None:
            problem = Problem(group.cause, status, words if len(known) < MOST_PATTERNS else None, group.first)
            known.append(problem)
        problem.hosts[group.host] += group.count
        problem.example = min(problem.example, group.first)
    return sorted(
        (problem for known in alike.values() for problem in known), key=lambda problem: -problem.hosts.total()
    )


def _absorbs(problem: Problem, words: list[str]) -> bool:
    """Messages are one if they begin alike, and at most a quarter of their words vary."""
    if problem.words is None or problem.words == words:
        return True
    merged = [ours if ours == theirs else WILD for ours, theirs in zip(problem.words, words, strict=True)]
    varying = sum(ours != theirs for ours, theirs in zip(merged, words, strict=True))
    if problem.words[0] != words[0] or 4 * varying > len(words):
        return False
    problem.words = merged
    return True
