"""Measures an attempt's memory by sampling its processes."""

import os
import re

from jobyard.launch.tree import read_proc

_PAGE = os.sysconf("SC_PAGE_SIZE")
_COUNTER_SLACK = 1 << 20  # the kernel's counts of resident pages are approximate
_own_peak = 0


class Gauge:
    """Pages that processes share count once, and pages of files, which the kernel can drop, count toward no limit."""

    __slots__ = ("_apportioned_at", "_faults", "_largest_process", "_mapped", "limit", "sampled_peak", "strikes")

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.sampled_peak = 0
        self.strikes = 0  # samples in a row over the limit. One is not enough: a child of vfork counts twice
        self._apportioned_at = 0
        self._mapped = 0
        self._largest_process = 0
        self._faults = 0  # of that process

    def sample(self, pids: list[int]) -> None:
        sizes = {pid: read_proc(f"{pid}/statm").split()[1:3] or [b"0", b"0"] for pid in pids}
        resident = {pid: int(size[0]) * _PAGE for pid, size in sizes.items()}
        total = sum(resident.values())
        self._mapped = max(self._mapped, sum(int(size[1]) for size in sizes.values()) * _PAGE)
        self.sampled_peak = max(self.sampled_peak, *resident.values(), 0)
        suspect = self.limit is not None and total > self.limit
        if suspect or (len(pids) > 1 and total > 1.05 * self._apportioned_at):  # apportioning is slow
            used = sum(_apportioned(pid, size) for pid, size in resident.items())
            self._apportioned_at = total
            self.sampled_peak = max(self.sampled_peak, used)
            suspect = self.limit is not None and used > self.limit
        self.strikes = self.strikes + 1 if suspect else 0

    def reaped(self, maxrss_kib: int, minor_faults: int) -> None:
        if maxrss_kib * 1024 > self._largest_process:
            self._largest_process, self._faults = maxrss_kib * 1024, minor_faults

    def peak(self) -> tuple[int, bool]:
        """The peak, and whether that is only an upper bound."""
        if _is_own(self._largest_process):
            return (self.sampled_peak, False) if self.sampled_peak else (self._largest_process, True)
        return max(self.sampled_peak, self._largest_process), False

    def overran_unseen(self) -> bool:
        """Whether one process went over the limit between samples, and mapped files cannot be what did it."""
        if self.limit is None or self._mapped > self.limit / 2:
            return False
        # A mapping too may fall between samples. But a fault maps many pages of a file, and one page of plain memory.
        if self._faults * _PAGE <= self.limit:
            return False
        return self._largest_process - self._mapped > self.limit and not _is_own(self._largest_process)


def _is_own(maxrss: int) -> bool:
    """A child's ru_maxrss starts at the peak of its parent, so up to there it says nothing of the child."""
    global _own_peak
    if maxrss > _own_peak + _COUNTER_SLACK:
        _own_peak = _kib_fields(read_proc("self/status")).get(b"VmHWM", 0)
    return maxrss <= _own_peak + _COUNTER_SLACK


def _apportioned(pid: int, resident: int) -> int:
    fields = _kib_fields(read_proc(f"{pid}/smaps_rollup"))
    return fields[b"Pss"] - fields.get(b"Pss_File", 0) if b"Pss" in fields else resident


def _kib_fields(text: bytes) -> dict[bytes, int]:
    return {name: int(amount) * 1024 for name, amount in re.findall(rb"(\w+):\s+(\d+) kB", text)}
