"""Reports wait here, in order, until the server has committed them. Past a few megabytes they wait on disk."""

import os
import tempfile
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import IO

from msgspec import Struct

from jobyard.model.orders import Delivery, Report
from jobyard.wire.frames import frame

WINDOW_BYTES = 4 << 20  # sent and unconfirmed; small, so that heartbeats never queue behind much
MEMORY_BYTES = 16 << 20


class _Entry(Struct):
    serial: int
    size: int
    content: bytes | int  # the frame, or its offset in the spool
    closes: tuple[int, int] | None  # an allocation, and its batch of which this is the last report


class Outbox:
    def __init__(self, spool_folder: str | None = None) -> None:
        self._folder = spool_folder
        self._spool: IO[bytes] | None = None
        self._spool_end = 0
        self._sent: deque[_Entry] = deque()
        self._unsent: deque[_Entry] = deque()
        self._serial = 0
        self._sent_bytes = 0
        self._memory_bytes = 0
        self.spills = True
        self.confirmed = 0  # a serial, as is the next
        self.last_result = 0  # of the newest report that decides something

    def __bool__(self) -> bool:
        return bool(self._sent or self._unsent)

    @property
    def full(self) -> bool:
        """The disk has no room either, so launchers must wait."""
        return self._memory_bytes > 2 * MEMORY_BYTES

    def put(self, report: Report) -> None:
        self._serial += 1
        framed = frame(Delivery(self._serial, report))
        if report.records or report.last:
            self.last_result = self._serial
        closes = (report.allocation, report.batch) if report.last else None
        offset = self._spill(framed) if self.spills and self._memory_bytes > MEMORY_BYTES else None
        self._unsent.append(_Entry(self._serial, len(framed), framed if offset is None else offset, closes))
        self._memory_bytes += len(framed) * (offset is None)

    def sendable(self) -> Iterator[bytes]:
        while self._unsent and self._sent_bytes < WINDOW_BYTES:
            entry = self._unsent.popleft()
            self._sent.append(entry)
            self._sent_bytes += entry.size
            yield self._frame_of(entry)

    def copy(self, after: int, size: int) -> tuple[int, list[bytes]]:
        """The frames that follow a serial, up to about this size, with the serial of the last."""
        frames = []
        for entry in chain(self._sent, self._unsent):
            if entry.serial > after:
                frames.append(self._frame_of(entry))
                after, size = entry.serial, size - entry.size
                if size <= 0:
                    break
        return after, frames

    def confirm(self, serial: int) -> list[tuple[int, int]]:
        """Returns the allocation and id of each batch that may now be forgotten."""
        closed = []
        while self._sent and self._sent[0].serial <= serial:
            entry = self._sent.popleft()
            self.confirmed = entry.serial
            self._sent_bytes -= entry.size
            self._memory_bytes -= entry.size * isinstance(entry.content, bytes)
            closed += [entry.closes] if entry.closes else []
        if self._spool and not self:
            self._spool.close()
            self._spool, self._spool_end = None, 0
        return closed

    def rewind(self) -> None:
        """What was sent may not have arrived."""
        self._unsent.extendleft(reversed(self._sent))
        self._sent.clear()
        self._sent_bytes = 0

    def _frame_of(self, entry: _Entry) -> bytes:
        if isinstance(entry.content, bytes):
            return entry.content
        assert self._spool
        return os.pread(self._spool.fileno(), entry.size, entry.content)

    def _spill(self, framed: bytes) -> int | None:
        try:
            self._spool = self._spool or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            if os.pwrite(self._spool.fileno(), framed, self._spool_end) < len(framed):
                return None
        except OSError:
            return None
        self._spool_end += len(framed)
        return self._spool_end - len(framed)
