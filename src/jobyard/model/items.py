"""What the tasks of a step range over.

A task is known by its position in the step, from 0. `values` gives what its placeholders stand for: the task's name,
its item, then any columns.
"""

from bisect import bisect_right
from math import prod

from msgspec import Struct

TASK, ITEM, FIRST_COLUMN = 0, 1, 2  # indexes into a task's values
Row = list[bytes]


class _Items(Struct, frozen=True, tag=True):
    count: int

    def position(self, name: bytes) -> int | None:
        """Where the task of this name is. A key is looked up in the store instead."""
        number = _number(name)
        return number - 1 if number is not None and 1 <= number <= self.count else None


class Single(_Items, frozen=True):
    """One command, and no placeholders."""

    count: int = 1

    def values(self, position: int, row: Row) -> Row:
        return [b"1", b""]


class IndexRun(Struct, frozen=True, array_like=True):
    position: int  # of the run's first task; it lasts until the next run's
    index: int
    stride: int


class Indexes(_Items, frozen=True):
    """`--array`: ascending indexes, none twice."""

    runs: tuple[IndexRun, ...]

    def values(self, position: int, row: Row) -> Row:
        run = self.runs[bisect_right(self.runs, position, key=lambda run: run.position) - 1]
        index = b"%d" % (run.index + (position - run.position) * run.stride)
        return [index, index]

    def position(self, name: bytes) -> int | None:
        index = _number(name)
        if index is None or index < self.runs[0].index:
            return None
        run = self.runs[bisect_right(self.runs, index, key=lambda run: run.index) - 1]
        position = run.position + (index - run.index) // run.stride
        return position if position < self.count and self.values(position, [])[TASK] == b"%d" % index else None


class Grid(_Items, frozen=True):
    """`--param`: every combination, the last parameter changing fastest."""

    names: tuple[bytes, ...]
    choices: tuple[tuple[bytes, ...], ...]

    def values(self, position: int, row: Row) -> Row:
        sizes = [len(choices) for choices in self.choices]
        chosen = [choices[position // prod(sizes[at + 1 :]) % sizes[at]] for at, choices in enumerate(self.choices)]
        item = b",".join(b"%s=%s" % pair for pair in zip(self.names, chosen, strict=True))
        return [b"%d" % (position + 1), item, *chosen]


class Rows(_Items, frozen=True):
    """`--each-line` (rows of one cell) and `--each-row`. The rows are kept apart from the spec, in pages."""

    key: int | None = None  # the column that names the tasks
    columns: tuple[bytes, ...] = ()  # the header's names; lines have none

    def values(self, position: int, row: Row) -> Row:
        if self.key is None:
            return [b"%d" % (position + 1), row[0], *row]
        return [row[self.key], row[self.key], *row]


class Calls(Rows, frozen=True):
    """Of Python functions. They are added while the job runs, so it is the step that knows how many there are."""

    count: int = 0

    def values(self, position: int, row: Row) -> Row:
        return [b"%d" % (position + 1), row[0]]

    def position(self, name: bytes) -> int | None:
        return number - 1 if (number := _number(name)) else None


Items = Single | Indexes | Grid | Rows | Calls


def line_of(values: Row) -> bytes:
    """What a resident process reads: the item, or else a row's cells or the parameters' values, between tabs."""
    return b"\t".join(values[FIRST_COLUMN:] or values[ITEM:])


def _number(name: bytes) -> int | None:
    return int(name) if name.isdigit() and len(name) < 20 else None
