"""What a benchmark yields: figures, each with its samples and its targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

# How a figure's numbers are written.
SHARE = "{:.1%}"
TIMES = "{:.2f}x"
COUNT = "{:,.0f}"
PER_SECOND = "{:,.0f}/s"
SECONDS = "{:,.2f} s"
MILLISECONDS = "{:,.1f} ms"
MICROSECONDS = "{:,.1f} µs"
MEGABYTES = "{:,.0f} MB"


@dataclass(frozen=True)
class AtLeast:
    limit: float
    sign = "≥"

    def admits(self, value: float) -> bool:
        return value >= self.limit


@dataclass(frozen=True)
class AtMost:
    limit: float
    sign = "≤"

    def admits(self, value: float) -> bool:
        return value <= self.limit


Target = AtLeast | AtMost


@dataclass(frozen=True)
class Figure:
    name: str
    samples: Sequence[float]
    unit: str
    must: Target | None = None
    aim: Target | None = None
    summarise: Callable[[Sequence[float]], float] = median  # `max` for what must hold in every round

    @property
    def value(self) -> float:
        return self.summarise(self.samples)


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    """Round by round, since neighbouring runs share the machine's mood."""
    return [our / their for our, their in zip(ours, theirs, strict=True)]


def in_milliseconds(name: str, seconds: Sequence[float]) -> Figure:
    return Figure(name, [each * 1000 for each in seconds], MILLISECONDS)
