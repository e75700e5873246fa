"""What a worker knows and must remember: its allocations, its unconfirmed reports and its lease. No I/O."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from jobyard.launch.troubles import Trouble
from jobyard.model import orders
from jobyard.model.errands import Ask, Read, Reply, Write
from jobyard.model.orders import Allocate, Hello, Holding, Lease, Order, Recall, Report, Run
from jobyard.model.ranges import everything
from jobyard.model.records import Cause, Record
from jobyard.wire.frames import frame
from jobyard.worker.outbox import Outbox

PINGS_PER_LEASE = 6
BLOCKS_IN_FLIGHT = 8  # of staged files, so that heartbeats never queue behind much


class Ports(Protocol):
    def to_server(self, framed: bytes) -> None: ...

    def hang_up(self) -> None:
        """Drop the connection. `Agent.disconnected` follows."""

    def open_launcher(self, allocation: int) -> None:
        """Raises OSError if there is none to be had, and `Trouble` if this allocation may not have one."""

    def to_launcher(self, allocation: int, message: Allocate | Run | Recall | Lease | Reply) -> None: ...

    def close_launcher(self, allocation: int) -> None:
        """It is idle, and free for another allocation."""

    def leave(self) -> None: ...


class _Held(Struct):
    order: Allocate
    running: dict[int, Run] = {}  # at the launcher, the oldest first
    unconfirmed: dict[int, None] = {}  # every batch whose last report the server has not confirmed
    newest_batch: int = 0
    has_launcher: bool = False
    released: bool = False
    progress: str = ""
    endpoint: str = ""


class Agent:
    def __init__(self, ports: Ports, outbox: Outbox) -> None:
        self._ports = ports
        self.outbox = outbox
        self._held: dict[int, _Held] = {}
        self._newest_allocation = 0
        self._asked: dict[tuple[int, int], Ask] = {}  # by batch and serial
        self._to_ask: deque[Ask] = deque()
        self.leaving = False
        self.welcomed = False
        self._greeted_at = 0.0
        self._lease: float | None = None
        self._lease_start = -math.inf  # when the last acknowledged message was sent, so never later than the server's
        self._pinged_at = 0.0

    @property
    def idle(self) -> bool:
        return not (self.outbox or self.busy)

    @property
    def busy(self) -> bool:
        return any(held.running for held in self._held.values())

    def order_of(self, allocation: int) -> Allocate:
        return self._held[allocation].order

    def working(self, now: float) -> bool:
        """It has a task that is not paused."""
        leased = now < self._launchers_lease().until
        return any(leased or not run.rerunnable for held in self._held.values() for run in held.running.values())

    @property
    def gpus_in_use(self) -> set[str]:
        return {card for held in self._held.values() for card in held.order.allocation.gpu_ids}

    @property
    def deadline(self) -> float | None:
        """When `tick` is next due."""
        return self._pinged_at + self._lease / PINGS_PER_LEASE if self.welcomed and self._lease else None

    def connected(self, hello: Hello, now: float) -> None:
        self._greeted_at = now
        for held in self._held.values():
            held.released = False  # the server will say so again, unless it takes the allocation back
        holdings = [
            Holding(held.order.allocation, list(held.unconfirmed), held.progress, held.endpoint)
            for held in self._held.values()
        ]
        self._send(replace(hello, holdings=holdings, leaving=self.leaving))

    def disconnected(self) -> None:
        self.welcomed = False
        self.outbox.rewind()
        self._to_ask.extendleft(reversed(self._asked.values()))
        self._asked.clear()

    def tick(self, now: float) -> None:
        if self.deadline is None or self._lease is None or now < self.deadline:
            return
        if now - self._lease_start > self._lease / 2 and self._pinged_at > self._lease_start:
            self._ports.hang_up()  # a new connection may fare better
        self._pinged_at = now
        self._send(orders.Ping(now))

    def begin_leaving(self) -> None:
        """Stop the tasks, so that they can run elsewhere. The server says when all is settled."""
        self.leaving = True
        if self.welcomed:
            self._send(orders.Leaving())
        for id in self._held:
            self.stop(id, "preempted")

    def stop(self, allocation: int, cause: Cause) -> None:
        for batch in self._held[allocation].running:
            self._ports.to_launcher(allocation, Recall(allocation, batch, everything(), cause))

    def on_order(self, order: Order) -> None:
        """Orders may be repeated. Ids only grow, which tells the repeats."""
        match order:
            case Run():
                self._on_run(order)
            case orders.Confirm(serial):
                for allocation, batch in self.outbox.confirm(serial):
                    del self._held[allocation].unconfirmed[batch]
                    self._tidy(allocation)
                self._flush()
            case Allocate(allocation) if allocation.id > self._newest_allocation:
                self._newest_allocation = allocation.id
                self._held[allocation.id] = _Held(order)
            case orders.Release(allocation) if allocation in self._held:
                self._held[allocation].released = True
                self._tidy(allocation)
            case Recall(allocation, batch) if allocation in self._held and batch in self._held[allocation].running:
                self._ports.to_launcher(allocation, order)
            case Reply(allocation, batch, serial) if self._asked.pop((batch, serial), None):
                self._ports.to_launcher(allocation, order)
                self._flush()
            case orders.Pong(sent):
                self._renew(sent)
            case orders.Welcome(lease):
                self.welcomed, self._lease, self._pinged_at = True, lease, self._greeted_at
                self._renew(self._greeted_at)
                if self.leaving:
                    self._send(orders.Leaving())
                self._flush()
            case orders.Leave():
                self._ports.leave()

    def on_launcher_message(self, allocation: int, message: Report | Ask) -> None:
        held = self._held[allocation]
        if isinstance(message, Ask):
            self._to_ask.insert(len(self._to_ask) if _is_block(message) else 0, message)
            self._flush()
            return
        if message.records or message.progress is not None:
            held.progress = message.progress or ""
        if message.records or message.last or message.endpoint is not None:
            held.endpoint = message.endpoint or ""
        self.outbox.put(message)
        if message.last:
            del held.running[message.batch]
            self._asked = {key: ask for key, ask in self._asked.items() if ask.batch != message.batch}
            self._to_ask = deque(ask for ask in self._to_ask if ask.batch != message.batch)
            self._tidy(allocation)
        self._flush()

    def on_launcher_died(self, allocation: int) -> None:
        """Call once all that it started is gone. It had started nothing of any batch but the oldest."""
        held = self._held[allocation]
        held.has_launcher = False
        for at, run in enumerate(list(held.running.values())):
            self._close(run, lost=at == 0)

    def _on_run(self, run: Run) -> None:
        held = self._held.get(run.allocation)
        if held is None or run.batch <= held.newest_batch:
            return
        held.newest_batch, held.running[run.batch], held.unconfirmed[run.batch] = run.batch, run, None
        if self.leaving:
            self._close(run)
            return
        if not held.has_launcher:
            try:
                self._ports.open_launcher(run.allocation)
            except OSError as error:
                self._close(run, [_failure(run.tasks.bounds[0], "host", f"cannot start a launcher: {error.strerror}")])
                return
            except Trouble as refusal:
                self._close(
                    run, [_failure(task, refusal.cause, refusal.error, refusal.exit_code) for task in run.tasks]
                )
                return
            held.has_launcher = True
            self._ports.to_launcher(run.allocation, self._launchers_lease())
            self._ports.to_launcher(run.allocation, held.order)
        self._ports.to_launcher(run.allocation, run)

    def _close(self, run: Run, records: Sequence[Record] = (), lost: bool = False) -> None:
        """Answer for a batch in a launcher's stead."""
        report = Report(run.allocation, run.batch, run.step, run.number, list(records), lost=lost, last=True)
        report.returned = None if lost else run.tasks
        self.on_launcher_message(run.allocation, report)

    def _tidy(self, allocation: int) -> None:
        held = self._held[allocation]
        if held.released and not held.running:
            if held.has_launcher:
                held.has_launcher = False
                self._ports.close_launcher(allocation)
            if not held.unconfirmed:
                del self._held[allocation]

    def _renew(self, sent: float) -> None:
        self._lease_start = max(self._lease_start, sent)
        for id, held in self._held.items():
            if held.has_launcher:
                self._ports.to_launcher(id, self._launchers_lease())

    def _launchers_lease(self) -> Lease:
        if self._lease_start == -math.inf:
            return Lease(0)
        return Lease(math.inf if self._lease is None else self._lease_start + self._lease)

    def _flush(self) -> None:
        if self.welcomed:
            for framed in self.outbox.sendable():
                self._ports.to_server(framed)
            while self._to_ask and not (
                _is_block(self._to_ask[0]) and sum(map(_is_block, self._asked.values())) >= BLOCKS_IN_FLIGHT
            ):
                ask = self._to_ask.popleft()
                self._asked[ask.batch, ask.serial] = ask
                self._send(ask)

    def _send(self, message: orders.WorkerMessage) -> None:
        self._ports.to_server(frame(message))


def _failure(position: int, cause: Cause, error: str, exit_code: int | None = None) -> Record:
    return Record(position, 0, exit_code=exit_code, trouble=cause, error=error, gist=error)


def _is_block(ask: Ask) -> bool:
    return isinstance(ask.request, Read | Write)
