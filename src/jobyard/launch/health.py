"""One run of a service's health line, under a process of its own.

Orphans of the line and of the instance would otherwise both fall to the launcher, which could not tell them apart.
"""

import os
import select
import time
from collections.abc import Callable
from contextlib import suppress

from jobyard.launch import libc, tree
from jobyard.launch.troubles import Trouble, last_lines
from jobyard.launch.watch import Events
from jobyard.model.records import signal_name
from jobyard.model.units import show_duration

CHECK_SECONDS = 10.0
_PASSED = b"passed"
_TAIL_BYTES = 2048

Start = Callable[[tuple[int, int, int]], int]  # from standard streams to a pid


class Check:
    def __init__(self, events: Events, start: Start) -> None:
        """`descriptor` becomes readable once it has ended, and all that it started is gone. Raises OSError."""
        self.descriptor, outlet = os.pipe()
        try:
            self.pid = os.fork()
            if self.pid == 0:
                try:
                    os.close(events.control)  # or the worker would not see the launcher's death
                    os.write(outlet, _run(start, events.children).encode() or _PASSED)
                finally:
                    os._exit(0)
        except OSError:
            os.close(self.descriptor)
            raise
        finally:
            os.close(outlet)

    def processes(self) -> list[int]:
        return tree.with_descendants([self.pid] if self.pid in tree.children(os.getpid()) else [])

    def conclude(self) -> str:
        """Ends it if need be. Returns how it failed, or nothing."""
        tree.kill(self.processes)
        with suppress(ChildProcessError):
            os.waitpid(self.pid, 0)
        with open(self.descriptor, "rb") as file:
            said = file.read()
        return "" if said == _PASSED else said.decode() or "was killed"


def _run(start: Start, child_signals: int) -> str:
    libc.adopt_orphans()
    output, inlet = os.pipe()
    try:
        pid = start((os.open(os.devnull, os.O_RDONLY), inlet, inlet))
    except Trouble as trouble:
        return f"could not start: {trouble.error}"
    tail, deadline = b"", time.monotonic() + CHECK_SECONDS
    while not (ending := os.waitpid(pid, os.WNOHANG))[0] and (left := deadline - time.monotonic()) > 0:
        for descriptor in select.select([output, child_signals], [], [], left)[0]:
            data = os.read(descriptor, 1 << 16)
            tail = (tail + data)[-_TAIL_BYTES:] if descriptor == output else tail
    with suppress(ChildProcessError):
        while True:
            tree.kill()
            os.wait()
    if select.select([output], [], [], 0)[0]:
        tail = (tail + os.read(output, 1 << 20))[-_TAIL_BYTES:]
    if not ending[0]:
        how = f"did not end within {show_duration(CHECK_SECONDS)}"
    elif code := os.waitstatus_to_exitcode(ending[1]):
        how = f"failed with exit code {code}" if code > 0 else f"failed with {signal_name(-code)}"
    else:
        return ""
    return ": ".join([how, *last_lines(tail)[-1:]])
