"""An executor's dealings with the server: one thread sends calls in groups, and another collects their records."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import TypeVar, cast

from msgspec import Raw

from jobyard.client.calls import outcomes
from jobyard.client.calls.outcomes import Broken, Outcome
from jobyard.client.calls.pickling import Parts
from jobyard.client.link import Link, new_id
from jobyard.model.calls import KEY_BYTES, MOST_BLOCKS, is_key
from jobyard.model.codec import Text, encode
from jobyard.model.errors import JobyardError, Refused, Unreachable
from jobyard.model.ranges import Ranges, everything
from jobyard.model.records import Record
from jobyard.model.spec import Amendment
from jobyard.wire import calls, requests

T = TypeVar("T")
Row = tuple[bytes, bytes, bytes]
Recipient = Callable[[tuple[int, Outcome]], None]  # called once, with a position

PAGE_ROWS = 5000
PAGE_BYTES = 1 << 20
UPLOAD_BYTES = 4 << 20  # in one request
MOST_UNSENT_CALLS, MOST_UNSENT_BYTES = 50_000, 256 << 20  # beyond either, submitting waits
ABSENCE_SECONDS = 300  # for which unfinished calls wait for a server that has been stopped, or cannot be reached
RETRY_SECONDS = 0.1
SEND_SECONDS = 10  # that cancelling waits for a call to reach the server


class Exchange:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.job = 0
        self._lock = threading.RLock()  # a finalizer may run in a thread that holds it
        self._work = threading.Condition(self._lock)  # for the sender
        self._progress = threading.Condition(self._lock)  # of the sender
        self._rows: list[Row] = []  # these two are unsent
        self._blobs: deque[tuple[bytes, Parts]] = deque()
        self._unsent_bytes = 0
        self._count = 0
        self._sent = 0
        self._oldest = 0
        self._recipients: dict[int, Recipient] = {}  # of the calls that have not ended
        self._own_blobs: dict[int, bytes] = {}  # large arguments, by position
        self._closed = False
        self._refusal: Broken | None = None  # why no more calls can be made
        self._failure: Broken | None = None  # why its processes do not start
        self._rebuff: Broken | None = None  # why the server has turned some away
        self._threads: list[threading.Thread] = []

    def start(self, job: int) -> None:
        self.job = job
        self._threads = [
            threading.Thread(target=self._guarded, args=[work], name=f"jobyard-{job}-{work.__name__[1:]}", daemon=True)
            for work in (self._send, self._collect)
        ]
        for thread in self._threads:
            thread.start()

    def upload(self, key: bytes, parts: Parts) -> None:
        with self._lock:
            self._blobs.append((key, parts))
            self._unsent_bytes += sum(map(len, parts))

    def add(self, rows: list[Row], recipient: Recipient) -> int:
        """Returns the position of the first."""
        with self._lock:
            while (unsent := self._count - self._sent) and (
                unsent > MOST_UNSENT_CALLS or self._unsent_bytes > MOST_UNSENT_BYTES
            ):
                self.require_open()
                self._progress.wait()
            if self._closed or self._refusal:
                self.require_open()
            if not self._rows:
                self._work.notify()
            first = position = self._count
            for _, function, arguments in rows:
                self._recipients[position] = recipient
                self._unsent_bytes += len(function) + len(arguments)
                if len(arguments) == KEY_BYTES and is_key(arguments):
                    self._own_blobs[position] = arguments
                position += 1
            self._rows += rows
            self._count = position
        return first

    def require_open(self) -> None:
        if self._closed:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if self._refusal:
            raise Broken(*self._refusal.args)

    def withdraw(self, tasks: Ranges) -> Ranges:
        """Cancels those that have not started, and returns them."""
        tasks = tasks & Ranges.between(self._oldest, self._count)
        with self._lock:
            self._progress.wait_for(lambda: not tasks or self._sent >= tasks.bounds[-1] or self._refusal, SEND_SECONDS)
        tasks &= Ranges.between(0, self._sent)
        with suppress(JobyardError):
            if tasks and self._recipients:
                withdrawn = self._link.ask(calls.WithdrawCalls(self.job, tasks), Ranges, start=False)
                self._end(withdrawn, CancelledError)
                return withdrawn
        return Ranges()

    def has_started(self, position: int) -> bool:
        with suppress(JobyardError):
            return position in self._link.ask(calls.StartedCalls(self.job), Ranges, start=False)
        return False

    def close(self) -> None:
        """What has been added still goes through."""
        with self._lock:
            self._closed = True
            self._work.notify()

    def abort(self) -> None:
        """Even the calls that are running are stopped."""
        if not self._threads:
            return
        self._refuse(Broken("The executor was interrupted.", "Make a new one."))
        with suppress(JobyardError):
            self._link.ask(calls.SealCalls(self.job), int, start=False)
            self._link.ask(requests.Steer(new_id(), "cancel", Text(self.job), Amendment()), int, start=False)
        self._end(everything(), CancelledError)

    def disown(self) -> None:
        """In a forked child, which has none of the threads and must leave its parent's calls alone."""
        self._lock = threading.RLock()  # one of them may have held it
        self._work = self._progress = threading.Condition(self._lock)
        self._threads, self._recipients = [], {}
        self._refusal = Broken("This executor belongs to the process that this one was forked from.", "Make a new one.")

    def join(self) -> None:
        if threading.current_thread() not in self._threads:
            for thread in self._threads:
                thread.join()

    @property
    def idle(self) -> bool:
        return not self._recipients

    # The two threads.

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except JobyardError as error:
            self._end_all(Broken(error.cause, error.cure))
        except BaseException as error:
            self._end_all(Broken(f"The executor met a fault: {error!r}.", "Make a new one."))
            self.abort()
            raise

    def _send(self) -> None:
        try:
            while self._send_group():
                pass
        except Refused as refusal:  # the calls that it has taken go on, and the collector may learn of a deeper cause
            self._rebuff = Broken(refusal.cause, refusal.cure)
        self._ask(calls.SealCalls(self.job), int)

    def _send_group(self) -> bool:
        """All that has gathered while the last was on its way. False if there will be no more."""
        with self._lock:
            self._work.wait_for(lambda: self._rows or self._closed or self._refusal)
            if self._refusal or not self._rows:
                return False
            rows, blobs, size = self._rows, self._blobs, self._unsent_bytes
            self._rows, self._blobs = [], deque()
        for blocks in _uploads(blobs):
            self._ask(calls.WriteBlobs(self.job, blocks), int)
        for page in _pages(rows):
            self._ask(calls.AddCalls(self.job, self._sent, Raw(encode(page))), int)
            self._sent += len(page)
        with self._lock:
            self._unsent_bytes -= size
            self._progress.notify_all()
        return True

    def _collect(self) -> None:
        request, job = calls.CollectCalls(self.job, 0, 0, 0), self.job
        ending = Broken(
            f"Job {job} takes no more calls: it was cancelled, or too many have failed.", f"See: jobyard why {job}"
        )
        while not self._collect_group(request, ending):
            while self._oldest < self._count and self._oldest not in self._recipients:
                self._oldest += 1
            request.oldest = self._oldest
        self._end_all(ending)
        self._threads[0].join()
        self._ask(calls.DiscardCalls(job, None, everything()), int)
        self._link.close()

    def _collect_group(self, request: calls.CollectCalls, ending: Broken) -> bool:
        """True if it was the last."""
        harvest, recipients = self._ask(request, calls.Harvest), self._recipients
        request.cursor, request.ended = harvest.cursor, harvest.ended
        large = self._complete([record for record in harvest.records if not record.answer])
        if not harvest.open:
            self._refuse(ending)
        for record in harvest.records:
            if recipient := recipients.pop(record.position, None):
                recipient((record.position, record))
        for dropped in harvest.dropped:
            self._end(dropped.tasks, partial(self._why_dropped, dropped.note))
        self._discard(large, [record.position for record in harvest.records] if self._own_blobs else ())
        return harvest.finished

    def _complete(self, records: list[Record]) -> Ranges:
        """Fetches the answers that were too large for these records, and returns whose they are."""
        large = {record.position: bytearray() for record in records if outcomes.has_answered(record)}
        request, page = calls.FetchResults(self.job, Ranges.of(large)), None
        while large and (page is None or page.cursor):
            page = self._ask(request, calls.ResultPage)
            request.cursor = page.cursor or request.cursor
            for position, piece in page.pieces:
                large[position] += piece
        for record in records:
            record.answer = cast(bytes, large.get(record.position, b""))
        for record in filter(outcomes.never_started, records):
            self._failure = outcomes.without_processes(record, self.job)
        return request.tasks

    def _discard(self, results: Ranges, ended: Iterable[int]) -> None:
        blobs = [key for position in ended if (key := self._own_blobs.pop(position, None))]
        if blobs or results:
            with suppress(Refused):  # it is tried again at the end
                self._ask(calls.DiscardCalls(self.job, blobs, results), int)

    def _why_dropped(self, note: str) -> BaseException:
        return Broken(*self._failure.args) if self._failure else CancelledError(note)

    def _refuse(self, reason: Broken) -> None:
        with self._lock:
            self._refusal = self._failure or self._refusal or self._rebuff or reason
            self._work.notify()
            self._progress.notify_all()

    def _end_all(self, reason: Broken) -> None:
        self._refuse(reason)
        self._end(everything(), lambda: Broken(*(self._refusal or reason).args))

    def _end(self, tasks: Ranges, outcome: Callable[[], BaseException]) -> None:
        for position in tasks & Ranges.between(self._oldest, self._count):
            if recipient := self._recipients.pop(position, None):
                recipient((position, outcome()))

    def _ask(self, request: requests.Request, shape: type[T]) -> T:
        """A dead server is replaced. A stopped one is waited for, as long as the executor may still be used."""
        deadline = None
        while True:
            try:
                return self._link.ask(request, shape, start=False)
            except Unreachable:
                deadline = deadline if deadline and self._recipients else time.monotonic() + ABSENCE_SECONDS
                if time.monotonic() > deadline or (not self._recipients and (self._closed or self._refusal)):
                    raise
                time.sleep(RETRY_SECONDS)


def _pages(rows: list[Row]) -> Iterable[list[Row]]:
    start = size = 0
    for at, (_, function, arguments) in enumerate(rows):
        if size > PAGE_BYTES or at - start == PAGE_ROWS:
            yield rows[start:at]
            start, size = at, 0
        size += len(function) + len(arguments)
    yield rows[start:]


def _uploads(blobs: deque[tuple[bytes, Parts]]) -> Iterable[list[tuple[bytes, int, bytes]]]:
    """Small blobs go together, and large ones in blocks. Each is let go of once it is sent."""
    blocks, room = list[tuple[bytes, int, bytes]](), UPLOAD_BYTES
    while blobs:
        (key, parts), offset = blobs.popleft(), 0
        for rest in [memoryview(part) for part in parts]:
            while rest:
                block, rest = rest[:room], rest[room:]
                blocks.append((key, offset, cast(bytes, block)))  # it is encoded as bytes are, without their copy
                offset, room = offset + len(block), room - len(block)
                if not room or len(blocks) == MOST_BLOCKS:
                    yield blocks
                    blocks, room = [], UPLOAD_BYTES
    if blocks:
        yield blocks
