"""The running server: its parts, its start and its end."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

import msgspec

from jobyard.core.events import Closing, LeaseSet, Outcome
from jobyard.core.state import Worker
from jobyard.home import owner
from jobyard.home.paths import Home, unusable
from jobyard.home.settings import read_settings, remember
from jobyard.model.changes import UploadAbandoned
from jobyard.model.codec import Text
from jobyard.model.errors import Refused
from jobyard.model.process import ProcessId
from jobyard.model.settings import ServerSettings, Settings
from jobyard.model.views.work import ServerInfo
from jobyard.server.access.gate import Gate
from jobyard.server.access.storage import StorageQuota
from jobyard.server.connections import Connection
from jobyard.server.disk import Disk
from jobyard.server.executors import ExecutorWatch
from jobyard.server.peers.links import Peers
from jobyard.server.pools.driver import PoolDriver
from jobyard.server.pools.succession import Succession, terms_of, what_a_pool_needs
from jobyard.server.pump import Pump
from jobyard.server.views.backlog import Backlog
from jobyard.server.views.cpu_use import CpuUse
from jobyard.server.visits import request_shape
from jobyard.server.watchers import Watchers
from jobyard.server.workers.census import Census
from jobyard.server.workers.couriers import Summoner
from jobyard.server.workers.local import LocalWorkers
from jobyard.server.workers.relay import Relay
from jobyard.server.workers.salvage import Salvage

LOCAL_WORKER_SECONDS = 20
RETURN_SECONDS = 2  # for a worker that has outlived the last server to come back
STOP_SECONDS = 10  # beyond the tasks' grace
HOUSEKEEPING_SECONDS = 10

log = logging.getLogger("jobyard.server")


class Server:
    def __init__(self, home: Home, me: owner.Owner) -> None:
        self.home = home
        self._me = me
        settings = _checked_settings(home)
        self.disk = Disk(home)
        reader = self.disk.store.reader
        self.yard_id = reader.yard_id()
        self.pump = Pump(self.disk, lease=0)
        self.gate = Gate(home, self.pump, reader.credentials())
        self.relay = Relay(self.pump, self.disk, summon_courier=lambda: self.local_workers.review())
        self.salvage = Salvage(home, self.yard_id, self.pump)
        self.local_workers: LocalWorkers = LocalWorkers(home, self.pump, self.relay, self.salvage, settings)
        self.watchers = Watchers()
        self.backlog = Backlog()
        self.watchers.listeners.append(self.backlog.note_changes)
        self.executors = ExecutorWatch(self.pump, self.disk)
        self.cpu_use = CpuUse(self.pump)
        self.census = Census()
        self.storage = StorageQuota(self)
        self.pools = PoolDriver(self)
        self.peers = Peers(self)
        self.summoner = Summoner(self.pump, self.census)
        self.succession = Succession(self, me.job)
        request_shape()  # now, rather than while a client waits
        self.ready = asyncio.Event()
        self.forgetting = asyncio.Lock()  # a step is forgotten in several commits, between which no retry may come
        self.stopped = False
        self._ended = asyncio.Event()
        self._configuring = asyncio.Lock()
        self._listener: asyncio.Server | None = None
        for upload in reader.open_uploads():
            self.pump.post(Outcome([UploadAbandoned(upload)]))

    async def run(self, changed: dict[str, str | bool], on_ready: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGUSR2):  # Grid Engine warns with the second
            loop.add_signal_handler(number, self._ended.set)
        loop.add_signal_handler(signal.SIGUSR1, lambda: None)  # and with this, of a suspension
        self.pump.on_reload = self._on_reload
        self.local_workers.on_trouble = lambda: self.watchers.committed(set())
        self.pump.on_absence = self.local_workers.watch
        self.pump.on_commit = self.watchers.committed
        async with asyncio.TaskGroup() as group:
            chores = [group.create_task(self.pump.run())]
            await self._apply(changed)
            self.pump.on_commit = self._on_commit
            await self.salvage.collect()
            await self._listen_locally()
            self._on_reload()
            self.gate.remove_strangers()
            await self._await_local_worker()
            self.executors.watch_all()
            self.ready.set()
            on_ready()
            lasting = (self._keep_house(), self.succession.keep_place(), self.summoner.run(), self.salvage.keep_watch())
            chores += map(group.create_task, lasting)
            await self._ended.wait()
            self.succession.no_crash()
            self.gate.close()
            for chore in chores:
                chore.cancel()

    @property
    def settings(self) -> ServerSettings:
        return self.local_workers.settings.server

    def info(self) -> ServerInfo:
        process, listen, succession = self._me.process, self.settings.listen, self.succession
        info = ServerInfo(True, Text(self.home.path), process.pid, process.host)
        if self.gate.address:
            info.listen = f"{listen.rpartition(':')[0]}:{self.gate.address[1]}"
        if succession.server_jobs:
            info.pool = succession.server_jobs.pool.name
            info.engine_job, info.successor = succession.own_id, succession.successor_id
        return info

    async def configure(self, changed: dict[str, str | bool]) -> ServerInfo:
        async with self._configuring:
            if changed:
                await self._apply(changed)
                await self._await_local_worker()
            await self.succession.take_place()
        return self.info()

    async def vacate(self, job: str) -> int:
        """If this server runs in that job."""
        async with self._configuring:
            if job == self._me.job:
                await self.succession.take_place()
                await self.make_way()
        return 0

    async def make_way(self) -> None:
        """Does not return. Whoever waits for an answer will ask the next server."""
        log.info("making way for the next server")
        self._ended.set()
        await asyncio.Future()

    async def stop(self, force: bool) -> int:
        yard = self.pump.core.yard
        own = [worker.stored.process for worker in yard.own_workers if not worker.stored.origin]
        grace = max((batch.limits.grace for batch in yard.batches.values()), default=0)
        await self.pump.request(Closing(force))
        self.local_workers.closing = True
        async with self._configuring:
            await self.succession.end()
            await self._wind_down(own + self.local_workers.end_latecomers(own), grace + STOP_SECONDS)
        return 0

    async def _wind_down(self, own: list[ProcessId], seconds: float) -> None:
        def settled() -> bool:
            yard = self.pump.core.yard
            expected = any(worker.connected or worker.stored.watched for worker in yard.own_workers)
            return not (expected or any(worker.connected and worker.slots for worker in yard.workers.values()))

        await self.watchers.until(settled, seconds)
        await self.pools.wind_down()
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                while any(process.alive() for process in own):
                    await asyncio.sleep(0.005)
        self.stopped = True
        asyncio.get_running_loop().call_later(0.001, self._ended.set)  # once the answer is on its way

    async def _apply(self, changed: dict[str, str | bool]) -> None:
        """Settings are remembered only once they have worked."""
        present = self.local_workers.settings
        changed = changed | what_a_pool_needs(_amended(present.server, changed), changed)
        settings = _amended(present.server, changed)
        settings.user_storage_bytes()
        lease, address = settings.lease_seconds(), settings.address()
        if "in-pool" in changed:
            terms_of(settings.in_pool, self.pump.core.yard)
        await self.pump.request(LeaseSet(lease))
        await self._listen(address, any_port_will_do=bool(self._me.job) and "listen" not in changed)
        if address and self.gate.address and not address[1]:  # invitations name the port, so it must stay
            changed = changed | {"listen": f"{settings.listen.rpartition(':')[0]}:{self.gate.address[1]}"}
            settings = _amended(settings, changed)
        try:
            await self.gate.keep_own_invitations()
            if "in-pool" in changed:
                await self.succession.arrange(settings.in_pool)
            if settings != present.server:
                remember(self.home, changed)
        except OSError as error:
            raise unusable(self.home.path, error) from None
        self.local_workers.settings = Settings(settings, present.worker)

    async def _listen(self, address: tuple[str, int] | None, any_port_will_do: bool) -> None:
        try:
            await self.gate.listen(address, lambda: Connection(self, via="tls").channel)
        except Refused:
            if not (address and any_port_will_do):
                raise
            await self._listen((address[0], 0), any_port_will_do=False)

    async def _await_local_worker(self) -> None:
        """It counts as known from the start; and one that is turned off is not shown as if it were on."""
        local_workers, wanted = self.local_workers, self.settings.local_worker
        local_workers.review()

        def local() -> list[Worker]:
            return [worker for worker in self.pump.core.yard.own_workers if worker.stored.kind == "local"]

        if not wanted:
            await self.watchers.until(lambda: all(worker.stored.leaving for worker in local()), RETURN_SECONDS)
            return
        await self.watchers.until(
            lambda: self.pump.failed_at or all(worker.connected for worker in local()), RETURN_SECONDS
        )
        await self.watchers.until(
            lambda: self.pump.failed_at or local_workers.troubles or local_workers.local_host_served,
            LOCAL_WORKER_SECONDS,
        )

    async def _listen_locally(self) -> None:
        if self._listener:
            self._listener.close()
        os.makedirs(os.path.dirname(self._me.socket), 0o700, exist_ok=True)
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_unix_server(
            lambda: Connection(self, via="socket").channel, self._me.socket, backlog=socket.SOMAXCONN
        )

    def _on_commit(self, jobs: set[int]) -> None:
        self.watchers.committed(jobs)
        self.cpu_use.note_change()
        self.census.update(self.pump.core.yard, jobs)
        self.summoner.review()
        self.relay.review()
        self.local_workers.review()
        self.pools.review()

    def _on_reload(self) -> None:
        self.local_workers.watch_absent()
        self.census.retake(self.pump.core.yard)
        self.peers.resume()
        self.summoner.review()
        self.pools.review()
        self.watchers.committed(set())
        if self.local_workers.closing and not self.pump.core.yard.closing:
            asyncio.get_running_loop().call_later(0.1, self.pump.post, Closing(force=True))

    async def _keep_house(self) -> None:
        """Cleaners of /tmp remove old sockets, and users remove whole homes."""
        await self.disk.purge()
        while True:
            await asyncio.sleep(HOUSEKEEPING_SECONDS)
            try:
                os.utime(self._me.socket)
            except OSError:
                await self._listen_locally()
            with suppress(Refused):
                if owner.read_owner(self.home) != self._me:
                    log.error("ending, since %s no longer names this server", self.home.owner)
                    self._ended.set()


def _amended(settings: ServerSettings, changed: dict[str, str | bool]) -> ServerSettings:
    return msgspec.convert(msgspec.to_builtins(settings) | changed, ServerSettings)


def _checked_settings(home: Home) -> Settings:
    settings = read_settings(home)
    try:
        settings.check()
    except Refused as refusal:
        raise Refused(f"{home.settings} cannot be used: {refusal.cause}", "Mend that file, or delete it.") from None
    return settings
