"""What is handed out for calls that have yet to end: a future for one, and an iterator for many."""

import concurrent.futures
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, InvalidStateError
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, TypeVar

from jobyard.client.calls.exchange import Exchange
from jobyard.client.calls.outcomes import Outcome, value_of
from jobyard.model.ranges import Ranges

T = TypeVar("T")


class Future(concurrent.futures.Future[T]):
    """Only the server knows whether its call has started, so `running` and `cancel` ask it."""

    exchange: Exchange
    position: int

    def running(self) -> bool:
        return not self.done() and self.exchange.has_started(self.position) and not self.done()

    def cancel(self) -> bool:
        if not self.done() and self.exchange.withdraw(Ranges.of([self.position])):
            return super().cancel()  # the collector may have the news too, and not yet have passed it on
        return self.cancelled()

    def settle(self, ending: tuple[int, Outcome]) -> None:
        outcome = ending[1]
        try:
            if isinstance(outcome, CancelledError):
                if super().cancel():
                    self.set_running_or_notify_cancel()
                return
            try:
                value = value_of(outcome, self.exchange.job)
            except BaseException as error:
                self.set_exception(error.with_traceback(None))
            else:
                self.set_result(value)
        except InvalidStateError:  # its owner has given it a result
            pass


class Results:
    """Of `map`, in order. It makes no futures, which would cost more than all else together."""

    def __init__(self, exchange: Exchange, deadline: float | None) -> None:
        self._exchange = exchange
        self._deadline = deadline
        self._arriving: SimpleQueue[tuple[int, Outcome]] = SimpleQueue()
        self._arrived: dict[int, Outcome] = {}
        self._awaited = Ranges()

    def add(self, rows: list[tuple[bytes, bytes, bytes]]) -> None:
        first = self._exchange.add(rows, self._arriving.put)
        self._awaited.add(Ranges.between(first, first + len(rows)))

    def withdraw(self) -> None:
        self._exchange.withdraw(self._awaited)

    def iterate(self, top_up: Callable[[], None] | None) -> Iterator[Any]:
        """`top_up` adds a call, if there is one left, for each result that is taken."""
        arrived, job = self._arrived, self._exchange.job
        try:
            while self._awaited:
                for position in self._awaited.copy():
                    if position not in arrived:
                        self._await(position)
                    if top_up:
                        top_up()
                    yield value_of(arrived.pop(position), job)
                self._awaited.remove(Ranges.between(0, position + 1))
        finally:
            self.withdraw()

    def _await(self, position: int) -> None:
        arriving, arrived = self._arriving, self._arrived
        while position not in arrived:
            try:
                at, outcome = arriving.get(timeout=self._deadline and max(0, self._deadline - monotonic()))
            except Empty:
                raise TimeoutError from None
            arrived[at] = outcome
