"""Answers clients' requests."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from jobyard.core import events, explain, jobs
from jobyard.core.events import Outcome
from jobyard.model.changes import JobForgotten, PageUploaded
from jobyard.model.codec import Text
from jobyard.model.views import Explanation, JobStatus, RunningTask
from jobyard.server import attempts, graph, linking, output, statuses, why
from jobyard.server.addresses import Target, resolve
from jobyard.server.disk import DISK_ERRORS
from jobyard.store.store import Store
from jobyard.wire import requests

if TYPE_CHECKING:
    from jobyard.server.service import Server

T = TypeVar("T")
RECALL_SECONDS = 2  # that `cancel` and `hold` wait for launchers to answer
PULSE_SECONDS = 1  # after which a follower hears from the server even if nothing has happened

ClientRequest = (
    (requests.Upload | requests.Submit | requests.Check | requests.Steer | requests.Forget | requests.ForgetOld)
    | (requests.Status | requests.Wait | requests.Jobs | requests.Tasks | requests.Attempts | requests.Output)
    | (requests.Why | requests.Recollect | requests.Hosts | requests.SteerHost)
    | (requests.Inherit | requests.Precedents | requests.Parents)
    | (requests.Invite | requests.Revoke | requests.Configure | requests.Stop)
)


class Desk:
    def __init__(self, server: "Server") -> None:
        self._server = server
        self._pump = server.pump
        self._disk = server.disk

    async def answer(self, request: ClientRequest, upload: str) -> object:
        pump, server = self._pump, self._server
        match request:
            case requests.Upload(page):
                return await pump.request(Outcome([PageUploaded(upload, page)]), new_work=True)
            case requests.Submit(id, spec):
                linked = any(step.after for step in spec.steps)
                event = partial(linking.submission, spec, upload) if linked else events.Submitted(spec, upload)
                return await pump.request(event, id, new_work=True)
            case requests.Inherit(address, start):
                return await self._disk(partial(linking.inheritance, address, start))
            case requests.Precedents(recipes):
                return await self._disk(
                    lambda store: [store.cache.precedent(each, after_temps=True) for each in recipes]
                )
            case requests.Parents(address):
                return await self._read(address, graph.parents)
            case requests.Check(policy):
                return list(filter(None, [jobs.unmet_by_policy(pump.core.yard, policy)]))
            case requests.Steer():
                return await self._steer(request)
            case requests.Forget(id, address):
                return await self._forget(partial(_forgetting, address), id)
            case requests.ForgetOld(id, seconds):
                return await self._forget(partial(self._forgetting_before, pump.now() - seconds), id)
            case requests.Status(address):
                return await self._status(address)
            case requests.Wait(address):
                return await self._wait(address)
            case requests.Jobs(ended, before, limit):
                return await self._disk(partial(_jobs, ended, before or 2**62, limit))
            case requests.Tasks(address, state, cursor):
                return await self._read(address, lambda store, target: statuses.tasks(store, target, state, cursor))
            case requests.Attempts(address, cursor):
                return await self._read(address, lambda store, target: attempts.attempts(store, target, cursor))
            case requests.Output():
                return await self._output(request)
            case requests.Why(address):
                return await self._why(address)
            case requests.Recollect(address, number):
                return await self._read(address, lambda store, target: attempts.recollect(store, target, number))
            case requests.Hosts():
                return [explain.host_info(pump.core.yard, host) for _, host in sorted(pump.core.yard.hosts.items())]
            case requests.SteerHost(id, action, name):
                return await pump.request(events.HostSteered(action, name), id)
            # These take several steps, and must not be left half done if their client goes away.
            case requests.Invite(name):
                return await asyncio.shield(server.gate.invite(name))
            case requests.Revoke(id, name):
                return await asyncio.shield(server.gate.revoke(name, id))
            case requests.Configure(settings):
                return await asyncio.shield(server.configure(settings))
            case requests.Stop(force):
                return await asyncio.shield(server.stop(force))

    async def _read(self, address: str, query: Callable[[Store, Target], T]) -> T:
        return await self._disk(lambda store: query(store, resolve(store, address)))

    async def _status(self, address: str) -> JobStatus:
        status = await self._read(address, statuses.status)
        status.running = await self._running(address) if status.counts["running"] else []
        return status

    async def _running(self, address: str) -> list[RunningTask]:
        job, part = await self._read(address, lambda _, target: (target.id, None if target.whole else target.parts[0]))
        running = statuses.running_now(self._pump.core.yard, job, part)
        return await self._read(address, lambda store, _: statuses.named(store, running))

    async def _wait(self, address: str) -> JobStatus:
        job = _job_in(address)
        with self._server.watchers.on(job) as changed:
            while not (status := await self._read(address, statuses.status)).settled:
                # With nothing running, it may wait for another job, and not be touched when that is held.
                await _set_within(changed, None if status.counts["running"] else PULSE_SECONDS)
                while "." not in address and (live := self._pump.core.yard.jobs.get(job)) and live.stored.active:
                    changed.clear()  # the core has spared the store a question
                    await changed.wait()
                changed.clear()
        return status

    async def _output(self, request: requests.Output) -> requests.OutputPage:
        with self._server.watchers.on(_job_in(request.address)) as changed:
            page, more = await self._read(request.address, lambda store, target: output.read(store, target, request))
            if page.pieces or more or page.cursor is None or page.status.counts != request.seen:
                return page
            request.cursor = page.cursor
            quiet = not await _set_within(changed, PULSE_SECONDS)
        page, _ = await self._read(request.address, lambda store, target: output.read(store, target, request))
        if page.status.counts["running"] and (quiet or page.status.total == 1):
            page.status.running = await self._running(request.address)
        return page

    async def _why(self, address: str) -> Explanation:
        selection = await self._read(address, lambda _, target: target.selection())
        yard = self._pump.core.yard
        delays = explain.delays(yard, selection)
        most_memory = max((host.offer.mem for host in yard.hosts.values()), default=0)
        return await self._read(address, lambda store, target: why.explain(store, target, delays, most_memory))

    async def _steer(self, request: requests.Steer) -> int:
        def event(store: Store) -> events.Steered:
            target = resolve(store, request.address)
            steered = events.Steered(
                request.action, store.reader.job_state(target.id), target.selection(), request.amendment
            )
            if request.action == "retry":
                steered.surroundings = linking.for_retry(store, target, steered.job)
            return steered

        affected, job = await self._pump.request(event, request.id), _job_in(request.address)
        await self._server.watchers.until(lambda: not explain.recalling(self._pump.core.yard, job), RECALL_SECONDS, job)
        return affected

    async def _forget(self, event: Callable[[Store], events.Event | Outcome], command: str) -> int:
        forgotten = await self._pump.request(event, command)
        await asyncio.shield(self.purge())
        return forgotten

    async def purge(self) -> None:
        """What a full disk leaves undone is taken up by the next."""
        with suppress(*DISK_ERRORS):
            while await self._disk(lambda store: store.writer.purge()):
                pass

    def _forgetting_before(self, time: float, store: Store) -> Outcome:
        old = [job for job in store.reader.jobs_ended_before(time) if job not in self._pump.core.yard.jobs]
        return Outcome([JobForgotten(job) for job in old], answer=len(old))


async def _set_within(event: asyncio.Event, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def _job_in(address: str) -> int:
    """Clients give `last` only to learn which job it is."""
    id = address.partition(".")[0]
    return int(id) if id.isdecimal() else 0


def _forgetting(address: Text, store: Store) -> events.Forgot:
    target = resolve(store, address)
    return events.Forgot(target.id, None if target.whole else target.selection())


def _jobs(ended: bool, before: int, limit: int, store: Store) -> list[JobStatus]:
    return [statuses.status(store, resolve(store, str(id))) for id in store.reader.job_ids(ended, before, limit)]
