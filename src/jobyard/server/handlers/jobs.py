"""Submitting, steering and forgetting jobs."""

import asyncio
from contextlib import closing, nullcontext
from functools import partial
from itertools import islice

from msgspec.structs import replace

from jobyard.core import events
from jobyard.core.events import Outcome
from jobyard.core.state import Yard
from jobyard.core.tasks import admission
from jobyard.core.views import explain
from jobyard.model.changes import PageUploaded
from jobyard.model.errors import Refused
from jobyard.model.ranges import Ranges, everything
from jobyard.model.sharing import OWNER
from jobyard.model.stored import Job
from jobyard.server import linking
from jobyard.server.access import vetting
from jobyard.server.addresses import Part, Target
from jobyard.server.admission import admit
from jobyard.server.visits import Visit, answers, job_in
from jobyard.store.cache import owned
from jobyard.store.store import Store
from jobyard.wire import requests

RECALL_SECONDS = 2  # that `cancel` and `hold` wait for launchers to answer
FORGOTTEN_JOBS, FORGOTTEN_ATTEMPTS = 200, 2000  # in one commit


@answers(requests.Upload, for_users=True)
async def upload(visit: Visit, request: requests.Upload) -> int:
    visit.note_upload(request.page)
    return await visit.server.pump.request(Outcome([PageUploaded(visit.upload, request.page)]), new_work=True)


@answers(requests.Submit, for_users=True)
async def submit(visit: Visit, request: requests.Submit) -> int:
    return await admit(visit, request.spec, request.id)


@answers(requests.Inherit, for_users=True)
async def inherit(visit: Visit, request: requests.Inherit) -> object:
    return await visit.server.disk(partial(linking.inheritance, request.address, request.start, visit.user))


@answers(requests.Precedents, for_users=True)
async def precedents(visit: Visit, request: requests.Precedents) -> object:
    return await visit.server.disk(
        lambda store: [store.cache.precedent(owned(each, visit.user), after_temps=True) for each in request.recipes]
    )


@answers(requests.Check, for_users=True)
async def check(visit: Visit, request: requests.Check) -> list[str]:
    vetting.vet_policy(request.policy)
    try:
        policy = admission.admit(visit.yard, visit.user, replace(request.policy, wait_for_hosts=True), "it cannot run")
    except Refused as refusal:
        return [refusal.cause[0].lower() + refusal.cause[1:].rstrip(".")]
    return list(filter(None, [admission.unmet_by_policy(visit.yard, policy, visit.user)]))


@answers(requests.Steer, for_users=True)
async def steer(visit: Visit, request: requests.Steer) -> int:
    def event(store: Store) -> events.Steered:
        target = visit.resolve(store, request.address)
        steered = events.Steered(
            request.action, store.reader.job_state(target.id), target.selection(), request.amendment
        )
        if request.action == "cancel" and target.whole and target.steps[0].open:
            steered.selection = {target.steps[0].id: everything()}  # also the tasks that it has yet to gain
        if request.action == "retry":
            if store.reader.spec(target.job.first_step).spec.client:
                raise Refused(
                    f"Job {target.id} is an executor's, whose calls have had their answers.",
                    "Submit the calls again, or give the executor retries=.",
                )
            steered.surroundings = linking.for_retry(store, target, steered.job)
            for state in (steered.job, *steered.surroundings.jobs):
                _renew_account(visit.yard, state.job, accounts)
        return steered

    accounts = visit.server.gate.accounts() if request.action == "retry" else {}
    if visit.user != OWNER:
        vetting.vet_policy(request.amendment.values)
    async with visit.server.forgetting if request.action == "retry" else nullcontext():
        affected, job = await visit.server.pump.request(event, request.id), job_in(request.address)
    await visit.server.watchers.until(lambda: not explain.recalling(visit.yard, job), RECALL_SECONDS, job)
    return affected


def _renew_account(yard: Yard, job: Job, accounts: dict[str, str]) -> None:
    """A job may outlast the invitation with which it was submitted, but not keep the account that it granted."""
    if job.user == OWNER or job.user in yard.peers:
        return
    if job.user not in accounts:
        raise Refused(
            f"Job {job.id} is {job.user}'s, whose invitation has been revoked.",
            f"First: jobyard invite user {job.user}",
        )
    if job.account != accounts[job.user] and job.id in yard.jobs:
        raise Refused(
            f"Job {job.id} has yet to end under the account of an earlier invitation.", f"First: jobyard wait {job.id}"
        )
    job.account = accounts[job.user]


@answers(requests.Forget, for_users=True)
async def forget(visit: Visit, request: requests.Forget) -> int:
    def first_slice(store: Store) -> events.Forgot:
        target = visit.resolve(store, request.address)
        if target.whole:
            return events.Forgot([target.id])
        [part] = target.parts
        return events.Forgot([target.id], {part.step.id: Ranges.between(part.start, _slice_stop(store, part))})

    def is_large(store: Store, target: Target) -> bool:
        return _slice_stop(store, target.parts[0]) < target.parts[0].stop

    async def all_slices() -> int:
        async with visit.server.forgetting:
            while "." in request.address and await visit.read(request.address, is_large):
                await visit.server.pump.request(first_slice)
            forgotten = await visit.server.pump.request(first_slice, request.id)
        await visit.server.disk.purge()
        return forgotten

    return await asyncio.shield(all_slices())


def _slice_stop(store: Store, part: Part) -> int:
    return min(store.archive.reach(part.step.id, part.start, FORGOTTEN_ATTEMPTS) or part.stop, part.stop)


@answers(requests.ForgetOld, for_users=True)
async def forget_old(visit: Visit, request: requests.ForgetOld) -> int:
    before = visit.server.pump.now() - request.seconds

    def first_slice(store: Store) -> events.Forgot:
        with closing(store.reader.jobs_ended_before(before, visit.only)) as ended:
            old = list(islice((job for job in ended if job not in visit.yard.jobs), FORGOTTEN_JOBS))
        return events.Forgot(old)

    async def all_slices() -> int:
        total = 0
        while forgotten := await visit.server.pump.request(first_slice, f"{request.id}/{total}"):
            total += forgotten
        await visit.server.disk.purge()
        return total

    return await asyncio.shield(all_slices())
