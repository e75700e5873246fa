"""Hosts, and what `jobyard.worker.service` does around the real agent and outbox."""

import errno
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from jobyard.model.codec import decode_any
from jobyard.model.errors import Refused
from jobyard.model.orders import GpusBusy, Hello, WorkerMessage
from jobyard.model.process import ProcessId
from jobyard.model.records import Machine
from jobyard.model.resources import Offer
from jobyard.model.sharing import OWNER
from jobyard.wire.frames import Frames
from jobyard.worker.agent import Agent
from jobyard.worker.outbox import Outbox
from tests.simulator.clock import Alarm
from tests.simulator.launcher import Launcher
from tests.simulator.network import CLOSED, Connection

PIPE_SECONDS = 0.00005  # between a worker and its launchers
FIRST_RETRY, LONGEST_RETRY = 0.01, 2
MACHINE = Machine("simulated", "Linux", "none", 1, 1000, 0, 0, 0, "user", 1000, 1000, {})


@dataclass(eq=False)
class Host:
    """Or the part of one that an engine has granted."""

    world: object
    name: str
    offer: Offer
    kind: str = "joined"
    watched: bool = False  # the server can see its worker's death
    fault: int | str | None = None  # how every task ends here, at once; as `Work.ends`
    slowness: float = 1
    lies: bool = False  # what comes back from its sandboxes is wrong
    user: str = OWNER  # who brought its worker
    origin: str = ""
    trust: frozenset = frozenset()
    switches: bool = False
    requisition: str = ""
    ends_at: float = math.inf
    on_death: Callable = lambda: None
    can_fork: bool = True
    busy_gpus: frozenset = frozenset()
    frozen: bool = False
    worker: "Worker | None" = None
    _dead: list = field(default_factory=list)
    _backlog: list = field(default_factory=list)

    def start_worker(self, sweeps=True):
        """One that does not sweep has found no trace of those before it, as after a reboot."""
        self._dead += [self.worker.id] if self.worker else []
        self.worker = Worker(self, swept=list(self._dead) if sweeps else [])

    def after(self, seconds, action, *arguments):
        self.world.clock.after(seconds, self.do, action, *arguments)

    def do(self, action, *arguments):
        if self.frozen:
            self._backlog.append((action, arguments))
        else:
            action(*arguments)

    def freeze(self, frozen=True):
        self.frozen = frozen
        for launcher in list(self.worker.launchers.values()):
            launcher.attend()
        while self._backlog and not frozen:
            action, arguments = self._backlog.pop(0)
            action(*arguments)

    def occupy_gpus(self, *cards):
        """As a process outside Jobyard would."""
        self.busy_gpus = frozenset(cards)
        self.worker.connection.up.send(GpusBusy(self.busy_gpus))


class Worker:
    def __init__(self, host, swept):
        self.host, self.world, self._swept = host, host.world, swept
        self.id = f"w{len(self.world.workers)}"
        self.world.workers[self.id] = self
        self.alive = True
        self.agent = Agent(self, Outbox())
        self.launchers = {}
        self.connection = None
        self._pause = FIRST_RETRY
        self._alarm = Alarm(self.world.clock, self._after, self._tick)
        self._after(0, self._dial)

    def die(self):
        self.alive = False
        for launcher in self.launchers.values():
            launcher.die()
        if self.connection:
            self.connection.up.close()
        self.world.witness.forsake(self)
        self.host.on_death()
        self.world.server.review_crew()

    def terminate(self):
        if self.alive:
            self.agent.begin_leaving()

    @property
    def idle(self):
        """But for services."""
        instances = [launcher.runs_an_instance for launcher in self.launchers.values() if launcher.busy]
        return self.agent.idle or bool(instances and all(instances) and not self.agent.outbox)

    def kill_launcher(self, allocation):
        if self.launchers[allocation].alive:
            self.launchers[allocation].die()
            self._after(PIPE_SECONDS, self._bury, allocation, self.launchers[allocation])

    def receive(self, connection, message):
        self.host.do(self._on_message, connection, message)

    def from_launcher(self, allocation, message):
        self._after(PIPE_SECONDS, self.agent.on_launcher_message, allocation, message)

    # The agent's ports.

    def to_server(self, framed):
        frames = Frames()
        frames.feed(framed)
        for body in frames if self.connection else ():
            self.connection.up.send(decode_any(body, WorkerMessage))

    def hang_up(self):
        if self.connection:
            self._after(0, self._on_message, self.connection, CLOSED)

    def open_launcher(self, allocation):
        if not self.host.can_fork:
            raise OSError(errno.EAGAIN, "Resource temporarily unavailable")
        self.launchers[allocation] = Launcher(self)

    def to_launcher(self, allocation, message):
        self._after(PIPE_SECONDS, self._obey, self.launchers[allocation], message)

    def close_launcher(self, allocation):
        del self.launchers[allocation]

    def leave(self):
        self.die()

    # The process.

    def _after(self, seconds, action, *arguments):
        self.host.after(seconds, self._if_alive, action, arguments)

    def _if_alive(self, action, arguments):
        if self.alive:
            action(*arguments)

    def _obey(self, launcher, message):
        if launcher.alive:
            launcher.obey(message)

    def _bury(self, allocation, launcher):
        if self.launchers.get(allocation) is launcher:
            del self.launchers[allocation]
            self.agent.on_launcher_died(allocation)

    def _dial(self):
        host, world = self.host, self.world
        if not (world.server.up and world.network.reaches(host.name)):
            self._dial_later()
            return
        self.connection = Connection(world.network, self, world.server)
        world.server.accept(self.connection)
        process = ProcessId(host.name, "boot", 1, 0)
        hello = Hello(self.id, host.name, host.kind, host.offer, MACHINE, process, b"", [], self._swept, host.busy_gpus)
        hello.trust, hello.switches, hello.requisition = host.trust, host.switches, host.requisition
        hello.lifetime = host.ends_at - world.clock.now if host.ends_at < math.inf else None
        self.agent.connected(hello, world.clock.now)

    def _dial_later(self):
        self._after(self._pause, self._dial)
        self._pause = min(2 * self._pause, LONGEST_RETRY)

    def _on_message(self, connection, message):
        if connection is not self.connection or not self.alive:
            return
        if message is CLOSED:
            connection.up.close()
            self.connection = None
            self._pause = FIRST_RETRY if self.agent.welcomed else self._pause
            self.agent.disconnected()
            self._dial_later()
        elif isinstance(message, Refused):
            self.die()
        else:
            self.agent.on_order(message)
            self._alarm.set(self.agent.deadline)

    def _tick(self):
        self.agent.tick(self.world.clock.now)
        self._alarm.set(self.agent.deadline)
