"""Tables of any length. Rows are shown a batch at a time, so a column may widen on the way down."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from jobyard.cli import streams, terminal
from jobyard.model.text import clip, printable, width_of

T = TypeVar("T")

_GAP = "  "
_NARROWEST = 12  # of an elastic column


class Column(Struct, Generic[T]):
    heading: str
    cell: Callable[[T], str]
    numeric: bool = False
    elastic: bool = False  # may be cut short to fit a terminal
    state: Callable[[T], str] | None = None  # gives the cell its colour


def table(columns: Sequence[Column[T]], entries: Iterable[T]) -> Iterator[str]:
    """Its lines: none at all if there are no entries."""
    room = terminal.columns()
    wanted = [len(column.heading) for column in columns]
    for number, batch in enumerate(streams.batches(entries)):
        cells = [[printable(column.cell(entry)) for entry in batch] for column in columns]
        wanted = [max(width, *map(width_of, texts)) for width, texts in zip(wanted, cells, strict=True)]
        widths = wanted if room is None else _squeeze(columns, wanted, room)
        if number == 0:
            headings = (_fit(column.heading, width, column) for column, width in zip(columns, widths, strict=True))
            yield terminal.bold(_GAP.join(headings).rstrip())
        fitted = [_render(*parts, batch) for parts in zip(columns, cells, widths, strict=True)]
        yield from (_GAP.join(row).rstrip() for row in zip(*fitted, strict=True))


def _squeeze(columns: Sequence[Column[T]], wanted: list[int], room: int) -> list[int]:
    """Narrow the widest of the elastic columns until the table fits, or they can give no more."""
    elastic = [index for index, column in enumerate(columns) if column.elastic]
    widths = [min(width, room) if index in elastic else width for index, width in enumerate(wanted)]
    for _ in range(sum(widths) + len(_GAP) * (len(widths) - 1) - room):
        widest = max(elastic, key=widths.__getitem__, default=None)
        if widest is None or widths[widest] <= _NARROWEST:
            break
        widths[widest] -= 1
    return widths


def _render(column: Column[T], texts: list[str], width: int, entries: list[T]) -> list[str]:
    cells = [_fit(text, width, column) for text in texts]
    if column.state is None:
        return cells
    return [terminal.in_colour_of(state, cell) for state, cell in zip(map(column.state, entries), cells, strict=True)]


def _fit(text: str, width: int, column: Column[T]) -> str:
    spare = width - width_of(text)
    if spare < 0:
        return _fit(clip(text, width), width, column)
    return " " * spare + text if column.numeric else text + " " * spare


def facts(values: Mapping[str, str]) -> Iterator[str]:
    """A label and its value on each line. Empty values are left out, and one of several lines is indented."""
    width = max(map(len, values))
    for label, value in values.items():
        for number, line in enumerate(value.split("\n") if value else ()):
            yield f"  {terminal.dim(('' if number else label).ljust(width))}{_GAP}{printable(line)}"
