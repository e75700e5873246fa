"""A whole yard for a test to play with. The promises are checked as it runs."""

from itertools import count
from random import Random

from jobyard.core import standings
from jobyard.core.events import HostSteered, QueueSet
from jobyard.model.errors import Refused
from jobyard.model.resources import Offer
from jobyard.model.sharing import Queue
from jobyard.model.units import MILLI
from tests.simulator.clock import Clock
from tests.simulator.files import Files
from tests.simulator.jobs import Job
from tests.simulator.network import Network
from tests.simulator.promises import require
from tests.simulator.server import Request, Server
from tests.simulator.steps import step
from tests.simulator.witness import Witness
from tests.simulator.worker import Host

GIB = 1 << 30


class World:
    """Times are in seconds. `audits=False` leaves out the checks whose cost grows with the yard."""

    def __init__(self, seed=0, lease=60, audits=True):
        self.random, self.clock, self.audits = Random(seed), Clock(), audits
        self.network = Network(self.clock, self.random)
        self.hosts = {}
        self.workers = {}  # the dead too, by id
        self.steps = {}  # by id
        self.files, self.serials = Files(self.clock), count()
        self.witness = Witness(self.clock, self.workers, self.steps)
        self.courier = Host(self, "desk", Offer(4 * MILLI, GIB, "x86_64"), "courier", watched=True)
        self.server = Server(self, lease)

    @property
    def now(self):
        return self.clock.now

    def add_worker(self, name, cpus=1, mem=16 * GIB, gpu_ids=(), named=(), labels=(), **traits):
        """Returns its host, once it has connected. `traits` are those of `Host`."""
        offer = Offer(cpus * MILLI, mem, "x86_64", gpu_ids, named, labels)
        host = self.hosts[name] = Host(self, name, offer, **traits)
        host.start_worker()
        self.run_until(lambda: host.worker.agent.welcomed)
        return host

    def add_workers(self, count, **options):
        return [self.add_worker(f"c{len(self.hosts) + 1}", **options) for _ in range(count)]

    def summon_courier(self):
        if not (self.courier.worker and self.courier.worker.alive):
            self.courier.start_worker()

    def draft(self, size, *waits, notice=None, **options):
        """A job of one step that is not yet submitted. `options` are those of `step`."""
        return Job(self, [step("", size, *waits, **options)], notice)

    def send(self, job):
        self.ask(job.submission)
        return job

    def submit(self, size, *waits, **options):
        return self.send(self.draft(size, *waits, **options))

    def submit_task(self, *waits, **options):
        return self.submit(1, *waits, **options).tasks[0]

    def submit_steps(self, *steps):
        return self.send(Job(self, steps))

    def add_queue(self, name, **terms):
        self.tell(QueueSet(Queue(name, **terms)))

    def steer_host(self, action, name):
        self.tell(HostSteered(action, name))

    def tell(self, event):
        return self.ask(Request(lambda store: event))

    def ask(self, request):
        self.server.request(request)
        self.run_until(lambda: request.answer is not None)
        if isinstance(request.answer, Refused):
            raise request.answer
        return request.answer

    def host_info(self, name):
        return standings.host(self.server.core.yard, self.server.core.yard.hosts[name])

    def restart_server(self):
        self.server.crash()
        self.server.start()

    def advance(self, seconds):
        self.clock.run(seconds)

    def run_until(self, condition, within=86400):
        require(self.clock.run(within, condition), "work finishes once faults stop", f"not within {within}s")

    def run_until_idle(self, within=86400):
        """Until nothing can go on without the user. Returns how long that took."""
        began = self.now
        self.run_until(self._idle, within)
        self.witness.check_accounts(self.server.store)
        return self.now - began

    def _idle(self):
        if self.witness.busy_tasks or not self.server.idle:
            return False
        reachable = (each for each in self.workers.values() if each.alive and self.network.reaches(each.host.name))
        return all(worker.agent.idle for worker in reachable)
