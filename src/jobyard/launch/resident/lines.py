"""A program in any language: it reads an item a line, and prints a line for each. It has one item at a time."""

import fcntl
import os
import sys
import termios
from contextlib import suppress
from typing import ClassVar

from jobyard.launch import tree
from jobyard.launch.inheritance import Environment
from jobyard.launch.resident.process import READ_BYTES, Process
from jobyard.launch.troubles import Trouble
from jobyard.launch.watch import FIRST_TICK
from jobyard.model.items import line_of
from jobyard.model.records import Record

STUCK_SECONDS = 1.0  # between looks at a process that has not answered
_OUT_OF_STEP = "its process printed more lines than it was given items; all but its answers must go to stderr"
_UNFLUSHED = (
    "its process waits for another item, and has not answered this one; "
    "it must print a line for each and flush it (for sed, tr or grep, put `stdbuf -oL` before the command; "
    "for Debian's awk, give `-W interactive`)"
)


class LineProcess(Process):
    """It is ready once it reads."""

    variables: ClassVar[Environment] = {b"PYTHONUNBUFFERED": b"1"}

    def _connect(self) -> tuple[int, ...]:
        stdin, self._inlet = self._hold(*os.pipe())
        self._answers, stdout = self._hold(*os.pipe())
        self._answered = False  # ever
        self._stuck_with: int | None = None  # its CPU time, when it was last seen doing nothing but wait
        return stdin, stdout, self._streams.stdio[2]

    def retract(self) -> None:
        """A process that ends between two items leaves the second unread."""
        if self._taken and not (self._pid or self.trouble):
            self._note_reading()
            if self._answered and self._unread():
                self._unstarted.appendleft(self._taken.pop())

    def _serve(self) -> None:
        self._write(line_of(self._values(self._taken[0])) + b"\n")
        look_at, self._stuck_with = self.age + STUCK_SECONDS, None
        while self._working:
            if self._ready:
                self._wait(STUCK_SECONDS)
            else:
                self._wait(FIRST_TICK)
                self._note_reading()
            if self.age > look_at and self._working:
                look_at = self.age + STUCK_SECONDS
                self._end_deadlock()

    def _listen(self) -> None:
        data = b""
        with suppress(BlockingIOError):
            data = os.read(self._answers, READ_BYTES)
        if self.trouble or not (data and self._taken):
            return
        self._note_reading()
        self._streams.turn_to(self.position)
        line_end = data.find(b"\n") + 1
        if line_end and (line_end < len(data) or self._unread()):
            self._streams.add("stderr", data)
            self._reject(_OUT_OF_STEP)
            return
        self._streams.add("stdout", data)
        if line_end:
            self.catch_up()
            (started, age), peak, self._answered = self._since, self.gauge.sampled_peak, True
            self._deliver([Record(self._taken.popleft()[0], started, self.age - age, 0, peak, not peak, 0)])

    def _reject(self, complaint: str) -> None:
        """A program that has never answered well would do the same to every item, so it counts as not ready."""
        self._ready = self._answered
        self._stop(Trouble("output" if self._answered else "start", complaint))

    def _note_reading(self) -> None:
        if not (self._ready or self.trouble or self._unread()):
            self._become_ready()

    def _unread(self) -> int:
        return int.from_bytes(fcntl.ioctl(self._inlet, termios.FIONREAD, bytes(4)), sys.byteorder)

    def _end_deadlock(self) -> None:
        """If every thread waits for a pipe or a child, twice in a row and with no work between, none will go on."""
        pids, before = tree.own_descendants(), self._stuck_with
        places = {place for pid in pids for place in _waiting_places(pid)}
        stuck = all(place.endswith((b"pipe_read", b"pipe_wait", b"do_wait")) for place in places)
        self._stuck_with = tree.cpu_ticks(pids) if stuck and any(map(self._reads_inlet, pids)) else None
        if before is not None and before == self._stuck_with:
            self._reject(_UNFLUSHED)

    def _reads_inlet(self, pid: int) -> bool:
        """The second word is the first argument of the call in which it waits."""
        try:
            descriptor = int(tree.read_proc(f"{pid}/syscall").split()[1], 16)
            return os.path.samestat(os.stat(f"/proc/{pid}/fd/{descriptor}"), os.fstat(self._inlet))
        except (OSError, IndexError):
            return False


def _waiting_places(pid: int) -> list[bytes]:
    try:
        return [tree.read_proc(f"{pid}/task/{thread}/wchan") for thread in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return [b""]
