"""The running worker: joins its agent to the server, to its launchers and to the clock."""

import asyncio
import logging
import math
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from jobyard.home.paths import Home
from jobyard.home.settings import read_settings
from jobyard.launch import tree
from jobyard.launch.troubles import Trouble
from jobyard.model.codec import decode_any
from jobyard.model.errands import Ask, Errand
from jobyard.model.errors import JobyardError, Refused
from jobyard.model.orders import Allocate, Canvass, GpusBusy, Hello, Occupied, Order, Post, Report, WorkerKind
from jobyard.model.process import ProcessId
from jobyard.model.settings import WorkerSettings
from jobyard.model.units import MILLI
from jobyard.wire import unconfirmed
from jobyard.wire.channel import Channel
from jobyard.wire.greeting import Greeted, Refusal
from jobyard.worker import accounts, confinement, gpus, lending, presence, survey, sweep
from jobyard.worker.accounts import Tenant
from jobyard.worker.agent import Agent
from jobyard.worker.courier import Courier
from jobyard.worker.dial import Dialler
from jobyard.worker.keeper import Keeper
from jobyard.worker.launchers import Launchers
from jobyard.worker.outbox import Outbox
from jobyard.worker.readings import boot_time, process_age
from jobyard.worker.tunnel import Tunnel

FIRST_RETRY = 0.01
LONGEST_RETRY = 0.25
LONGEST_REMOTE_RETRY = 2
DIAL_SECONDS = 10
WELCOME_SECONDS = 60
ORPHAN_SECONDS = 10  # that a worker with no cause to stay waits for an absent server
POOLED_SECONDS = 60  # the same for a pool's worker, whose server may be moving to another host
POOLED_HOLDING_SECONDS = 3600  # and for one whose paused tasks or records would be lost with it
LAST_SECONDS = 30  # of its life, at most a tenth, in which a worker without a server stops its tasks by itself
GPU_SECONDS = 2
PRESENCE_SECONDS = 1
ENDINGS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
WARNINGS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU)  # that engines send ahead of a kill

log = logging.getLogger("jobyard.worker")


