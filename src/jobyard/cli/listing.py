"""What every `list` command does."""

from collections.abc import Sequence
from typing import TypeVar

from jobyard.cli import streams
from jobyard.cli.jsonlines import show_json
from jobyard.cli.tables import Column, table

T = TypeVar("T")


def show_list(columns: Sequence[Column[T]], entries: Sequence[T], as_json: bool, if_none: str) -> None:
    """A column that is empty throughout is left out."""
    if as_json:
        show_json(entries)
    elif entries:
        streams.show(table([column for column in columns if any(map(column.cell, entries))], entries))
    else:
        streams.show([if_none])
