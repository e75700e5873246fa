"""Connections as TCP gives them: order holds within one, but any may stall, end early or outlive its successor."""

from collections import deque

from jobyard.model.orders import Allocate, Confirm, Delivery, Ping, Pong, Recall, Release, Run

CLOSED = object()
_REPEATABLE = (Allocate, Run, Recall, Release, Confirm, Pong, Delivery, Ping)


class Network:
    def __init__(self, clock, random):
        self.clock, self.random = clock, random
        self.latency = 0.0002
        self.late = 0  # the share of messages that take up to `lateness` longer
        self.lateness = 0
        self.repeats = 0  # the share that arrive twice
        self._blocked = {}  # the pipes that wait, by host and direction

    def partition(self, host, directions=("up", "down")):
        for direction in directions:
            self._blocked.setdefault((host, direction), {})

    def heal(self, host):
        for direction in ("up", "down"):
            for pipe in self._blocked.pop((host, direction), ()):
                self.clock.after(self.delay(), pipe.deliver)

    def reaches(self, host):
        return (host, "up") not in self._blocked and (host, "down") not in self._blocked

    def delay(self):
        lateness = self.lateness if self.late and self.random.random() < self.late else 0
        return self.latency + self.random.random() * (self.latency + lateness)

    def holds_up(self, pipe):
        if pipe.route in self._blocked:
            self._blocked[pipe.route][pipe] = None
        return pipe.route in self._blocked


class Pipe:
    """One direction of a connection."""

    def __init__(self, network, route, receive):
        self._network, self.route, self._receive = network, route, receive
        self._on_the_way = deque()
        self._open = True

    def send(self, message):
        network = self._network
        if self._open:
            twice = network.repeats and isinstance(message, _REPEATABLE) and network.random.random() < network.repeats
            for _ in range(2 if twice else 1):
                self._put(message, network.delay())

    def close(self):
        self.send(CLOSED)
        self._open = False

    def cut(self, noticed_after):
        self._on_the_way.clear()
        self._open = False
        self._put(CLOSED, noticed_after)

    def deliver(self):
        while self._on_the_way and self._on_the_way[0][0] <= self._network.clock.now:
            if self._network.holds_up(self):
                return
            self._receive(self._on_the_way.popleft()[1])

    def _put(self, message, delay):
        self._on_the_way.append((self._network.clock.now + delay, message))
        self._network.clock.after(delay, self.deliver)


class Connection:
    def __init__(self, network, worker, server):
        self.worker = worker
        self.up = Pipe(network, (worker.host.name, "up"), lambda message: server.receive(self, message))
        self.down = Pipe(network, (worker.host.name, "down"), lambda message: worker.receive(self, message))

    def cut(self, server_notices=0, worker_notices=0):
        """What is on its way is lost, and each end learns of it in its own time."""
        self.up.cut(server_notices)
        self.down.cut(worker_notices)