class Service:
    def __init__(self, home: Home, settings: WorkerSettings, kind: WorkerKind) -> None:
        self._home = home
        self._kind = kind
        self._dialler = Dialler(home, settings)
        self._tunnel = None if settings.tunnel is None else Tunnel(settings.tunnel)
        self.id = os.urandom(6).hex()
        self.root = survey.scratch_root(settings)
        self._take_on(settings)
        self._agent = Agent(self, Outbox(os.fsdecode(self.root)))
        post = Post(settings.host_name(), b"", b"")
        self._launchers = Launchers(
            self.id,
            self.root,
            post,
            self._on_launcher_message,
            self._on_launcher_died,
            partial(self._agent.stop, cause="memory"),
        )
        self._keeper = Keeper(self._agent.outbox, self.id, post.host)
        self._courier = Courier(sweep.folder_of(self.root, self.id)) if kind == "courier" else None
        self._channel: Channel | None = None
        self._yard: str | None = None
        self._swept: list[str] = []
        self._gpu_ids: tuple[str, ...] = ()
        self._busy_gpus: frozenset[str] = frozenset()
        self._ticker: asyncio.TimerHandle | None = None
        self._told_to_end = False
        self._unconfined: str | None = None  # why it cannot confine tasks, or nothing; None until that is tried
        self._occupied = False
        self._owner_watch: asyncio.Task[None] | None = None
        self._life = settings.seconds() or math.inf
        self._ends = boot_time() - process_age() + self._life
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        """Returns when the worker has left. Raises `Refused` if the server will not have it."""
        loop = asyncio.get_running_loop()
        for number in ENDINGS:
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGTERM:  # nohup is respected
                loop.add_signal_handler(number, self._on_ending)
        for number in WARNINGS:
            loop.add_signal_handler(number, self._begin_leaving, f"it was warned by {number.name}")
        self._move_in()
        chores = [asyncio.create_task(each) for each in (self._keep_connected(), self._watch_gpus(), self._live())]
        while not self._ended.done():
            done, _ = await asyncio.wait([self._ended, *chores], return_when=asyncio.FIRST_COMPLETED)
            chores = [chore for chore in chores if chore not in done]
            for each in done:
                each.result()
        self.hang_up()
        await self._keeper.finish()

    # The agent's ports.

    def to_server(self, framed: bytes) -> None:
        if self._channel:
            self._channel.write(framed)

    def hang_up(self) -> None:
        if self._channel:
            self._channel.abort()

    def open_launcher(self, allocation: int) -> None:
        self._launchers.open(allocation, self._tenant_of(self._agent.order_of(allocation)))

    def to_launcher(self, allocation: int, message: object) -> None:
        self._launchers.send(allocation, self._adapted(message) if isinstance(message, Allocate) else message)

    def close_launcher(self, allocation: int) -> None:
        self._launchers.close(allocation)

    def leave(self, error: Exception | None = None) -> None:
        if not self._ended.done():
            self._ended.set_exception(error) if error else self._ended.set_result(None)

    def _take_on(self, settings: WorkerSettings) -> None:
        private = confinement.private_paths(self._home, settings, self.root)
        self._settings: WorkerSettings = replace(settings, hidden=tuple({*settings.hidden, *private}))

    def _move_in(self) -> None:
        self._swept = sweep.sweep_dead(self.root)
        hello = self._survey()
        if self._kind == "joined" and self._settings.confine and self._unconfined:
            raise Refused(f"--confine: {self._unconfined}.", "Mend that, or leave the option out.")
        self._launchers.warm_up(1 if self._courier else hello.offer.cpus // MILLI)

    def _tenant_of(self, order: Allocate) -> Tenant:
        settings, offer, can_confine = self._settings, self._launchers.post.offer, self._unconfined == ""
        if lending.is_for_guests(order):
            if not (settings.lend and can_confine):
                raise Trouble("start", "this worker lends nothing")
            return Tenant()
        if not (settings.confine and can_confine and offer):
            return accounts.tenant_of(order, settings.trust)
        cell = confinement.cell_for(confinement.share_of_memory(order.allocation.resources, offer), settings)
        return accounts.tenant_of(order, settings.trust, cell)

    def _adapted(self, order: Allocate) -> Allocate:
        return lending.with_guest(order, self._settings) if lending.is_for_guests(order) else order

    def _try_confinement(self) -> None:
        """Once. It holds the worker up for about as long as starting a launcher takes."""
        if self._unconfined is None:
            self._unconfined = confinement.probe(self._settings)
            if self._unconfined:
                log.warning("%s", self._unconfined)

    def _on_launcher_message(self, allocation: int, message: Report | Ask) -> None:
        self._agent.on_launcher_message(allocation, message)
        self._review_outbox()

    def _on_launcher_died(self, allocation: int) -> None:
        self._agent.on_launcher_died(allocation)
        self._review_outbox()

    def _review_outbox(self) -> None:
        self._launchers.set_reading(not self._agent.outbox.full)
        self._keeper.review(self._agent.welcomed)

    def _on_ending(self) -> None:
        """An engine may repeat itself, and kills when its own patience is up."""
        if self._told_to_end and not self._settings.requisition:
            self.leave()
        self._told_to_end = True
        self._begin_leaving(
            "it was told to end" + " (a second signal kills at once)" * (not self._settings.requisition)
        )

    def _begin_leaving(self, reason: str) -> None:
        if self._agent.idle and not self._agent.welcomed:
            self.leave()
        elif not self._agent.leaving:
            log.info("leaving, since %s: tasks are being stopped, to run elsewhere", reason)
            self._agent.begin_leaving()

    async def _live(self) -> None:
        """A server that is there stops the tasks in time."""
        last_seconds = min(LAST_SECONDS, self._life / 10)
        while 0 < (left := self._ends - boot_time()) < math.inf:
            if left <= last_seconds and not self._agent.welcomed:
                self._begin_leaving("its time is nearly up")
            await asyncio.sleep(min(max(left - last_seconds, 0.1), 60))
        if left <= 0:
            log.info("leaving, since its time is up")
            self.leave()

    async def _keep_connected(self) -> None:
        pause, needed_at, complaint = FIRST_RETRY, boot_time(), ""
        while True:
            closed = asyncio.Event()
            channel = Channel(self._on_greeted, closed.set)
            try:
                async with asyncio.timeout(DIAL_SECONDS):
                    await (self._tunnel or self._dialler).dial(channel)
            except OSError as error:
                if complaint != (complaint := str(error) or "it does not answer"):
                    log.info("waiting for the server: %s", complaint)
            else:
                if await self._converse(channel, closed):
                    pause, needed_at, complaint = FIRST_RETRY, boot_time(), ""
            if (patience := self._patience()) == math.inf:
                needed_at = boot_time()
            elif boot_time() - needed_at > patience:
                log.info("leaving, since the server stays away")
                self.leave()
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_REMOTE_RETRY if self._dialler.remote else LONGEST_RETRY)

    async def _converse(self, channel: Channel, closed: asyncio.Event) -> bool:
        """Returns when the connection has ended, saying whether it was of any use."""
        self._channel = channel
        with suppress(TimeoutError):
            async with asyncio.timeout(WELCOME_SECONDS):  # `wait_for` may swallow the cancellation that ends the worker
                await closed.wait()
        welcomed = self._agent.welcomed
        if not welcomed:
            channel.abort()
        await closed.wait()
        self._channel = None
        self._agent.disconnected()
        self._review_outbox()
        return welcomed

    def _patience(self) -> float:
        """With an absent server. Those that it started end once they hold nothing; the next server starts its own."""
        agent = self._agent
        if self._settings.requisition and not (agent.working(boot_time()) or (agent.leaving and not agent.busy)):
            return POOLED_SECONDS if self._keeper.safe and not agent.busy else POOLED_HOLDING_SECONDS
        if agent.leaving:
            stays = agent.busy
        elif self._courier and self._settings.name:  # a client started it, and may be gone
            stays = self._dialler.expects_server()
        else:
            stays = self._kind == "joined" or (not agent.idle and os.path.exists(self._home.database))
        return math.inf if stays else ORPHAN_SECONDS

    def _on_greeted(self, body: bytearray) -> None:
        assert self._channel
        reply = decode_any(body, Greeted | Refusal)
        if isinstance(reply, Refusal):
            self.leave(Refused(reply.cause, reply.cure))
        elif self._yard not in (None, reply.yard):
            self.leave(Refused("The server's home was replaced by a new one.", "Start this worker again."))
        else:
            self._yard, self._channel.on_frame = reply.yard, self._on_order
            self._say_hello(reply)

    def _say_hello(self, greeted: Greeted) -> None:
        if greeted.yard.isalnum():  # it is to be part of a path
            self._keeper.use(unconfirmed.folder_in(self._home, greeted.yard))
        self._agent.connected(self._survey(), boot_time())

    def _survey(self) -> Hello:
        if self._kind == "local":  # so that `server restart` takes on new settings
            with suppress(Refused):
                settings = read_settings(self._home).worker
                settings.check()
                self._take_on(settings)
        if self._settings.confine:
            self._try_confinement()
        if not self._settings.when_idle:
            self._occupied = False
        elif self._owner_watch is None or self._owner_watch.done():
            self._occupied, self._owner_watch = True, asyncio.create_task(self._watch_owner())
        offer, post = survey.offer(self._settings), self._launchers.post
        post.prolog, self._gpu_ids = os.fsencode(self._settings.prolog), offer.gpu_ids
        post.offer, post.store_bytes = offer, survey.store_bytes(self._settings, self.root)
        post.address = self._settings.address or os.uname().nodename
        self._busy_gpus = gpus.held_by_others(offer.gpu_ids, self._agent.gpus_in_use) if offer.gpu_ids else frozenset()
        process = ProcessId.of(os.getpid())
        return Hello(
            self.id,
            post.host,
            self._kind,
            offer,
            survey.machine(self._settings.requisition),
            process,
            self.root,
            [],
            self._swept,
            self._busy_gpus,
            requisition=self._settings.requisition,
            lifetime=None if self._ends == math.inf else self._ends - boot_time(),
            trust=self._settings.trust,
            switches=accounts.switches(),
            lends=self._settings.lend and self._unconfined == "",
            unconfined=(self._unconfined or "") if self._settings.lend else "its worker is set not to lend",
            confines=self._settings.confine and self._unconfined == "",
            occupied=self._occupied,
        )

    def _on_order(self, body: bytearray) -> None:
        order = decode_any(body, Order | Refusal)
        if isinstance(order, Refusal):
            self.leave(Refused(order.cause, order.cure))
        else:
            self._obey(order)

    def _obey(self, order: Order) -> None:
        if isinstance(order, Canvass):
            self._try_confinement()
            self.hang_up()
            return
        if isinstance(order, Errand):
            if self._courier and self._channel:
                self._courier.run(order, self._channel.write)
            return
        welcomed = self._agent.welcomed
        self._agent.on_order(order)
        self._review_outbox()
        if self._agent.welcomed and not welcomed:
            log.info("%s is connected", self._launchers.post.host)
            self._tick()

    def _tick(self) -> None:
        if self._ticker:
            self._ticker.cancel()
        self._agent.tick(boot_time())
        if (deadline := self._agent.deadline) is not None:
            # Often enough to notice that the machine has slept, which the loop's own clock does not.
            self._ticker = asyncio.get_running_loop().call_later(min(deadline - boot_time(), 5), self._tick)

    async def _watch_gpus(self) -> None:
        while gpus.can_watch(self._gpu_ids):
            await asyncio.sleep(GPU_SECONDS)
            busy = await asyncio.to_thread(gpus.held_by_others, self._gpu_ids, self._agent.gpus_in_use)
            if busy != self._busy_gpus and self._channel and self._agent.welcomed:
                self._busy_gpus = busy
                self._channel.send(GpusBusy(busy))

    async def _watch_owner(self) -> None:
        while seconds := self._settings.idle_seconds():
            occupied = time.time() - await presence.last_use() < seconds
            if occupied != self._occupied and self._channel and self._agent.welcomed:
                self._occupied = occupied
                self._channel.send(Occupied(occupied))
            await asyncio.sleep(PRESENCE_SECONDS)


def main(make: Callable[[], Service]) -> None:
    """All of a worker's process."""

    async def serve() -> None:
        service = make()
        os.chdir("/")
        # After an error that nobody expected, the agent cannot be trusted. The server will run its tasks again.
        asyncio.get_running_loop().set_exception_handler(lambda _, context: service.leave(context.get("exception")))
        try:
            await service.run()
        finally:
            while tree.kill():
                time.sleep(0.01)
            sweep.move_out(service.root, service.id)

    tree.become_root()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s worker: %(message)s", datefmt="%F %T")
    try:
        asyncio.run(serve())
    except JobyardError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
