"""Holds what was committed and what ran against the rules of sharing, with none of the core's books."""

from collections import Counter, defaultdict

from jobyard.model.changes import AllocationRemoved, Found, ReservationSpent, Withdrawn
from jobyard.model.orders import Allocation
from jobyard.model.sharing import OWNER, Queue, Reservation, service_variable
from jobyard.model.spec import DEFAULT_QUEUE
from jobyard.model.stored import Copy, Span
from tests.simulator.promises import require

CLEARING_SECONDS = 3.1  # that short tasks are given to end by themselves, once a reservation has begun


def overdrawn(offer, allocations):
    """The resources of which these allocations hold more than there is."""
    left = Counter({"cpus": offer.cpus, "mem": offer.mem, **dict(offer.named), **dict.fromkeys(offer.gpu_ids, 1000)})
    for allocation in allocations:
        held = allocation.resources
        left.subtract({"cpus": held.cpus, "mem": held.mem, **dict(held.named)})
        left.subtract(dict.fromkeys(allocation.gpu_ids, min(held.gpus, 1000)))
    return [name for name, amount in left.items() if amount < 0]


def _uses(allocation, names):
    return any(name in allocation.gpu_ids or allocation.resources.amounts().get(name) for name in names)


def _is_within(queue, allocations):
    limits = {"cpus": queue.max_cpus_per_user, "gpus": queue.max_gpus_per_user}
    asked = {kind: [each.resources.amounts()[kind] for each in allocations] for kind in limits}
    return all(most is None or not asked[kind][-1] or sum(asked[kind]) <= most for kind, most in limits.items())


