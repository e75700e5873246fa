"""Time that jumps from one thing to do to the next."""

import heapq
from itertools import count

MOMENT = 1e-6  # added to deadlines, so that rounding never wakes anyone early


class Clock:
    def __init__(self):
        self.now = 1000.0
        self._agenda = []
        self._serials = count()

    def after(self, seconds, action, *arguments):
        heapq.heappush(self._agenda, (self.now + max(seconds, 0), next(self._serials), action, arguments))

    def run(self, seconds, until=lambda: False):
        """Says whether `until` came true in that time."""
        end, agenda = self.now + seconds, self._agenda
        while not until():
            if not agenda or agenda[0][0] > end:
                self.now = end
                return False
            self.now, _, action, arguments = heapq.heappop(agenda)
            action(*arguments)
        return True


class Alarm:
    """Rings no later than it was last set for, and perhaps earlier."""

    def __init__(self, clock, after, ring):
        self._clock, self._after, self._ring = clock, after, ring
        self._due = float("inf")

    def set(self, when):
        if when is not None and when < self._due:
            self._due = when
            self._after(when - self._clock.now + MOMENT, self._fire, when)

    def _fire(self, when):
        if when == self._due:
            self._due = float("inf")
            self._ring()
