"""What `--csv` prints."""

import csv
import io
from collections.abc import Iterable, Sequence

from jobyard.cli import streams
from jobyard.model.text import printable

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # and their full-width forms


def show_csv(rows: Iterable[Sequence[object]]) -> None:
    for batch in streams.batches(rows):
        text = io.StringIO()
        csv.writer(text).writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in batch)
        streams.write(streams.encode(text.getvalue()))


def _inert(text: str) -> str:
    """Text that no spreadsheet takes for a formula, even one that splits cells at semicolons."""
    pieces = printable(text).split(";")
    return ";".join("'" * piece.lstrip(' "').startswith(_FORMULA_STARTS) + piece for piece in pieces)
