"""A worker's store of staged inputs, by checksum, so that a file that many tasks read crosses once."""

import os
from collections.abc import Callable
from contextlib import suppress

from jobyard.launch.checksums import Pulse, turn_at
from jobyard.model.files import Entry

SMALLEST_BYTES = 16 << 10  # below this, asking again costs less than keeping
MOST_FILES = 2000


class Depot:
    def __init__(self, folder: bytes, limit: int) -> None:
        self._files = os.path.join(folder, b"files")
        self._turns = os.path.join(folder, b"turns")
        self._limit = limit

    def keeps(self, entry: Entry) -> bool:
        return SMALLEST_BYTES <= entry.size <= self._limit

    def supply(self, entry: Entry, target: bytes, fetch: Callable[[bytes], None], pulse: Pulse) -> None:
        """The task gets a copy of its own, which it may change."""
        name = entry.sha256.hex().encode()
        kept = os.path.join(self._files, name)
        with turn_at(os.path.join(self._turns, name[:2]), pulse):
            if not os.path.exists(kept):
                self._admit(entry, kept, fetch, pulse)
            try:
                original = open(kept, "rb")  # noqa: SIM115  # once open, it may safely be evicted
                os.utime(original.fileno())
            except FileNotFoundError:
                fetch(target)
                return
        with original, open(target, "wb") as copy:
            while os.sendfile(copy.fileno(), original.fileno(), None, 64 << 20):
                pulse()

    def _admit(self, entry: Entry, kept: bytes, fetch: Callable[[bytes], None], pulse: Pulse) -> None:
        draft = kept + b".part"
        with turn_at(os.path.join(self._turns, b"room"), pulse):
            os.makedirs(self._files, 0o700, exist_ok=True)
            if not self._make_room(entry.size):
                return
            with open(draft, "wb") as file:
                file.truncate(entry.size)  # so that it counts from now on
        try:
            fetch(draft)
            os.rename(draft, kept)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)

    def _make_room(self, size: int) -> bool:
        """Those that were used longest ago go first."""
        files = []
        for file in os.scandir(self._files):
            with suppress(FileNotFoundError):
                files.append((file.stat().st_mtime_ns, file.stat().st_size, file.path))
        total, count = size + sum(each for _, each, _ in files), len(files)
        for _, each, path in sorted(files):
            if (total > self._limit or count >= MOST_FILES) and not path.endswith(b".part"):
                os.unlink(path)
                total, count = total - each, count - 1
        return total <= self._limit
