"""Behaves as `jobyard.worker.launcher` does, with make-believe processes."""

import math
from collections import deque
from dataclasses import dataclass

from jobyard.model.codec import decode_any
from jobyard.model.errands import Ask, FetchCheckpoint, Reply
from jobyard.model.orders import Allocate, Lease, Recall, Report, Run
from jobyard.model.ranges import Ranges
from jobyard.model.records import Chunk, Phase, Record
from jobyard.worker.launcher import REPORT_SECONDS
from tests.simulator.clock import Alarm
from tests.simulator.files import WRONG
from tests.simulator.work import Execution

SPAWN_SECONDS = 0.0007
PUBLISH_SECONDS = 0.02


@dataclass(eq=False)
class _Batch:
    order: Run
    unstarted: Ranges
    deadline: float

    def blank_report(self):
        return Report(self.order.allocation, self.order.batch, self.order.step, self.order.number)


class Launcher:
    def __init__(self, worker):
        self._worker, self._host, self._world = worker, worker.host, worker.world
        self._clock = self._world.clock
        self._alarm = Alarm(self._clock, self._host.after, self.attend)
        self.alive = True
        self._lease = 0
        self._allocate = None
        self._queue = deque()
        self._streak = 0
        self._batch = self._report = None
        self._report_due = math.inf
        self._unreported = []
        # Of the attempt that is being run:
        self._execution = self._record = None
        self._fetching = False
        self._ends_at, self._ending = 0, 0  # an age, and how it will end then
        self._ready_at = math.inf  # an age too
        self._has_process = False  # a resident one
        self._seen = 0

    @property
    def busy(self):
        return bool(self._batch or self._queue)

    @property
    def runs_an_instance(self):
        return bool(self._execution and self._step().service)

    def obey(self, message):
        self._count_age()
        match message:
            case Run():
                self._queue.append(_Batch(message, message.tasks.copy(), self._clock.now + message.patience))
            case Recall():
                self._recall(message)
            case Lease():
                self._lease = message.until
            case Allocate():
                self._allocate = message
            case Reply() if self._fetching and message.batch == self._batch.order.batch:
                chunk = decode_any(message.answer, Chunk | None)
                self._execution.head_start = float(chunk.data) if chunk else 0
                self._spawn()
        self.attend()

    def die(self):
        self.alive = False
        if self._execution:
            self._unreported.append(self._execution)
            self._world.witness.ended(self._execution, "lost")
        for execution in self._unreported:
            execution.forsaken = True

    def attend(self):
        """Do all that is due."""
        if not self.alive:
            return
        self._count_age()
        now = self._clock.now
        if not self._host.frozen:
            if self._execution and self._ends_at > self._ready_at <= self._execution.age:
                self._get_ready()
            if self._execution and not self._fetching and self._execution.age >= self._ends_at:
                self._conclude()
            for batch in self._batches():
                if now >= batch.deadline:
                    self._give_back(batch, batch.unstarted.copy())
            if now >= self._report_due:
                self._send_report()
            self._start_next()
        due = [self._report_due, *(batch.deadline for batch in self._batches() if batch.unstarted)]
        if (execution := self._execution) and not self._fetching:
            may_run = self._lease > now or not execution.order.rerunnable
            self._world.witness.set_active(execution, may_run and not self._host.frozen)
            if execution.active:
                next_age = min(self._ends_at, self._ready_at)
                due += [now + next_age - execution.age, self._lease if self._lease > now else math.inf]
        self._alarm.set(min(due))

    def announce(self, execution, healthy):
        if self.alive and execution is self._execution and not (healthy and self._record.error):
            self._report.endpoint = f"{self._host.name}.lan:{execution.mark.decode()}" if healthy else ""
            self._world.witness.warden.announced(execution, self._report.endpoint)
            self._send_report()

    def _get_ready(self):
        self._ready_at = math.inf
        if self._step().service:
            self.announce(self._execution, True)
        else:
            self._has_process, self._report.ready = True, self._step().work.ready_in
            self._send_report()

    def _batches(self):
        return [self._batch, *self._queue] if self._batch else list(self._queue)

    def _count_age(self):
        if self._execution and self._execution.active:
            self._execution.age += self._clock.now - self._seen
        self._seen = self._clock.now

    def _start_next(self):
        leased = self._lease > self._clock.now
        while not self._execution:
            if self._batch and not (self._batch.unstarted and leased):
                self._report.returned, self._report.last = self._batch.unstarted or None, True
                self._send_report()
                self._batch = None
            if not self._batch and self._queue and leased:
                self._batch = self._queue.popleft()
                self._report = self._batch.blank_report()
            if not self._batch:
                return
            self._begin(self._batch.order, self._batch.unstarted.bounds[0])

    def _begin(self, order, position):
        self._batch.unstarted.remove(Ranges.of([position]))
        step, record = self._world.steps[order.step], Record(position, self._clock.now)
        prepared = not isinstance(self._host.fault, str)
        if step.cache and prepared and not (order.produced_on or position in order.twins):
            found = self._world.files.look_up(step, order, position)
            record.hit, record.miss, record.files = found.hit, found.miss, tuple(found.files)
        if position in order.twins or (order.tentative and record.miss):
            self._report.deferred[position] = order.twins.get(position)
            return
        allocation, variables = self._allocate.allocation, self._allocate.variables
        mark = record.executable = b"%d" % next(self._world.serials)
        self._execution = Execution(self._worker, allocation, order, position, self._clock.now, variables, mark)
        self._record = record
        self._world.witness.began(self._execution)
        if record.hit or not prepared:
            self._ends_at, self._ending = SPAWN_SECONDS, record.hit or self._host.fault
        elif order.produced_on:
            self._ends_at, self._ending = PUBLISH_SECONDS, self._publish(step, self._execution)
        elif order.checkpoint and order.limits.checkpoint_at is not None:
            self._fetching = True
            self._worker.from_launcher(
                allocation.id, Ask(allocation.id, order.batch, position, position, FetchCheckpoint(-1))
            )
        else:
            self._spawn()

    def _publish(self, step, execution):
        """At once, so that the courier can die between that and its report. Returns how it ends."""
        content = self._world.files.candidate(execution)
        if step.check and (code := step.work.check_ends or int(content == WRONG)):
            self._record.exit_code = code
            return "check"
        self._world.witness.publishing(execution, content)
        self._world.files.publish(step, execution)
        self._record.files = tuple(
            file for file in execution.order.produced[execution.position] if file.role == "output"
        )
        return 0

    def _spawn(self):
        execution, step, files = self._execution, self._step(), self._world.files
        work, limits, (seconds, ending) = step.work, execution.order.limits, step.work.plan(execution)
        self._world.witness.command_started(execution, files)
        if step.tidies:
            files.tidy(step, execution.position)
        elif step.writes:
            self._record.files = tuple(files.read(step, execution.position))
        if files.missing_inputs(step, execution.position):
            ending = "start"
        if self._host.fault is not None:
            seconds, ending = 0, self._host.fault
        seconds = 0 if isinstance(ending, str) else max(seconds - execution.head_start, 0) * self._host.slowness
        endings = [(seconds, ending), (limits.checkpoint_at, "checkpointed"), (limits.time, "time")]
        if limits.mem and work.uses_mem > limits.mem:
            endings.append((seconds / 2, "memory"))
        age, self._ending = min((each for each in endings if each[0] is not None), key=lambda each: each[0])
        self._fetching, self._ends_at = False, age + SPAWN_SECONDS
        if step.service:
            self._ready_at = work.ready_in
        elif step.resident and not self._has_process:
            self._initialise(work)

    def _initialise(self, work):
        """The first task bears the start of a resident process, and its failure."""
        self._record.phases = (Phase("init", 0, self._clock.now, work.ready_in, None, None, False, ()),)
        if work.initialises(self._execution):
            self._ready_at, self._ends_at = work.ready_in, self._ends_at + work.ready_in
        else:
            self._ends_at, self._ending = work.ready_in, "start"

    def _step(self):
        return self._world.steps[self._execution.order.step]

    def _recall(self, recall):
        for batch in self._batches():
            if batch.order.batch == recall.batch:
                self._give_back(batch, recall.tasks & batch.unstarted)
        execution = self._execution
        meant = execution and execution.order.batch == recall.batch and execution.position in recall.tasks
        if meant and recall.stop and not self._record.hit:
            at_once = recall.stop == "lost" or self._fetching
            ends_at = execution.age + (0 if at_once else min(self._step().work.stops_in, execution.order.limits.grace))
            self._ends_at = ends_at if self._fetching else min(self._ends_at, ends_at)
            self._fetching, self._ending = False, "lost" if self._ending == "lost" else recall.stop
            if self.runs_an_instance:
                self._record.error = "it was stopped"
                self.announce(execution, False)

    def _conclude(self):
        execution, ending, record, step = self._execution, self._ending, self._record, self._step()
        record.wall = execution.age
        if record.phases and self._has_process:
            record.wall, record.phases = max(record.wall - step.work.ready_in, 0), ()
        self._ready_at, self._has_process = math.inf, self._has_process and isinstance(ending, int) and ending >= 0
        if ending == 0 and step.writes and not execution.publishing:
            record.files += (self._world.files.write(step, execution, record.files),)
        if record.hit:
            record.exit_code = 0
        elif isinstance(ending, str):
            record.trouble, record.error = ending, f"simulated trouble: {ending}"
        else:
            record.exit_code, record.signal = (ending, None) if ending >= 0 else (None, -ending)
        keeps = execution.order.limits.checkpoint_at is not None and ending in ("checkpointed", "preempted")
        if keeps and self._step().work.saves and execution.age:
            progress = b"%f" % (execution.head_start + execution.age / self._host.slowness)
            self._report.chunks.append(Chunk(execution.position, 0, "checkpoint", progress))
            record.checkpointed = True
        self._execution, self._ending = None, 0
        self._world.witness.ended(execution, ending)
        self._unreported.append(execution)
        self._report.records.append(record)
        self._report_due = min(self._report_due, self._clock.now + REPORT_SECONDS)
        self._streak = self._streak + 1 if record.trouble or record.exit_code != 0 else 0
        if ending == "host" or 0 < execution.order.tolerance <= self._streak:
            for batch in self._batches():
                batch.deadline = 0

    def _give_back(self, batch, tasks):
        if not tasks:
            return
        batch.unstarted.remove(tasks)
        if batch is self._batch:
            self._report.returned = tasks
            self._send_report()
            return
        if not batch.unstarted:
            self._queue.remove(batch)
        report = batch.blank_report()
        report.returned, report.last = tasks, not batch.unstarted
        self._worker.from_launcher(report.allocation, report)

    def _send_report(self):
        report, self._report = self._report, self._batch.blank_report()
        self._report_due, self._unreported = math.inf, []
        self._worker.from_launcher(report.allocation, report)
