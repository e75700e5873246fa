"""Lets requests wait for commits."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

ANY_COMMIT = 0  # in place of a job's id


class Watchers:
    def __init__(self) -> None:
        self._events: dict[int, set[asyncio.Event]] = {}
        self.listeners: list[Callable[[set[int]], None]] = []  # told which jobs each commit has changed

    def committed(self, jobs: set[int]) -> None:
        for listener in self.listeners:
            listener(jobs)
        for job in (ANY_COMMIT, *jobs):
            for event in self._events.get(job, ()):
                event.set()

    @contextmanager
    def on(self, job: int) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        self._events.setdefault(job, set()).add(event)
        try:
            yield event
        finally:
            self._events[job].remove(event)
            if not self._events[job]:
                del self._events[job]

    async def until(self, condition: Callable[[], object], seconds: float, job: int = ANY_COMMIT) -> None:
        """Or until that many seconds have passed."""
        with self.on(job) as changed, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    changed.clear()
                    await changed.wait()