class Warden:
    def __init__(self, workers, steps, policies):
        self._workers, self._steps, self._policies = workers, steps, policies
        self.allocations = {}  # as committed, by id
        self._queues = defaultdict(list)  # all the terms that each has had
        self._reservations = {}
        self._batches = set()
        self._running = {}  # the standings of tasks
        self._trespassing = {}  # since when, by worker
        self._endpoints = defaultdict(set)  # all that instances have announced, by the service's variable

    # What happens on the hosts.

    def began(self, execution):
        host, job = execution.worker.host, self._steps[execution.order.step].job
        invited = host.user == OWNER and host.kind != "courier"
        trusted = invited and (job.user in host.trust or (host.switches and job.account))
        require(host.user == job.user or trusted, "a worker runs only the tasks of users whom it serves", execution)
        for name in () if host.kind == "courier" else set.intersection(*self._needs_of(execution.order.step)):
            given = execution.variables.get(variable := service_variable(name))
            require(given in self._endpoints[variable], "a dependant is told where its service is", execution, given)

    def announced(self, execution, endpoint):
        self._endpoints[service_variable(self._steps[execution.order.step].job.name)].add(endpoint)

    def check_company(self, execution, others):
        """Of one that starts, or wakes."""
        if execution.worker.host.kind == "courier" or not (party := self._only_party(execution.order.step)):
            return
        if terms := self._queues.get(party[1]):
            at_work = (each for each in others if each.worker.host.kind != "courier")
            held = [each.allocation for each in (*at_work, execution) if self._only_party(each.order.step) == party]
            require(
                any(not queue or _is_within(queue, held) for queue in terms), "a user's limits hold", execution, held
            )

    # What happens in the server.

    def committed(self, changes, decided_at):
        adopting = any(isinstance(change, Found) for change in changes)
        for change in changes:
            match change:
                case Queue():
                    self._queues[change.name].append(change)
                case Withdrawn(Queue(name)):
                    self._queues[name].append(Queue(name) if name == DEFAULT_QUEUE else None)
                case Reservation() if change.id not in self._reservations:
                    self._reservations[change.id] = change
                case ReservationSpent():
                    self._check_spent(change.reservation)
                case Allocation():
                    self.allocations[change.id] = change
                    if not adopting:
                        self._check_hand_out(change, decided_at)
                case Copy():
                    self._batches.add(change.batch)
                case AllocationRemoved():
                    del self.allocations[change.id]
                case Span(step, tasks, standing) if standing.state == "running":
                    self._running |= {(step, position): standing for position in tasks}
                    if standing.batch not in self._batches and not adopting:
                        self._check_hand_out(self.allocations[standing.allocation], decided_at)
                    self._batches.add(standing.batch)
                case Span(step, tasks):
                    for position in tasks:
                        self._running.pop((step, position), None)

    def check_windows(self, now):
        """Call when the core has caught up with the time. Whatever stands in a reservation's way is being stopped."""
        if not self._reservations:
            return
        staying = {each.allocation for each in self._running.values() if not (each.intent and each.intent.stop)}
        outside = [each for id, each in self.allocations.items() if id in staying and not each.reservation]
        before, self._trespassing = self._trespassing, {}
        for allocation in (each for each in outside if not self._is_excused(each)):
            if self._trespasses(allocation, outside, now, unstoppable=self._policies[allocation.step][-1].no_rerun):
                since = self._trespassing[allocation] = before.get(allocation, now)
                require(now - since < CLEARING_SECONDS, "no reservation is broken by other work", allocation)

    def _check_hand_out(self, allocation, now):
        host = self._workers[allocation.worker].host
        if host.kind == "courier":
            return
        party, held = self._party(allocation.step), self.allocations.values()
        if terms := self._queues.get(party[1]):
            working = (each for each in held if self._workers[each.worker].host.kind != "courier")
            own = [each for each in working if each is not allocation and self._party(each.step) == party]
            queue = terms[-1] or self._queues[DEFAULT_QUEUE][-1]
            require(_is_within(queue, [*own, allocation]), "a user's limits hold", allocation, own)
        if not allocation.reservation:
            outside = (each for each in held if not each.reservation)
            require(
                not self._trespasses(allocation, outside, now), "no reservation is broken by other work", allocation
            )
            return
        reservation = self._reservations[allocation.reservation]
        require(reservation and reservation.start <= now, "a reservation is used only while it lasts", allocation)
        inside = [each for each in held if (each.reservation, each.worker) == (reservation.id, allocation.worker)]
        [portion] = [each for each in reservation.portions if each.host == host.name]
        fits = all(
            sum(each.resources.amounts()[kind] for each in inside) <= portion.resources.amounts()[kind]
            for kind in ("cpus", "mem")
        )
        require(
            fits and {*allocation.gpu_ids} <= {*portion.gpu_ids}, "its tasks keep to a reservation", inside, portion
        )

    def _check_spent(self, reservation):
        inside = [each for each in self.allocations.values() if each.reservation == reservation.id]
        require(not inside, "a reservation's tasks end before it is released", inside)
        self._reservations[reservation.id] = None

    def _trespasses(self, allocation, outside, now, unstoppable=False):
        host = self._workers[allocation.worker].host
        begun = [each for each in self._reservations.values() if each and each.start <= now]
        if unstoppable:  # one whose tasks are slow to stop overlaps the next, which nobody could reckon with
            begun = [each for each in begun if now < each.end]
        portions = [portion for each in begun for portion in each.portions if portion.host == host.name]
        if not portions or host.requisition:
            return False
        here = [each for each in outside if each.worker == allocation.worker]
        return _uses(allocation, overdrawn(host.offer, [*here, *portions]))

    def _is_excused(self, allocation):
        """A `--no-rerun` task is never stopped. Its `--time` was reckoned with, but it may have started late."""
        policies, worker = self._policies[allocation.step], self._workers[allocation.worker]
        if not worker.alive and worker.host.worker is not worker:  # it runs nothing, and its successor was reserved
            return True
        return policies[-1].no_rerun and (policies[-1].time or len(policies) > 1)

    def _party(self, step):
        return self._steps[step].job.user, self._policies[step][-1].queue

    def _only_party(self, step):
        return len({policy.queue for policy in self._policies[step]}) == 1 and self._party(step)

    def _needs_of(self, step):
        return [set(policy.needs) for policy in self._policies[step]]
