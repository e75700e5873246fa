"""Where a step's tasks come from."""

from collections.abc import Iterator

from msgspec import Struct

from jobyard.model.codec import decode
from jobyard.model.items import Items, Row, Rows
from jobyard.model.spec import Page


class Source(Struct, frozen=True):
    items: Items
    pages: list[Page] = []
    columns: tuple[str, ...] = ()  # the names of the values that follow a task's name and item
    path: bytes | None = None  # the file that the rows were read from

    def tasks(self) -> Iterator[Row]:
        """Each task's values, lazily."""
        if isinstance(self.items, Rows):
            for page in self.pages:
                for position, row in enumerate(decode(page.rows, list[Row]), page.first):
                    yield self.items.values(position, row)
        else:
            for position in range(self.items.count):
                yield self.items.values(position, [])
