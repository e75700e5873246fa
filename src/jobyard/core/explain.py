"""Says what unfinished tasks wait for, and how hosts stand. Changes nothing."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from jobyard.core import claims, edges
from jobyard.core.eligibility import (
    asked,
    could_ever,
    in_service,
    matching_hosts,
    nearest_fit,
    offered,
    probations,
    unmet,
)
from jobyard.core.events import Selection
from jobyard.core.placement import room_on
from jobyard.core.state import Edge, Needs, Slot, Step, Worker, Yard
from jobyard.model.ranges import Ranges
from jobyard.model.stored import WHOLE_HOST, Host
from jobyard.model.tasks import History, Standing, State
from jobyard.model.units import MILLI, show_duration, show_milli
from jobyard.model.views import HostInfo

_DOINGS = {"work": "being checked and published", "notice": "sending notices", "tidy": "deleting temps"}
_SHOWN = 3  # of a list that may be long


class Reason(Struct, frozen=True):
    state: State
    cause: str
    summary: str
    details: tuple[str, ...] = ()
    next: tuple[str, ...] = ()  # commands, in which {} stands for the address asked about


class Delay(Struct):
    reason: Reason
    count: int
    step: int
    example: int  # a position
    upstreams: set[int] = set()  # steps, whose names end the summary


def delays(yard: Yard, selection: Selection) -> list[Delay]:
    found: dict[Reason, Delay] = {}
    for step in (yard.steps[id] for id in selection if id in yard.steps):
        known: dict[object, Reason] = {}  # piles can be many, and most wait for the same thing
        for standing, pile in step.piles.items():
            if (tasks := pile & selection[step.id]) and (step.stored.role == "work" or not standing.history.idle):
                reason = _reason(yard, step, standing, known)
                delay = found.setdefault(reason, Delay(reason, 0, step.id, tasks.bounds[0]))
                delay.count += len(tasks)
                if reason.cause == "dependency":
                    delay.upstreams.update(edge.link.upstream for edge in _unmet_edges(yard, step, tasks))
    return list(found.values())


def _reason(yard: Yard, step: Step, standing: Standing, known: dict[object, Reason]) -> Reason:
    history = standing.history
    if standing.state == "held":
        return Reason("held", "held", history.note, next=("jobyard release {}", "jobyard cancel {}"))
    if standing.state == "running":
        return _running(yard, yard.batches[standing.batch].slot, standing)
    if history.blocked:
        return known.get("blocked") or known.setdefault("blocked", _blocked(yard, step))
    if history.dormant:
        summary = "cached, but their temps are gone: they run again only if a later step must"
        return Reason("waiting", "dormant", summary)
    if leader := claims.running_twin(yard, history):
        summary = f"identical tasks of job {leader.stored.job} are running, and will serve for these"
        return Reason("waiting", "twin", summary)
    if claims.pending_notice(step):
        return Reason("waiting", "courier", "waiting for the courier to clear up after the job's last ending")
    if step.policy.start > yard.now and not history.candidate:
        summary = f"its --start time is {show_duration(step.policy.start - yard.now)} away"
        return Reason("waiting", "start-time", summary, next=("jobyard alter {} --start 0",))
    if history.not_before > yard.now:
        return Reason("waiting", "back-off", "backing off after an ending in --requeue-on")
    key = (claims.needs_of(step, history), history.failed_on)
    return known.get(key) or known.setdefault(key, _waiting(yard, step, key[0], history))


def _blocked(yard: Yard, step: Step) -> Reason:
    others = sorted({edge.link.upstream_job for edge in _unmet_edges(yard, step, step.pending)} - {step.stored.job})
    return Reason("waiting", "dependency", "waiting for", next=tuple(f"jobyard why {job}" for job in others[:_SHOWN]))


def _unmet_edges(yard: Yard, step: Step, tasks: Ranges) -> list[Edge]:
    paired = (edge for edge in step.paired_edges if edges.held_back(yard, edge, tasks))
    return [*step.gates, *paired]


def _running(yard: Yard, slot: Slot, standing: Standing) -> Reason:
    worker = slot.worker
    if not worker.connected:
        lease = worker.stored.lease
        fate = "are held" if slot.step.policy.no_rerun else "run elsewhere"
        details = (f"They {fate} if it stays silent past its lease of {show_duration(lease)}.",) if lease else ()
        return Reason("running", "unreachable", f"on {worker.host.name}, which is out of reach", details)
    if standing.intent and standing.intent.stop:
        return Reason(
            "running", "stopping", f"being stopped, with up to {show_duration(slot.step.policy.grace)} to end"
        )
    return Reason("running", "running", _DOINGS[slot.step.stored.role] if worker.is_courier else "running")


def _waiting(yard: Yard, step: Step, needs: Needs, history: History) -> Reason:
    if needs.courier:
        return Reason("waiting", "courier", "waiting for the courier on the submitter's host")
    if (limit := step.policy.max_running) and step.share >= limit:
        cure = f"jobyard alter {{}} --max-running {2 * limit}"
        return Reason("waiting", "max-running", f"--max-running {limit} is reached", next=(cure,))
    if not yard.hosts:
        starts = ("jobyard worker", "jobyard server start --local-worker")
        return Reason("waiting", "hosts", "no worker has joined yet", next=starts)
    if lack := unmet(yard, needs):
        return Reason("waiting", "hosts", lack, next=("jobyard host list", *_asking_less(yard, needs)))
    serving = [worker for worker in yard.workers.values() if worker.connected and in_service(worker, needs)]
    trusted = [worker for worker in serving if not probations(step, worker.host)]
    if not trusted:
        hosts = [host for host in yard.hosts.values() if could_ever(needs, host.name, host.offer)][:_SHOWN]
        views = [host_info(yard, host) for host in hosts]
        details = tuple(f"{view.name} is {_state_for(view)}" for view in views)
        cures = tuple(f"jobyard host resume {view.name}" for view in views if view.state != "unreachable")
        return Reason(
            "waiting", "hosts", "no host that could run them is available", details, cures or ("jobyard worker",)
        )
    return _short_of_room(yard, step, needs, history, trusted)


def _asking_less(yard: Yard, needs: Needs) -> list[str]:
    """The command that makes the tasks fit the nearest host, if that has some of all that they need."""
    rooms = matching_hosts(yard, needs)
    lacks = nearest_fit(needs, rooms)[1] if rooms else {}
    if not (lacks and all(lacks.values())):
        return []
    options = [f"--{kind} {show_milli(lacks[kind])}" for kind in ("cpus", "gpus") if kind in lacks]
    if "mem" in lacks:
        options.append(f"--mem {lacks['mem'] >> 20}M")  # rounded down, or it would not fit either
    if any(name in lacks for name, _ in needs.resources.named):  # `alter` replaces them all
        options += [f"--resource {name}={lacks.get(name, amount)}" for name, amount in needs.resources.named]
    return [f"jobyard alter {{}} {' '.join(options)}"]


def _going_first(yard: Yard, step: Step) -> str:
    rivals = [line[0].step for line in yard.contenders.values()]
    rivals += [slot.step for worker in yard.workers.values() for slot in worker.slots.values()]
    return f"jobyard alter {{}} --priority {max(each.policy.priority for each in [step, *rivals]) + 1}"


def _state_for(view: HostInfo) -> str:
    return (
        "on probation, after a run of failures"
        if view.state == "up" and not view.reason
        else f"{view.state}: {view.reason}"
    )


def _short_of_room(yard: Yard, step: Step, needs: Needs, history: History, trusted: list[Worker]) -> Reason:
    fresh = [worker for worker in trusted if worker.host.name not in history.failed_on] or trusted
    nearest, lacks = nearest_fit(needs, {worker.host.name: room_on(worker) for worker in fresh})
    if not lacks:
        summary = "room is being kept for a job of higher priority, or a host that is out of reach is preferred"
        return Reason("waiting", "priority", summary, next=(_going_first(yard, step),))
    details = []
    holders = Counter(slot.allocation.job for worker in fresh for slot in worker.slots.values())
    if holders:
        shares = (f"job {job} ({count:,} running)" for job, count in holders.most_common(_SHOWN))
        details.append(f"In use by {', '.join(shares)}.")
    if "gpus" in lacks and (outside := [f"{w.host.name}:{card}" for w in fresh for card in sorted(w.busy_gpus)]):
        details.append(f"Processes outside Jobyard hold GPU {', '.join(outside[:_SHOWN])}.")
    if len(fresh) < len(trusted):
        details.append(f"They avoid {', '.join(history.failed_on[:_SHOWN])}, where they failed.")
    summary = f"each asks for {asked(needs, lacks)}; the nearest host, {nearest}, has {offered(lacks)} free"
    cures = (_going_first(yard, step),) if holders.keys() - {step.stored.job} else ()
    return Reason("waiting", "resources", summary, tuple(details), cures)


def host_info(yard: Yard, host: Host) -> HostInfo:
    workers = yard.workers_on.get(host.name, {})
    used = [slot.allocation.resources for worker in workers for slot in worker.slots.values()]
    info = HostInfo(
        host.name,
        "up",
        reason="",
        cpus=host.offer.cpus / MILLI,
        cpus_used=sum(each.cpus for each in used) / MILLI,
        mem_bytes=host.offer.mem,
        mem_bytes_used=sum(each.mem for each in used),
        gpu_ids=host.offer.gpu_ids,
        gpus_used=sum(each.gpus for each in used) / MILLI,
        resources=dict(host.offer.named),
        labels=dict(host.offer.labels),
    )
    quarantined = "; ".join(_quarantines(yard, host))
    if not any(worker.connected for worker in workers):
        absence = "its worker is not connected" if workers else host.absence
        info.state, info.reason = "unreachable", f"{absence}; quarantined: {quarantined}" if quarantined else absence
    elif host.draining or all(worker.stored.leaving for worker in workers):
        info.state, info.reason = "draining", "drained by the user" if host.draining else "its worker is leaving"
    else:
        info.state, info.reason = "quarantined" if WHOLE_HOST in host.quarantines else "up", quarantined
    return info


def _quarantines(yard: Yard, host: Host) -> Iterator[str]:
    for queue, quarantine in host.quarantines.items():
        wait = quarantine.probation.until - yard.now
        trial = f"next trial in {show_duration(wait)}" if wait > 0 else "the next task is a trial"
        yield f"{f'quarantined for queue {queue}: ' if queue else ''}{quarantine.reason} ({trial})"


def recalling(yard: Yard, job: int) -> bool:
    """Whether a launcher that can be reached has yet to answer a recall, by a stop or by giving tasks back."""
    for slot in (slot for step in yard.steps_of(job) for slot in step.slots.values()) if job in yard.jobs else ():
        asked_for = [each for batch in slot.batches.values() for each in batch.piles if each.intent]
        stops = any(each.intent and each.intent.stop for each in asked_for)
        if slot.worker.connected and (stops or sum(len(slot.step.piles[each]) for each in asked_for) > 1):
            return True
    return False
