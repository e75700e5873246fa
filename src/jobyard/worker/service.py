"""The running worker: joins its agent to the server, to its launchers and to the clock."""

import asyncio
import logging
import os
import signal
from contextlib import suppress

from jobyard.home.paths import Home
from jobyard.home.settings import read_settings
from jobyard.model.codec import decode_any
from jobyard.model.errands import Ask, Errand
from jobyard.model.errors import Refused
from jobyard.model.orders import GpusBusy, Hello, Order, Post, Report, WorkerKind
from jobyard.model.process import ProcessId
from jobyard.model.settings import WorkerSettings
from jobyard.model.units import MILLI
from jobyard.wire.channel import Channel
from jobyard.wire.greeting import Greeted, Refusal
from jobyard.wire.tls import Invitation
from jobyard.worker import gpus, survey, sweep
from jobyard.worker.agent import Agent
from jobyard.worker.courier import Courier
from jobyard.worker.dial import dial
from jobyard.worker.launchers import Launchers
from jobyard.worker.outbox import Outbox
from jobyard.worker.readings import boot_time

FIRST_RETRY = 0.01
LONGEST_RETRY = 0.25
LONGEST_REMOTE_RETRY = 2
DIAL_SECONDS = 10
WELCOME_SECONDS = 60
ORPHAN_SECONDS = 10  # that a worker with no cause to stay waits for an absent server
GPU_SECONDS = 2

log = logging.getLogger("jobyard.worker")


class Service:
    def __init__(self, home: Home, settings: WorkerSettings, kind: WorkerKind) -> None:
        self._home = home
        self._settings = settings
        self._kind = kind
        self._invitation = Invitation.read(settings.join) if settings.join else None
        self.id = os.urandom(6).hex()
        self.root = survey.scratch_root(settings)
        self._agent = Agent(self, Outbox(os.fsdecode(self.root)))
        post = Post(settings.host_name(), b"", b"")
        self._launchers = Launchers(self.id, self.root, post, self._on_launcher_message, self._agent.on_launcher_died)
        self._courier = Courier(sweep.folder_of(self.root, self.id)) if kind == "courier" else None
        self._channel: Channel | None = None
        self._yard: str | None = None
        self._swept: list[str] = []
        self._gpu_ids: tuple[str, ...] = ()
        self._busy_gpus: frozenset[str] = frozenset()
        self._ticker: asyncio.TimerHandle | None = None
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        """Returns when the worker has left. Raises `Refused` if the server will not have it."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGTERM:  # nohup is respected
                asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        self._swept = sweep.sweep_dead(self.root)
        self._launchers.warm_up(1 if self._courier else self._survey().offer.cpus // MILLI)
        chores = [asyncio.create_task(self._keep_connected()), asyncio.create_task(self._watch_gpus())]
        while not self._ended.done():
            done, _ = await asyncio.wait([self._ended, *chores], return_when=asyncio.FIRST_COMPLETED)
            chores = [chore for chore in chores if chore not in done]
            for each in done:
                each.result()

    # The agent's ports.

    def to_server(self, framed: bytes) -> None:
        if self._channel:
            self._channel.write(framed)

    def hang_up(self) -> None:
        if self._channel:
            self._channel.abort()

    def open_launcher(self, allocation: int) -> None:
        self._launchers.open(allocation)

    def to_launcher(self, allocation: int, message: object) -> None:
        self._launchers.send(allocation, message)

    def close_launcher(self, allocation: int) -> None:
        self._launchers.close(allocation)

    def leave(self, error: Exception | None = None) -> None:
        if not self._ended.done():
            self._ended.set_exception(error) if error else self._ended.set_result(None)

    def _on_launcher_message(self, allocation: int, message: Report | Ask) -> None:
        self._agent.on_launcher_message(allocation, message)
        self._launchers.set_reading(not self._agent.outbox.full)

    def _on_signal(self) -> None:
        if self._agent.leaving or (self._agent.idle and not self._agent.welcomed):
            self.leave()
        else:
            log.info("leaving: tasks are being stopped, to run elsewhere (a second signal ends them at once)")
            self._agent.begin_leaving()

    async def _keep_connected(self) -> None:
        pause, needed_at, complaint = FIRST_RETRY, boot_time(), ""
        while True:
            closed = asyncio.Event()
            channel = Channel(self._on_greeted, closed.set)
            try:
                async with asyncio.timeout(DIAL_SECONDS):
                    await dial(channel, self._home, self._invitation)
            except OSError as error:
                if complaint != (complaint := str(error) or "it does not answer"):
                    log.info("waiting for the server: %s", complaint)
            else:
                if await self._converse(channel, closed):
                    pause, needed_at, complaint = FIRST_RETRY, boot_time(), ""
            if self._has_cause_to_stay():
                needed_at = boot_time()
            elif boot_time() - needed_at > ORPHAN_SECONDS:
                self.leave()
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_REMOTE_RETRY if self._invitation else LONGEST_RETRY)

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
        return welcomed

    def _has_cause_to_stay(self) -> bool:
        """Those that the server started end with it, once they hold nothing; the next server starts its own."""
        if self._agent.leaving:
            return self._agent.busy
        return self._kind == "joined" or (not self._agent.idle and os.path.exists(self._home.database))

    def _on_greeted(self, body: bytearray) -> None:
        assert self._channel
        reply = decode_any(body, Greeted | Refusal)
        if isinstance(reply, Refusal):
            self.leave(Refused(reply.cause, reply.cure))
        elif self._yard not in (None, reply.yard):
            self.leave(Refused("The server's home was replaced by a new one.", "Start this worker again."))
        else:
            self._yard, self._channel.on_frame = reply.yard, self._on_order
            self._agent.connected(self._survey(), boot_time())

    def _survey(self) -> Hello:
        if self._kind == "local":  # so that `server restart` takes on new settings
            with suppress(Refused):
                settings = read_settings(self._home).worker
                settings.check()
                self._settings = settings
        offer, post = survey.offer(self._settings), self._launchers.post
        post.prolog, self._gpu_ids = os.fsencode(self._settings.prolog), offer.gpu_ids
        post.offer, post.store_bytes = offer, survey.store_bytes(self._settings, self.root)
        self._busy_gpus = gpus.held_by_others(offer.gpu_ids, self._agent.gpus_in_use) if offer.gpu_ids else frozenset()
        process = ProcessId.of(os.getpid())
        return Hello(
            self.id,
            post.host,
            self._kind,
            offer,
            survey.machine(),
            process,
            self.root,
            [],
            self._swept,
            self._busy_gpus,
        )

    def _on_order(self, body: bytearray) -> None:
        order = decode_any(body, Order | Refusal)
        if isinstance(order, Refusal):
            self.leave(Refused(order.cause, order.cure))
            return
        if isinstance(order, Errand):
            if self._courier and self._channel:
                self._courier.run(order, self._channel.write)
            return
        welcomed = self._agent.welcomed
        self._agent.on_order(order)
        self._launchers.set_reading(not self._agent.outbox.full)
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
